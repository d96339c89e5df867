"""Writer for predictions: the unchanged columns of a table, followed by new ones."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rayimb.config.parsers import StrPath
from rayimb.io.holdout_table import decode_column
from rayimb.io.loader import SourceColumns
from rayimb.io.writer import write_output, write_text_blocks
from rayimb.schema.frame_conversion import SourceColumn
from rayimb.schema.string_column import DictionaryEncodedColumn


def write_predictions(
    source: SourceColumns, features: pd.DataFrame, predictions: pd.DataFrame, path: StrPath
) -> None:
    """Write the columns of `source` and then `predictions`. A typed format has the parsed `features`."""
    write_output(
        path,
        partial(_write_text, source, predictions),
        partial(build_extended_table, source, features, predictions),
    )


def _write_text(source: SourceColumns, predictions: pd.DataFrame, path: Path) -> None:
    separator = "\t" if ".tsv" in path.suffixes else ";" if source.separator == ";" else ","
    (_, labels), *probabilities = predictions.items()
    columns = [_encode_column(column) for column in (*source.columns.values(), labels)]
    for _, column in probabilities:
        strings = pc.cast(pa.array(column), pa.large_string())
        columns.append(DictionaryEncodedColumn(np.arange(len(column)), strings))
    write_text_blocks(path, [*source.columns, *predictions.columns], [columns], separator, None)


def _encode_column(column: SourceColumn) -> DictionaryEncodedColumn:
    return DictionaryEncodedColumn.from_series(column) if isinstance(column, pd.Series) else column


def build_extended_table(
    source: SourceColumns, features: pd.DataFrame, new_columns: pd.DataFrame
) -> pa.Table:
    """Return the columns of `source` and then `new_columns`. Text is replaced by its parsed `features`."""
    columns = {}
    for name, column in (source.columns | dict(new_columns.items())).items():
        is_parsed = (
            not isinstance(column, pd.Series) and name in features and features[name].dtype.kind != "O"
        )
        try:
            columns[name] = pa.array(features[name] if is_parsed else decode_column(column), from_pandas=True)
        except pa.ArrowInvalid, pa.ArrowTypeError:
            # The values have several types, so only strings can represent all of them.
            columns[name] = pa.array(decode_column(_encode_column(column)))
    return pa.table(columns)
