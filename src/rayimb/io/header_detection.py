"""Detection of the header row, and of title and unit rows, among the first rows of a table."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError, format_option
from rayimb.schema.identifiers import redact_identifiers
from rayimb.schema.number_parsing import is_number
from rayimb.schema.string_column import (
    MAX_EXCERPT_LENGTH,
    NUMERIC_MISSING_PATTERN,
    match_pattern,
    normalize_for_matching,
)
from rayimb.schema.synthetic_marker import MARKER_NAME_PATTERN

# A 1-based line number, and the fields of the row that starts on that line.
type NumberedRow = tuple[int, list[str]]

SAMPLE_ROW_COUNT = 300
_MAX_HEADER_CANDIDATES = 10
_NUMERIC_SAMPLE_SIZE = 20


@dataclass(frozen=True)
class HeaderDetection:
    """The `header` (empty strings if there is none), the `data_rows` below it, and notes on skipped rows."""

    header: list[str]
    data_rows: list[NumberedRow]
    notes: list[str]


def detect_header(sample_rows: list[NumberedRow], options: ReadOptions) -> HeaderDetection:
    """Find the header among `sample_rows`, the first non-blank rows of a file."""
    if not sample_rows:
        raise InputError("The file is empty. Use a file with a header and data rows.")
    column_count = _infer_column_count(sample_rows)
    start_index = _count_title_rows(sample_rows, column_count, options)
    if options.target is not None and not options.no_header:
        start_index += _find_header_offset(sample_rows[start_index:], column_count, options.target)
    notes = [
        f"Skipped line {line_number:,}, above the table: {format_row_excerpt(row)}."
        for line_number, row in sample_rows[:start_index]
    ]
    if options.no_header and not _is_generated_header(sample_rows[start_index][1]):
        return HeaderDetection([""] * column_count, sample_rows[start_index:], notes)

    header_line_number, header = sample_rows[start_index]
    data_rows = sample_rows[start_index + 1 :]
    complete_rows = [row for _, row in data_rows if len(row) == column_count and row != header]
    header = _pad_header(header, complete_rows, column_count)
    if len(header) == column_count and _is_data_row(header, complete_rows, options.target):
        raise InputError(
            f"Line {header_line_number:,} ({', '.join(header)[:50]!r}) looks like data, not like a header. "
            f"Add a header, or use {format_option('no_header', True)}, which names the columns column_1, "
            f"column_2, ... If the line is the header, set {format_option('target')} to one of its columns."
        )
    is_first_row_complete = len(complete_rows) > 2 and complete_rows[0] is data_rows[0][1]
    if is_first_row_complete and _is_unit_row(complete_rows[0], complete_rows[1:]):
        line_number, unit_row = data_rows.pop(0)
        excerpt = format_row_excerpt(" ".join(unit_row).split())
        notes.append(f"Skipped line {line_number:,}, a row of units: {excerpt}.")
    return HeaderDetection(header, data_rows, notes)


def format_row_excerpt(row: Iterable[str]) -> str:
    """Format the start of `row` as a quoted string for a note, which a run stores."""
    return repr(redact_identifiers(" ".join(row).strip()[: 10 * MAX_EXCERPT_LENGTH])[:MAX_EXCERPT_LENGTH])


def _is_generated_header(row: list[str]) -> bool:
    """Return whether `row` is the header that `balance` writes for an input without one."""
    default_names = [f"column_{number}" for number in range(1, len(row))]
    return len(row) > 1 and row[:-1] == default_names and bool(re.fullmatch(MARKER_NAME_PATTERN, row[-1]))


def _infer_column_count(sample_rows: list[NumberedRow]) -> int:
    """Return the most frequent field count, ignoring single-field rows if there are others."""
    row_counts_by_width = Counter(len(row) for _, row in sample_rows)
    widths = [width for width in row_counts_by_width if width > 1] or list(row_counts_by_width)
    return max(widths, key=lambda width: (row_counts_by_width[width], width))


def _count_title_rows(sample_rows: list[NumberedRow], column_count: int, options: ReadOptions) -> int:
    """Count the leading title rows of `sample_rows`. Return 0 if every row looks like a title."""
    non_empty_columns = {index for _, row in sample_rows for index, value in enumerate(row) if value.strip()}
    table_width = min(len(non_empty_columns), column_count)
    for row_index, (_, row) in enumerate(sample_rows):
        if not _is_title_row(row, table_width, options):
            return row_index
    return 0


def _is_title_row(row: list[str], table_width: int, options: ReadOptions) -> bool:
    values = [value.strip() for value in row if value.strip()]
    if options.no_header:
        return len(values) == 1 and table_width > 2 and " " in values[0] and not values[0][0].isdigit()
    target_key = normalize_for_matching(options.target or "")
    if len(values) > 1 and target_key in map(normalize_for_matching, values):
        return False
    return 2 * len(values) <= table_width


def _find_header_offset(rows: list[NumberedRow], column_count: int, target: str) -> int:
    """Return the index of the row that contains `target` if it is a better header than `rows[0]`, else 0.

    This skips a title that contains separators, and a row of column group names.
    """
    candidates = [
        [normalize_for_matching(value) for value in row if value.strip()]
        for _, row in rows[:_MAX_HEADER_CANDIDATES]
    ]
    target_key = normalize_for_matching(target)
    offset = next((index for index, values in enumerate(candidates) if target_key in values), 0)
    _, target_row = rows[offset]
    has_more_values = len(candidates[offset]) > len(candidates[0])
    has_numbers = any(map(is_number, candidates[offset]))
    return offset if has_more_values and len(target_row) == column_count and not has_numbers else 0


def _pad_header(header: list[str], rows: list[list[str]], column_count: int) -> list[str]:
    """Add empty names to a `header` that omits a column of row names, or trailing empty columns."""
    if len(header) == column_count - 1 and any(row[-1].strip() for row in rows):
        # R's write.table omits the column of row names from the header.
        has_row_names = len({row[0] for row in rows}) == len(rows)
        return ["", *header] if has_row_names else header
    if len(header) < column_count and not any("".join(row[len(header) :]).strip() for row in rows):
        return header + [""] * (column_count - len(header))
    return header


def _is_mostly_numeric(values: Iterable[str]) -> bool:
    sample = [value for value in values if value.strip()][:_NUMERIC_SAMPLE_SIZE]
    return 2 * sum(map(is_number, sample)) > len(sample)


def _is_unit_row(row: list[str], data_rows: list[list[str]]) -> bool:
    """Return whether `row` has text above the numeric columns of `data_rows`, and none above the others."""
    units = []
    for value, column in zip(map(str.strip, row), zip(*data_rows, strict=True), strict=True):
        if not _is_mostly_numeric(column):
            if value.strip("-"):
                return False
        elif value:
            units.append(value)
    if len(units) < 2 or any(map(is_number, units)):
        return False
    return "-" in units or not match_pattern(pa.array(units), NUMERIC_MISSING_PATTERN).all()


def _is_data_row(header: list[str], rows: list[list[str]], target: str | None) -> bool:
    """Return whether the candidate `header` resembles the `rows` below it, by a vote of the columns."""
    names = [name.strip() for name in header]
    if not rows or _is_range_index_header(names, rows):
        return False
    missing_mask = match_pattern(pa.array(names), NUMERIC_MISSING_PATTERN)
    vote_total = 0
    for name, is_missing, column in zip(names, missing_mask, zip(*rows, strict=True), strict=True):
        if is_missing:
            continue
        values = [value.strip() for value in column if value.strip()]
        if name in values:
            vote_total += 1
        elif name == target:
            return False
        elif _is_mostly_numeric(values):
            if not is_number(name):
                return False
            vote_total += 1
        elif 2 * len(set(values)) <= len(values):
            # The column is categorical, and `name` is not one of its categories.
            vote_total -= 1
    return vote_total > 0


def _is_range_index_header(names: list[str], rows: list[list[str]]) -> bool:
    """Return whether all but at most two `names` are 0, 1, 2, ..., the default column names of pandas."""
    digit_names = {index: name for index, name in enumerate(names) if name.isdigit()}
    if len(digit_names) < max(2, len(names) - 2):
        return False
    if list(digit_names.values()) != [str(number) for number in range(len(digit_names))]:
        return False
    if len(digit_names) > 3:
        return True
    # A short sequence such as 0, 1 is data if every number also occurs in its column.
    return not all(any(row[index].strip() == name for row in rows) for index, name in digit_names.items())
