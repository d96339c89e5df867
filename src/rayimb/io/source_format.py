"""The text format of a source, which the writer applies to real and synthetic rows."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from rayimb.io.raw_table import RawTable
from rayimb.schema.column_kinds import has_text_dtype
from rayimb.schema.frame_conversion import SourceColumn
from rayimb.schema.number_parsing import NumberFormat
from rayimb.schema.string_column import DictionaryEncodedColumn, format_value
from rayimb.schema.type_inference import ParsedColumn
from rayimb.schema.value_formats import ValueFormat


@dataclass(frozen=True)
class SourceFormat:
    """The formatting information that parsing removes from a table.

    Attributes
    ----------
    original_columns : dict
        The unparsed columns by name: all columns of a text file or a sheet, and the converted
        columns of a DataFrame.
    header : list of str or None
        The unmodified header of a text file or a sheet.
    separator, encoding : str or None
        The field separator and the explicit encoding of a delimited text file.
    decimal : str
        The decimal mark of the table.
    column_decimals, date_formats : dict
        The decimal mark of every parsed numeric column, and the format of every parsed date column.
    value_formats : dict
        The format of every column whose type is not learned as it is.
    labels : dict
        The label of every column in a typed source, which need not be a string.
    """

    original_columns: dict[str, SourceColumn] = field(default_factory=dict)
    header: list[str] | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: str = "."
    column_decimals: dict[str, str] = field(default_factory=dict)
    date_formats: dict[str, str] = field(default_factory=dict)
    value_formats: dict[str, ValueFormat] = field(default_factory=dict)
    labels: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_columns(
        cls,
        raw_table: RawTable | None,
        columns: dict[str, SourceColumn],
        parsed_columns: dict[str, ParsedColumn],
        encoding: str | None,
        labels: list[Any],
    ) -> Self:
        """Record how `columns`, which have the `labels` in their source, became `parsed_columns`."""
        separator = raw_table.separator if raw_table else None
        parsed_items = parsed_columns.items()
        column_decimals = {name: parsed.decimal for name, parsed in parsed_items if parsed.decimal}
        return cls(
            original_columns={
                name: column for name, column in columns.items() if column is not parsed_columns[name].values
            },
            header=raw_table.header if raw_table else None,
            separator=separator,
            encoding=encoding if separator else None,
            decimal="," if "," in column_decimals.values() else ".",
            column_decimals=column_decimals,
            date_formats={name: parsed.date_format for name, parsed in parsed_items if parsed.date_format},
            value_formats={name: parsed.value_format for name, parsed in parsed_items if parsed.value_format},
            labels={} if raw_table else dict(zip(columns, labels, strict=True)),
        )

    def restore_column(self, name: str, real: pd.Series, synthetic: pd.Series) -> tuple[pd.Series, pd.Series]:
        """Return the parsed columns `real` and `synthetic` in the type that they have in the source.

        Numbers and dates from a text file have no such type, and stay parsed.
        """
        original = self.original_columns.get(name)
        if value_format := self.value_formats.get(name):
            if not isinstance(original, pd.Series):
                return value_format.format_column(real), value_format.format_column(synthetic)
            return original, replace(value_format, dtype=original.dtype).format_column(synthetic)
        if not isinstance(original, pd.Series) or not has_text_dtype(original):
            return real, synthetic
        if pd.api.types.infer_dtype(original) != "string":
            return original, synthetic.astype(object)
        _, strings = self.format_column(name, real, synthetic)
        values = pd.Series(strings.dictionary.to_numpy(zero_copy_only=False)[strings.codes], dtype=object)
        is_null = synthetic.isna() & (original.hasnans | real.notna().all())
        return original, values.mask(is_null.to_numpy(), None).astype(original.dtype)

    def format_column(
        self, name: str, real: pd.Series, synthetic: pd.Series
    ) -> tuple[DictionaryEncodedColumn, DictionaryEncodedColumn]:
        """Return the source strings of the parsed column `real`, and `synthetic` in the same format."""
        if name not in self.original_columns:
            return _apply_default_format(real), _apply_default_format(synthetic)
        original = self.original_columns[name]
        if name in self.value_formats:
            real, synthetic = self.restore_column(name, real, synthetic)
            is_text = isinstance(original, DictionaryEncodedColumn)
            return original if is_text else _apply_default_format(real), _apply_default_format(synthetic)
        if not isinstance(original, DictionaryEncodedColumn):
            original = DictionaryEncodedColumn.from_series(original)
        source_strings, parsed_values = _pair_strings_with_values(original, real)
        is_missing = parsed_values.isna().to_numpy()
        present_strings = source_strings.filter(~is_missing)

        codes, unique_values = pd.factorize(synthetic)
        if real.dtype.kind in "iuf" and unique_values.dtype.kind in "iuf":
            number_format = NumberFormat.from_strings(
                present_strings, self.column_decimals.get(name, self.decimal)
            )
            dictionary = number_format.format_numbers(unique_values.to_numpy())
        elif unique_values.dtype.kind == "M" and name in self.date_formats:
            dictionary = pa.array(unique_values.strftime(self.date_formats[name]), pa.large_string())
        else:
            # In reverse order, the most frequent string of every value is inserted last.
            strings_by_value = dict(
                zip(parsed_values[~is_missing][::-1], present_strings.to_pylist()[::-1], strict=True)
            )
            strings = [strings_by_value.get(value) or format_value(value) for value in unique_values]
            dictionary = pa.array(strings, pa.large_string())
        missing_marker = source_strings[int(is_missing.argmax())].as_py() if is_missing.any() else ""
        return original, DictionaryEncodedColumn.from_codes(codes, dictionary, missing_marker)


def _pair_strings_with_values(
    original: DictionaryEncodedColumn, parsed: pd.Series
) -> tuple[pa.Array, pd.Series]:
    """Return the distinct strings of `original`, most frequent first, and their values in `parsed`."""
    frequency_order = np.argsort(-original.value_counts, kind="stable")
    example_row_indices = np.zeros(len(original.dictionary), dtype=np.int64)
    example_row_indices[original.codes] = np.arange(original.row_count)
    return original.dictionary.take(frequency_order), parsed.take(example_row_indices[frequency_order])


def _apply_default_format(column: pd.Series) -> DictionaryEncodedColumn:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    elif isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind not in "iuf":
        column = pd.Series(pa.array(column).to_pylist(), dtype=object)
    if column.dtype.kind not in "iufM":
        return DictionaryEncodedColumn.from_series(column)
    codes, unique_values = pd.factorize(column)
    if column.dtype.kind == "M":
        unique_values = unique_values.astype(str)
    return DictionaryEncodedColumn.from_codes(codes, pa.array(unique_values).cast(pa.large_string()))
