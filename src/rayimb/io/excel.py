"""Reader for worksheets, and writer for xlsx files."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError, format_option
from rayimb.io.raw_table import RawTable, check_table_size, read_raw_table
from rayimb.schema.column_names import resolve_name
from rayimb.schema.string_column import format_value

if TYPE_CHECKING:
    from xlsxwriter.format import Format
    from xlsxwriter.worksheet import Worksheet

# Limits of the xlsx format. The header takes one more row.
_MAX_DATA_ROW_COUNT = 1_048_575
_MAX_STRING_LENGTH = 32_767
_MAX_INTEGER_DIGITS = 15
_ROWS_PER_BATCH = 1000


class _ExactFloat(float):
    """A float that keeps its 17th digit, which XlsxWriter's number format would round."""

    def __format__(self, format_spec: str) -> str:
        return repr(float(self)).upper().removesuffix(".0")


def read_sheet(file: BinaryIO, options: ReadOptions) -> RawTable:
    """Read `options.sheet`, or else the only sheet with a table, from the workbook in `file`."""
    try:
        workbook = CalamineWorkbook.from_filelike(file)
        sheet_name = _resolve_sheet_name(workbook, options.sheet)
        sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
    except CalamineError as error:
        raise InputError(f"The workbook cannot be opened ({error}). Save it again as xlsx or CSV.") from None
    check_table_size(sheet.height, sheet.width)
    sheet_rows = sheet.iter_rows() if sheet.height else ()
    rows = ([format_value(value) for value in row] for row in sheet_rows)
    table = read_raw_table(enumerate(rows, start=1), options)
    if len(workbook.sheet_names) > 1:
        return replace(table, notes=[f"Read the sheet {sheet_name!r}.", *table.notes])
    return table


def _resolve_sheet_name(workbook: CalamineWorkbook, requested_sheet: str | None) -> str:
    """Return the name of `requested_sheet` (a name or a 1-based number), or of the sheet with a table."""
    sheet_names = workbook.sheet_names
    if requested_sheet is not None:
        is_sheet_number = requested_sheet.isdecimal() and 1 <= int(requested_sheet) <= len(sheet_names)
        if is_sheet_number and requested_sheet not in sheet_names:
            return sheet_names[int(requested_sheet) - 1]
        return resolve_name(requested_sheet, sheet_names, "sheet", noun="sheet")
    if len(sheet_names) == 1:
        return sheet_names[0]
    sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in sheet_names)
    table_sheet_names = [sheet.name for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    if len(table_sheet_names) > 1:
        raise InputError(
            f"The workbook has tables on the sheets {', '.join(map(repr, table_sheet_names))}. "
            f"Select one with {format_option('sheet')}."
        )
    return (table_sheet_names or sheet_names)[0]


def check_sheet_size(row_count: int) -> None:
    """Raise an `InputError` if `row_count` data rows do not fit in an xlsx sheet."""
    if row_count > _MAX_DATA_ROW_COUNT:
        raise InputError(
            f"{row_count:,} rows exceed the xlsx limit of {_MAX_DATA_ROW_COUNT:,}. Write CSV or Parquet."
        )


def write_sheet(table: pa.Table, path: Path) -> None:
    """Write `table` to the xlsx file `path`. Strings never become formulas, links or numbers."""
    # `DataFrame.to_excel` writes column by column, which XlsxWriter's constant-memory mode does not support.
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    try:
        with Workbook(path, {"constant_memory": True, "use_zip64": True}) as workbook:
            sheet = workbook.add_worksheet()
            date_formats = {
                date: workbook.add_format({"num_format": "yyyy-mm-dd"}),
                datetime: workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
            }
            sheet.freeze_panes(1, 0)
            for column_index, field in enumerate(table.schema):
                column_width = 20 if pa.types.is_temporal(field.type) else 12
                sheet.set_column(column_index, column_index, column_width)
                _write_cell(sheet, 0, column_index, field.name, date_formats)
            for row_index, row in enumerate(_iterate_rows(table), start=1):
                for column_index, value in enumerate(row):
                    if value is not None:
                        _write_cell(sheet, row_index, column_index, value, date_formats)
    except FileCreateError as error:
        # The argument is the underlying OSError.
        raise error.args[0] from None


def _iterate_rows(table: pa.Table) -> Iterator[Iterable[Any]]:
    for batch in table.to_batches(max_chunksize=_ROWS_PER_BATCH):
        yield from zip(*map(_convert_to_python_values, batch.columns), strict=True)


def _convert_to_python_values(column: pa.Array) -> list[Any]:
    if isinstance(column.type, pa.ExtensionType):
        # Arrow would give the ordinal of a pandas period.
        return [None if pd.isna(value) else str(value) for value in column.to_pandas()]
    if column.type == pa.float32():
        # Cast through the shortest decimal representation, so that 0.1 does not become 0.100000001.
        column = column.cast(pa.string()).cast(pa.float64())
    return column.to_pylist()


def _write_cell(
    sheet: Worksheet, row_index: int, column_index: int, value: Any, date_formats: dict[type[date], Format]
) -> None:
    """Write `value`, as a string if xlsx cannot store it exactly (long integers, time zones, early dates)."""
    if isinstance(value, bool):
        sheet.write_boolean(row_index, column_index, value)
    elif _is_representable_number(value):
        sheet.write_number(row_index, column_index, _ExactFloat(value))
    elif isinstance(value, date) and value.year > 1900 and getattr(value, "tzinfo", None) is None:
        has_time = isinstance(value, datetime) and value.time() != time()
        sheet.write_datetime(row_index, column_index, value, date_formats[datetime if has_time else date])
    else:
        _write_string_cell(sheet, row_index, column_index, str(value))


def _is_representable_number(value: Any) -> bool:
    if isinstance(value, int):
        return abs(value) < 10**_MAX_INTEGER_DIGITS
    if isinstance(value, Decimal):
        return Decimal(repr(float(value))) == value
    return isinstance(value, float) and isfinite(value)


def _write_string_cell(sheet: Worksheet, row_index: int, column_index: int, text: str) -> None:
    if len(text) > _MAX_STRING_LENGTH:
        raise InputError(
            f"Data row {row_index:,} has {len(text):,} characters in column {column_index + 1}, which "
            f"exceeds the xlsx limit of {_MAX_STRING_LENGTH:,}. Write CSV or Parquet."
        )
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter treats such a string as rich-text XML and would write it unescaped.
        sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
    else:
        sheet.write_string(row_index, column_index, text)
