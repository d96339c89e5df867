"""Conversion of text rows to string columns, without comments, footers and totals rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from rayimb.config.limits import check_limit
from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError, format_option
from rayimb.io.header_detection import SAMPLE_ROW_COUNT, NumberedRow, detect_header, format_row_excerpt
from rayimb.schema.number_parsing import DECIMAL_MARKS, is_number, make_number_pattern, parse_numbers
from rayimb.schema.string_column import NUMERIC_MISSING_PATTERN, DictionaryEncodedColumn, match_pattern

_VALUES_PER_CHUNK = 100_000
_MIN_ROWS_PER_CHUNK = 200
_MAX_FOOTER_ROW_COUNT = 10
_PARTITION_HINT = "or a directory of smaller Parquet or CSV files"
_TOTAL_LABEL_PATTERN = re.compile(
    r"(?i)(grand |sub)?(totals?|totale?|totaal|sum|summe|gesamt|average|mean)\b.{0,20}"
)


@dataclass(frozen=True)
class RawTable:
    """The header and the unparsed columns of a text file or a sheet.

    `separator` is set for delimited text. `nominal_indices` lists the nominal attributes of an ARFF file.
    """

    header: list[str]
    columns: list[DictionaryEncodedColumn]
    notes: list[str] = field(default_factory=list)
    separator: str | None = None
    nominal_indices: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return self.columns[0].row_count if self.columns else 0

    def take(self, row_indices: np.ndarray) -> RawTable:
        """Return the rows at `row_indices`, as `pyarrow.Table.take` does."""
        return replace(self, columns=[column.select_rows(row_indices) for column in self.columns])


def check_table_size(row_count: int, column_count: int) -> None:
    """Raise an `InputError` if a table of `row_count` rows and `column_count` columns exceeds a limit."""
    check_limit("columns", column_count, "Use fewer columns.")
    check_limit("rows", row_count, f"Use a sample of the rows, {_PARTITION_HINT}.")
    check_limit("elements", row_count * column_count, f"Use fewer rows or columns, {_PARTITION_HINT}.")


def check_text_size(byte_count: int) -> None:
    """Raise an `InputError` if a table's `byte_count` bytes of decompressed text exceed the limit."""
    check_limit(
        "bytes of text", byte_count, f"Use fewer rows, fewer columns of long text, {_PARTITION_HINT}."
    )


def read_raw_table(
    numbered_rows: Iterable[NumberedRow], options: ReadOptions, header: list[str] | None = None
) -> RawTable:
    """Collect `numbered_rows` into columns. If `header` is None, detect it among the first rows."""
    # Testing the first field avoids joining the fields of most rows.
    rows: Iterator[NumberedRow] = (
        (line_number, row)
        for line_number, row in numbered_rows
        if (row and row[0].strip()) or "".join(row).strip()
    )
    notes: list[str] = []
    if header is None:
        detection = detect_header(list(islice(rows, SAMPLE_ROW_COUNT)), options)
        header = detection.header
        notes.extend(detection.notes)
        rows = chain(detection.data_rows, rows)
    check_table_size(0, len(header))
    columns = _collect_columns(_filter_data_rows(rows, header, notes), len(header))
    while columns[0].row_count > 2 and _ends_with_totals_row(columns):
        last_row = (column.get_value(-1) for column in columns)
        notes.append(f"Skipped a totals row: {format_row_excerpt(filter(None, last_row))}.")
        columns = [column.select_rows(slice(-1)) for column in columns]
    # Trailing separators and the margins of a sheet produce columns without a name or a value.
    retained_indices = [
        index
        for index, column in enumerate(columns)
        if header[index].strip() or match_pattern(column.dictionary, r"\S").any()
    ]
    return RawTable(
        header=[header[index] for index in retained_indices],
        columns=[columns[index] for index in retained_indices],
        notes=notes,
    )


def _filter_data_rows(
    rows: Iterator[NumberedRow], header: list[str], notes: list[str]
) -> Iterator[list[str]]:
    """Yield the data rows among `rows`, and append a description of the skipped rows to `notes`.

    A row that resembles a footer is buffered. It is data if a data row follows it.
    """
    column_count = len(header)
    footer_candidates: list[NumberedRow] = []
    skipped_counts: Counter[str] = Counter()
    for line_number, row in rows:
        if len(row) == column_count and row[-1] and not footer_candidates and row != header:
            yield row
        elif row == header:
            skipped_counts["repeated header rows"] += 1
        elif _is_comment_row(row, column_count):
            skipped_counts["comment lines"] += 1
        elif len(footer_candidates) < _MAX_FOOTER_ROW_COUNT and _is_footer_row(row, column_count):
            footer_candidates.append((line_number, row))
        else:
            for buffered_line_number, buffered_row in footer_candidates:
                yield _resize_row(buffered_line_number, buffered_row, header)
            footer_candidates.clear()
            yield _resize_row(line_number, row, header)
    for description, row_count in skipped_counts.items():
        notes.append(f"Skipped {description}: {row_count:,}.")
    for line_number, row in footer_candidates:
        notes.append(f"Skipped line {line_number:,}, below the table: {format_row_excerpt(row)}.")


