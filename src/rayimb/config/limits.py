"""Size limits that are checked before memory is allocated."""

from rayimb.errors import InputError

# "rows", "elements" and "bytes of text" apply to a table in memory, and to one partition of a large table.
LIMITS = {
    "rows": 20_000_000,
    "rows of a large table": 1_000_000_000,
    "columns": 5_000,
    "elements": 500_000_000,
    "bytes of text": 2_000_000_000,
    "characters in a line": 2**24,
    "classes": 200,
    "synthetic rows": 50_000_000,
    "synthetic elements": 1_000_000_000,
    "folds": 2_000,
    "trials": 100_000,
    "network weights": 500_000_000,
}

LARGE_TABLE_SIZES = {
    # A table is large above this many rows or, if it is a directory of text files, bytes on disk.
    "rows": 2_000_000,
    "bytes of text": 200_000_000,
    # A resumed run draws its sample again, so a change of the next two values needs a new run format.
    "sampled rows": 200_000,
    "sampled minority rows": 50_000,
    "stored test rows": 100_000,
    "rows in a partition": 500_000,
    "synthetic rows in a batch": 100_000,
    # With more columns, the five preceding row counts shrink in proportion.
    "columns at full size": 100,
}


def check_limit(name: str, count: int, hint: str) -> None:
    """Raise an `InputError` that ends with `hint` if `count` exceeds `LIMITS[name]`."""
    if count > LIMITS[name]:
        raise InputError(f"{count:,} {name} are more than the limit of {LIMITS[name]:,}. {hint}")
