"""Parsing of times of day and durations such as 08:30, 8:30:15 and 8:30 PM."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TIME_PATTERN = (
    r"^(?P<hours>[0-9]{1,3}):(?P<minutes>[0-5][0-9])(?::(?P<seconds>[0-5][0-9]))?(?P<half> ?[AaPp][Mm])?$"
)


def parse_times(strings: pa.Array) -> tuple[np.ndarray, str]:
    """Return the seconds since midnight of `strings`, which match `TIME_PATTERN`, and their format.

    Examples
    --------
    >>> parse_times(pa.array(["12:05 AM", "1:00 pm"]))
    (array([  300, 46800]), '%I:%M %p')
    """
    *fields, half = pc.extract_regex(strings, TIME_PATTERN).flatten()
    hours, minutes, seconds = (pc.utf8_lpad(field, 1, "0").cast(pa.int64()).to_numpy() for field in fields)
    has_half = pc.binary_length(half).to_numpy() > 0
    is_afternoon = pc.match_substring(half, "p", ignore_case=True).to_numpy(zero_copy_only=False)
    hours = np.where(has_half, hours % 12 + 12 * is_afternoon, hours)
    suffix = ":%M:%S" if pc.binary_length(fields[2]).to_numpy().any() else ":%M"
    return hours * 3600 + minutes * 60 + seconds, f"%I{suffix} %p" if has_half.any() else f"%H{suffix}"
