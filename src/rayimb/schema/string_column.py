"""Dictionary-encoded string columns, so that every distinct string is parsed once."""

import unicodedata
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rayimb.errors import InputError

# Missing-value markers in any column. Case-insensitive, except that the name "Nan" is not a marker.
MISSING_PATTERN = r"(?i)^(|\?|(?-i:nan|NaN|NAN|NaT)|null|#n/a|<na>|\\N)$"
# Missing-value markers in numeric and date columns. In other columns the additional ones are categories.
NUMERIC_MISSING_PATTERN = (
    MISSING_PATTERN
    + r"|^(nan|na|n/a|n\.a\.?|none|nil|missing|\.|[-\x{2013}\x{2014}]+|#(div/0!|value!|num!|ref!|name\?))$"
)
MAX_EXCERPT_LENGTH = 60


@dataclass(frozen=True)
class DictionaryEncodedColumn:
    """A string column in which row `i` has the value `dictionary[codes[i]]`."""

    codes: np.ndarray
    dictionary: pa.Array

    @classmethod
    def from_strings(cls, strings: pa.Array | pa.ChunkedArray) -> Self:
        """Encode the Arrow array `strings`, which has no nulls."""
        encoded = pc.dictionary_encode(strings)
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        codes = encoded.indices.to_numpy().astype(np.min_scalar_type(len(encoded.dictionary)))
        return cls(codes, encoded.dictionary)

    @classmethod
    def from_series(cls, column: pd.Series) -> Self:
        """Format and encode `column`, of any dtype. Missing values become empty strings."""
        codes, unique_values = pd.factorize(column)
        strings = [
            value if type(value) is str else format_value(value)
            for value in unique_values.to_numpy(dtype=object)
        ]
        try:
            return cls.from_codes(codes, pa.array(strings, pa.large_string()))
        except UnicodeEncodeError as error:
            raise InputError(
                f"Column {column.name!r} contains {error.object[:MAX_EXCERPT_LENGTH]!r}, which is not valid "
                "Unicode. Read the data again with the correct encoding."
            ) from None

    @classmethod
    def from_codes(cls, codes: np.ndarray, dictionary: pa.Array, missing_marker: str = "") -> Self:
        """Build a column from the `codes` of `pandas.factorize`. The code -1 becomes `missing_marker`."""
        if (codes < 0).any():
            codes = np.where(codes < 0, len(dictionary), codes)
            dictionary = pa.concat_arrays([dictionary, pa.array([missing_marker], dictionary.type)])
        return cls(codes.astype(np.min_scalar_type(len(dictionary))), dictionary)

    @classmethod
    def repeat_string(cls, text: str, row_count: int) -> Self:
        """Return a column of `row_count` rows that all have the value `text`."""
        return cls(np.zeros(row_count, dtype=np.uint8), pa.array([text], pa.large_string()))

    @property
    def row_count(self) -> int:
        return len(self.codes)

    @cached_property
    def value_counts(self) -> np.ndarray:
        """The row count of every dictionary entry."""
        return np.bincount(self.codes, minlength=len(self.dictionary)).astype(np.int32)

    def trim_dictionary(self) -> pa.Array:
        """Return the dictionary without leading and trailing whitespace."""
        return pc.utf8_trim_whitespace(self.dictionary)

    def get_value(self, row_index: int) -> str:
        """Return the trimmed string at `row_index`."""
        return self.dictionary[int(self.codes[row_index])].as_py().strip()

    def describe_first_match(self, dictionary_mask: np.ndarray) -> str:
        """Format the value and the number of the first row whose entry is true in `dictionary_mask`."""
        row_index = int(dictionary_mask[self.codes].argmax())
        return f"{self.get_value(row_index)[:MAX_EXCERPT_LENGTH]!r} in data row {row_index + 1:,}"

    def select_rows(self, row_indices: np.ndarray | slice) -> Self:
        """Return the rows at `row_indices`, without the dictionary entries that they do not use."""
        used_codes, new_codes = np.unique(self.codes[row_indices], return_inverse=True)
        return type(self)(new_codes.astype(self.codes.dtype), self.dictionary.take(used_codes))


def match_pattern(strings: pa.Array, pattern: str) -> np.ndarray:
    """Return a mask of the `strings` that contain a match of the RE2 `pattern`."""
    return pc.match_substring_regex(strings, pattern).to_numpy(zero_copy_only=False)


def normalize_unicode(strings: pa.Array) -> pa.Array:
    """Convert `strings` to NFC and replace no-break spaces with spaces."""
    is_non_ascii = pc.invert(pc.string_is_ascii(strings))
    replacements = [
        unicodedata.normalize("NFC", text).replace("\xa0", " ")
        for text in strings.filter(is_non_ascii).to_pylist()
    ]
    if not replacements:
        return strings
    return pc.replace_with_mask(strings, is_non_ascii, pa.array(replacements, strings.type))


def normalize_for_matching(text: str) -> str:
    """Return a comparison key for `text`: NFKC, case-folded, single-spaced, without a trailing period."""
    tokens = unicodedata.normalize("NFKC", text).casefold().split()
    return " ".join(tokens).removesuffix(".") or text


def format_value(value: object) -> str:
    """Format `value` as a string. Integral floats lose ".0", and naive midnight timestamps their time."""
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    if isinstance(value, datetime) and value.tzinfo is None and value.time() == time():
        return value.date().isoformat()
    return str(value)
