"""Reader for Stata, SPSS and SAS files."""

import io

import pandas as pd

from rayimb.errors import InputError, format_exception_message
from rayimb.io.raw_table import check_table_size

# The function of pyreadstat for each suffix.
READER_NAMES = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_statistical_file(content: bytes, suffix: str, encoding: str | None) -> pd.DataFrame:
    """Read `content` in the format of `suffix`. A column whose values all have labels gets those labels."""
    import pyreadstat

    read_file = getattr(pyreadstat, READER_NAMES[suffix])
    options = {"encoding": encoding} if encoding else {}
    try:
        _, metadata = read_file(io.BytesIO(content), metadataonly=True, **options)
        check_table_size(metadata.number_rows or 0, metadata.number_columns)
        frame, metadata = read_file(io.BytesIO(content), **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(
            f"The {suffix} file cannot be read ({format_exception_message(error)}). Export it as CSV."
        ) from None
    for name, labels in metadata.variable_value_labels.items():
        if frame[name].dropna().isin(labels).all():
            frame[name] = frame[name].map(labels)
    return frame