def _is_comment_row(row: list[str], column_count: int) -> bool:
    return len(row) != column_count and row[0].startswith("#") and len(row) <= max(1, column_count // 2)


def _is_footer_row(row: list[str], column_count: int) -> bool:
    """Return whether `row` is a short totals row, a line of punctuation, or a phrase in the first field."""
    first_value = row[0].strip()
    is_short = len(row) < column_count
    if is_short and (_TOTAL_LABEL_PATTERN.fullmatch(first_value) or not re.search(r"\w", "".join(row))):
        return True
    has_single_value = (column_count > 2 or is_short) and not "".join(row[1:]).strip()
    return has_single_value and " " in first_value and re.search(r"[^\W\d]{3}", first_value) is not None


def _resize_row(line_number: int, row: list[str], header: list[str]) -> list[str]:
    """Resize `row` to the length of `header` by removing empty fields or padding unnamed columns."""
    column_count = len(header)
    if len(row) >= column_count and not "".join(row[column_count:]).strip():
        return row[:column_count]
    if len(row) < column_count and not "".join(header[len(row) :]) and any(header):
        return row + [""] * (column_count - len(row))
    raise InputError(
        f"Line {line_number:,} has {len(row):,} fields, but the table has {column_count:,} columns. "
        f"Fix the line, quote values that contain the separator, or set {format_option('sep')}."
    )


def _collect_columns(rows: Iterator[list[str]], column_count: int) -> list[DictionaryEncodedColumn]:
    """Transpose `rows` in chunks, so that only one chunk exists as Python strings at a time."""
    column_chunks: list[list[pa.Array]] = [[] for _ in range(column_count)]
    rows_per_chunk = max(_VALUES_PER_CHUNK // column_count, _MIN_ROWS_PER_CHUNK)
    row_count = 0
    while values := list(chain.from_iterable(islice(rows, rows_per_chunk))):
        row_count += len(values) // column_count
        check_table_size(row_count, column_count)
        for column_index, chunks in enumerate(column_chunks):
            chunks.append(pa.array(values[column_index::column_count], pa.large_string()))
    if not row_count:
        raise InputError("The table has a header but no rows. Use a file with data rows.")
    # Popping frees the chunks of every column as soon as it is encoded.
    return [
        DictionaryEncodedColumn.from_strings(pa.chunked_array(column_chunks.pop(0)))
        for _ in range(column_count)
    ]


def _ends_with_totals_row(columns: list[DictionaryEncodedColumn]) -> bool:
    """Return whether the last row has two of these: a totals label, an unusual empty value, column sums."""
    # Only columns whose last value occurs in no other row are evidence.
    candidates = [column for column in columns if column.value_counts[column.codes[-1]] == 1]
    has_total_label = any(_TOTAL_LABEL_PATTERN.fullmatch(column.get_value(-1)) for column in candidates)
    has_empty_value = any(not column.get_value(-1) for column in candidates)
    if has_total_label and has_empty_value:
        return True
    if not has_total_label and not has_empty_value:
        return False
    sum_count = sum(_ends_with_sum(column) for column in candidates if is_number(column.get_value(-1)))
    # In a short table, a single sum can be a coincidence.
    min_sum_count = 1 if has_total_label or columns[0].row_count > 20 else 2
    return sum_count >= min_sum_count


def _ends_with_sum(column: DictionaryEncodedColumn) -> bool:
    """Return whether the last value of `column` is the sum of the others, with either decimal mark."""
    strings = column.trim_dictionary()
    last_code = column.codes[-1]
    for decimal in DECIMAL_MARKS:
        is_valid = match_pattern(strings, make_number_pattern(decimal))
        if not is_valid[last_code] or not (is_valid | match_pattern(strings, NUMERIC_MISSING_PATTERN)).all():
            continue
        values = np.zeros(len(strings))
        values[is_valid] = parse_numbers(strings.filter(is_valid), decimal)
        last_value = values[last_code]
        preceding_sum = values @ column.value_counts - last_value
        if np.count_nonzero(values) > 1 and np.isclose(preceding_sum, last_value, rtol=1e-4):
            return True
    return False
