"""Reader for delimited text files, with separator detection."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError, format_option
from rayimb.io.header_detection import NumberedRow
from rayimb.io.raw_table import RawTable, read_raw_table

if TYPE_CHECKING:
    from _csv import Reader

# The order breaks ties in separator detection.
_SEPARATOR_NAMES = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma", " ": "space"}
_SEPARATOR_ALIASES = {name: separator for separator, name in _SEPARATOR_NAMES.items()} | {
    r"\t": "\t",
    r"\s+": " ",
}
_MAX_FIELD_LENGTH = 1 << 24


def read_csv(lines: Iterable[str], sample_lines: list[str], options: ReadOptions) -> RawTable:
    """Read the delimited text in `lines`. The dialect is detected from its first lines, `sample_lines`."""
    previous_limit = csv.field_size_limit(_MAX_FIELD_LENGTH)
    try:
        separator = _parse_separator(options.sep) if options.sep else _detect_separator(sample_lines)
        table = read_raw_table(_enumerate_rows(lines, separator, "".join(sample_lines)), options)
    except csv.Error as error:
        raise InputError(f"The file is not delimited text ({error}). Save it as CSV.") from None
    finally:
        csv.field_size_limit(previous_limit)
    notes = table.notes
    if separator != "," and not options.sep:
        notes = [f"The separator is a {_SEPARATOR_NAMES[separator]}.", *notes]
    return replace(table, separator=separator, notes=notes)


def _parse_separator(value: str) -> str:
    separator = _SEPARATOR_ALIASES.get(value, value)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"{format_option('sep')} cannot be {value!r}. Use one character, 'tab' or 'space'.")
    return separator


def _create_reader(lines: Iterable[str], separator: str, sample_text: str, *, strict: bool = False) -> Reader:
    """Create a `csv.reader` that accepts spaces around quoted fields if `sample_text` has any."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
        return csv.reader(lines, delimiter=" ", skipinitialspace=True, strict=strict)
    has_space_before_quote = f'{separator} "' in sample_text
    has_space_after_quote = re.search(f'" +[{re.escape(separator)}\r\n]', sample_text) is not None
    return csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=has_space_before_quote,
        strict=strict and not has_space_after_quote,
    )


def _detect_separator(sample_lines: list[str]) -> str:
    """Return the separator that splits the most `sample_lines` into the same number of fields."""
    sample_text = "".join(sample_lines)
    row_counts = {}
    field_counts = {}
    for separator in _SEPARATOR_NAMES:
        reader = _create_reader(sample_lines, separator, sample_text)
        row_counts_by_width = Counter(len(row) for row in reader if len(row) > 1)
        row_counts[separator], field_counts[separator] = max(
            ((row_count, width) for width, row_count in row_counts_by_width.items()), default=(0, 0)
        )
    # Values often contain spaces, so the space must split more rows than every other separator.
    space_row_count = row_counts.pop(" ")
    best_separator = max(row_counts, key=row_counts.__getitem__)
    best_row_count = row_counts[best_separator]
    if space_row_count > 2 * best_row_count:
        return " "
    if space_row_count > best_row_count and field_counts[" "] >= field_counts[best_separator]:
        return " "
    return best_separator if best_row_count else ","


def _enumerate_rows(lines: Iterable[str], separator: str, sample_text: str) -> Iterator[NumberedRow]:
    """Yield every row with the number of its first line. A quoted field can span several `lines`."""
    reader = _create_reader(lines, separator, sample_text, strict=True)
    line_number = 1
    try:
        for row in reader:
            yield line_number, row
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line_number:,} has a quote that is not closed at the end of its field ({error}). "
            'Close the quote, or write "" for a quote inside a quoted field.'
        ) from None
