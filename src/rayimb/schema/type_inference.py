"""Type inference that converts a string column to numbers, dates, booleans or categories."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rayimb.errors import InputError, format_option
from rayimb.schema.column_kinds import ColumnKind
from rayimb.schema.date_parsing import DATE_PATTERN, parse_dates
from rayimb.schema.number_parsing import (
    DECIMAL_MARKS,
    NUMERIC_CODE_PATTERN,
    find_unit_symbols,
    is_unit_word,
    make_number_pattern,
    parse_numbers,
)
from rayimb.schema.string_column import (
    MISSING_PATTERN,
    NUMERIC_MISSING_PATTERN,
    DictionaryEncodedColumn,
    match_pattern,
    normalize_for_matching,
    normalize_unicode,
)
from rayimb.schema.time_parsing import TIME_PATTERN, parse_times
from rayimb.schema.value_formats import ValueFormat

# Decimals whose point cannot be a thousands separator. They dominate large tables.
_SIMPLE_DECIMAL_PATTERN = r"^-?[0-9]+\.([0-9]{1,2}|[0-9]{4,})$"
_MAX_COMPARED_CATEGORIES = 1000
_MAX_LABEL_COUNT = 15


@dataclass(frozen=True)
class ParsedColumn:
    """The typed `values` of a column, the formats of its source strings, and notes for the user."""

    values: pd.Series
    decimal: str | None = None
    date_format: str | None = None
    notes: tuple[str, ...] = ()
    # Describes the first non-numeric value that became missing because the kind "numeric" was requested.
    first_coerced_value: str | None = None
    value_format: ValueFormat | None = None


@dataclass(frozen=True)
class ParseHints:
    """Defaults that resolve ambiguous strings such as 1,234 and 01/02/2024."""

    decimal: str | None = None
    is_decimal_explicit: bool = False
    date_order: str | None = None


class ColumnParser:
    """Infers the type of one string column and parses it.

    Every mask, and every `strings` parameter, has one entry per dictionary entry of `column`, not per row.
    """

    def __init__(self, name: str, column: DictionaryEncodedColumn) -> None:
        self.name = name
        self.column = column
        strings = column.trim_dictionary()
        self._needs_matching = ~match_pattern(strings, _SIMPLE_DECIMAL_PATTERN)
        self._is_present = ~self._match_pattern(strings, NUMERIC_MISSING_PATTERN)
        self._number_masks = {
            decimal: self._match_pattern(strings, make_number_pattern(decimal)) for decimal in DECIMAL_MARKS
        }

    @property
    def _is_number(self) -> np.ndarray:
        return self._number_masks["."] | self._number_masks[","]

    def detect_decimal(self) -> str | None:
        """Return the decimal mark that parses more rows, or None for a tie or a non-numeric column."""
        point_count = self._count_rows(self._number_masks["."])
        comma_count = self._count_rows(self._number_masks[","])
        is_numeric = max(point_count, comma_count) >= 0.9 * self._count_rows(self._is_present)
        if point_count == comma_count or not is_numeric:
            return None
        return "." if point_count > comma_count else ","

    def contains_comma(self) -> bool:
        return bool(match_pattern(self.column.dictionary.filter(self._needs_matching), ",").any())

    def parse_values(self, hints: ParseHints, requested_kind: ColumnKind | None = None) -> ParsedColumn:
        """Parse the column as the feature kind `requested_kind`, or infer its type if that is None."""
        strings = self.column.trim_dictionary()
        if requested_kind in (None, "numeric") and (times := self._parse_times(strings)):
            return times
        if requested_kind == "numeric":
            return self._parse_numbers(strings, hints, is_requested=True)
        if requested_kind == "datetime":
            return self._parse_dates(strings, hints, is_requested=True) or self.parse_categories()
        if not self._is_present.any():
            return self.parse_categories()
        if self._match_pattern(strings, "(?i)^(true|false)$")[self._is_present].all():
            booleans = match_pattern(strings, "(?i)^true$")[self._is_present]
            return ParsedColumn(_expand_dictionary_values(booleans, self._is_present, self.column.codes))
        is_code = self._match_pattern(strings, NUMERIC_CODE_PATTERN)
        if is_code.any() and self._is_number[self._is_present].all():
            parsed = self.parse_categories(is_missing=~self._is_present)
            if requested_kind is not None:
                return parsed
            note = (
                f"Column {self.name!r} is read as codes because it contains "
                f"{self.column.describe_first_match(is_code)}. "
                f"Use {format_option('numeric', self.name)} to read it as numbers."
            )
            return replace(parsed, notes=(note,))
        if requested_kind == "categorical":
            if match_pattern(strings, r"^[-+]?[0-9]+([.,]00?)?$")[self._is_present].all():
                return self._parse_numbers(strings, ParseHints(self.detect_decimal()))
            return self.parse_categories()
        return self._parse_inferred_type(strings, hints, has_codes=bool(is_code.any()))

    def parse_categories(self, is_missing: np.ndarray | None = None) -> ParsedColumn:
        """Parse the column as normalized strings. `is_missing` replaces the default missing-value markers."""
        strings = normalize_unicode(self.column.trim_dictionary())
        if is_missing is None:
            is_missing = match_pattern(strings, MISSING_PATTERN)
        unique_strings = pc.unique(strings.filter(~is_missing)).sort()
        category_indices = pc.index_in(strings, unique_strings).fill_null(-1).to_numpy()
        codes = np.where(is_missing, -1, category_indices)[self.column.codes]
        categories = pd.Index(unique_strings.to_numpy(zero_copy_only=False))
        if 0 < 2 * len(categories) <= len(codes):
            return ParsedColumn(pd.Series(pd.Categorical.from_codes(codes, categories)))
        # The code -1 selects the appended None.
        lookup_table = np.append(categories.to_numpy(dtype=object), np.array([None]))
        return ParsedColumn(pd.Series(lookup_table[codes]))

    def _parse_inferred_type(self, strings: pa.Array, hints: ParseHints, *, has_codes: bool) -> ParsedColumn:
        is_number = self._is_number
        if is_number.any():
            symbols = find_unit_symbols(strings.filter(is_number & self._needs_matching))
            # Sizes such as "500 g" and "1 kg" are labels.
            if len(symbols) > 1 and any(map(is_unit_word, symbols)) and len(strings) <= _MAX_LABEL_COUNT:
                return self.parse_categories()
            if not has_codes and self._has_few_invalid_values(is_number):
                return self._parse_numbers(strings, hints)
            if 2 * self._count_rows(is_number) >= self._count_rows(self._is_present):
                example = self.column.describe_first_match(self._is_present & ~is_number)
                note = f"Column {self.name!r} mixes numbers with text ({example}): read as categories."
                return replace(self.parse_categories(), notes=(note,))
        may_be_dates = self._has_few_invalid_values(match_pattern(strings, DATE_PATTERN))
        if may_be_dates and (parsed_dates := self._parse_dates(strings, hints)):
            return parsed_dates
        parsed = self.parse_categories()
        if len(strings) > _MAX_COMPARED_CATEGORIES:
            return parsed
        if duplicates := _find_near_duplicate_categories(parsed.values.dropna().unique()):
            first, second = duplicates
            note = f"Column {self.name!r} has both {first!r} and {second!r}: read as two categories."
            return replace(parsed, notes=(note,))
        return parsed

    def _match_pattern(self, strings: pa.Array, pattern: str) -> np.ndarray:
        """Match `pattern`, which must treat all simple decimals alike: one example is tested for them."""
        if self._needs_matching.all():
            return match_pattern(strings, pattern)
        is_match = np.full(len(strings), match_pattern(pa.array(["0.5"]), pattern)[0])
        is_match[self._needs_matching] = match_pattern(strings.filter(self._needs_matching), pattern)
        return is_match

    def _count_rows(self, dictionary_mask: np.ndarray) -> int:
        return int(self.column.value_counts[dictionary_mask].sum())

    def _has_few_invalid_values(self, is_valid: np.ndarray) -> bool:
        """Return whether the values outside `is_valid` are errors rather than categories such as "5more"."""
        is_invalid = self._is_present & ~is_valid
        invalid_row_count = self._count_rows(is_invalid)
        valid_row_count = self._count_rows(is_valid)
        if invalid_row_count <= valid_row_count / 100 or (invalid_row_count == 1 and valid_row_count >= 4):
            return True
        if is_valid.sum() <= 15 or valid_row_count < invalid_row_count:
            return False
        return bool(is_invalid.sum() <= 10 or invalid_row_count <= valid_row_count / 20)

    def _resolve_decimal(self, strings: pa.Array, hints: ParseHints) -> str:
        if not hints.is_decimal_explicit and (detected_decimal := self.detect_decimal()):
            return detected_decimal
        if hints.decimal:
            return hints.decimal
        is_ambiguous = self._number_masks["."] & self._number_masks[","] & match_pattern(strings, "[.,]")
        if is_ambiguous.any():
            raise InputError(
                f"Column {self.name!r} contains {self.column.describe_first_match(is_ambiguous)}, whose "
                "separator may be a thousands separator or a decimal mark. Set the decimal mark with "
                f"{format_option('decimal', '.')} or {format_option('decimal', ',')}"
            )
        return "."

    def _parse_numbers(
        self, strings: pa.Array, hints: ParseHints, *, is_requested: bool = False
    ) -> ParsedColumn:
        """Parse `strings` as numbers. Other text raises, or becomes missing if `is_requested`."""
        decimal = self._resolve_decimal(strings, hints)
        is_valid = self._number_masks[decimal]
        has_other_decimal = self._is_number & ~is_valid
        if has_other_decimal.any():
            raise InputError(
                f"Column {self.name!r} contains {self.column.describe_first_match(has_other_decimal)}, which "
                f"is not a number with the decimal mark {decimal!r}. Correct the value or "
                f"{format_option('decimal')}, or use {format_option('categorical', self.name)}."
            )
        notes = []
        first_invalid_value = None
        is_invalid = self._is_present & ~is_valid
        if is_invalid.any():
            first_invalid_value = self.column.describe_first_match(is_invalid)
            if not is_requested:
                raise InputError(
                    f"Column {self.name!r} is numeric but contains {first_invalid_value}. Correct the value, "
                    f"use {format_option('numeric', self.name)} to read non-numeric values as missing, "
                    f"or use {format_option('categorical', self.name)}."
                )
            notes.append(
                f"Column {self.name!r}: non-numeric values are read as missing "
                f"(rows: {self._count_rows(is_invalid):,}), starting with {first_invalid_value}."
            )
        valid_strings = strings if is_valid.all() else strings.filter(is_valid)
        symbols = find_unit_symbols(valid_strings.filter(self._needs_matching[is_valid]))
        if len(symbols) > 1:
            raise InputError(f"Column {self.name!r} mixes {' and '.join(symbols)}. Convert it to one unit.")
        if symbols == ["%"] and (is_bare := is_valid & match_pattern(strings, "^[^%]*[1-9][^%]*$")).any():
            raise InputError(
                f"Column {self.name!r} mixes percentages with {self.column.describe_first_match(is_bare)}, "
                "which may be a fraction or a percentage. Write all values in one form."
            )
        if symbols:
            notes.append(f"Column {self.name!r} is read as numbers without their {symbols[0]} sign.")
        numbers = parse_numbers(valid_strings, decimal) if is_valid.any() else np.empty(0)
        return ParsedColumn(
            _expand_dictionary_values(numbers, is_valid, self.column.codes),
            decimal=decimal,
            notes=tuple(notes),
            first_coerced_value=first_invalid_value,
        )

    def _parse_times(self, strings: pa.Array) -> ParsedColumn | None:
        """Parse `strings` as seconds if all are times such as 08:30."""
        is_time = self._match_pattern(strings, TIME_PATTERN)
        if not is_time.any() or not is_time[self._is_present].all():
            return None
        seconds, pattern = parse_times(strings.filter(is_time))
        return ParsedColumn(
            _expand_dictionary_values(seconds.astype(float), is_time, self.column.codes),
            notes=(f"Column {self.name!r} has times, which are learned as seconds.",),
            value_format=ValueFormat("time_text", np.dtype(object), pattern),
        )

    def _parse_dates(
        self, strings: pa.Array, hints: ParseHints, *, is_requested: bool = False
    ) -> ParsedColumn | None:
        """Parse `strings` as dates. Unless `is_requested`, return None if at most half the rows are dates."""
        dictionary = pd.Series(strings.to_numpy(zero_copy_only=False))
        candidates = dictionary[match_pattern(strings, DATE_PATTERN)]
        dates, date_format = self._parse_in_best_date_order(candidates, hints.date_order)
        dates = dates.reindex(dictionary.index)
        is_valid = dates.notna().to_numpy()
        if not is_requested and 2 * self._count_rows(is_valid) <= self._count_rows(self._is_present):
            return None
        is_invalid = self._is_present & ~is_valid
        if is_invalid.any():
            raise InputError(
                f"Column {self.name!r} has dates but contains "
                f"{self.column.describe_first_match(is_invalid)}. "
                f"Correct the value, or use {format_option('categorical', self.name)} "
                f"or {format_option('drop', self.name)}."
            )
        return ParsedColumn(pd.Series(dates.array.take(self.column.codes)), date_format=date_format)

    def _parse_in_best_date_order(
        self, candidates: pd.Series, date_order: str | None
    ) -> tuple[pd.Series, str | None]:
        """Parse `candidates` in `date_order` or, if that is None, in the order that parses more of them."""
        if date_order:
            return parse_dates(candidates, date_order)
        dmy_dates, dmy_format = parse_dates(candidates, "dmy")
        if dmy_format and dmy_format.startswith("%Y") and dmy_dates.notna().all():
            return dmy_dates, dmy_format
        mdy_dates, mdy_format = parse_dates(candidates, "mdy")
        if mdy_dates.count() > dmy_dates.count():
            return mdy_dates, mdy_format
        if mdy_dates.count() == dmy_dates.count():
            is_ambiguous = dmy_dates.notna() & (dmy_dates != mdy_dates)
            if is_ambiguous.any():
                raise InputError(
                    f"Column {self.name!r} has dates such as {candidates[is_ambiguous].iloc[0]!r}, which may "
                    f"start with the day or the month. Set {format_option('date_order', 'dmy')} "
                    f"or {format_option('date_order', 'mdy')}."
                )
        return dmy_dates, dmy_format


def _expand_dictionary_values(values: np.ndarray, is_valid: np.ndarray, codes: np.ndarray) -> pd.Series:
    """Return one value per row of `codes`, from one entry of `values` per true entry of `is_valid`.

    Other rows are missing, in which case integers and booleans get a nullable dtype.
    """
    if is_valid.all():
        return pd.Series(values[codes], copy=False)
    nullable_values = values if values.dtype.kind == "f" else pd.array(values)
    value_indices = np.where(is_valid, np.cumsum(is_valid) - 1, -1)
    return pd.Series(
        pd.api.extensions.take(nullable_values, value_indices[codes], allow_fill=True), copy=False
    )


def _find_near_duplicate_categories(categories: Iterable[str]) -> tuple[str, str] | None:
    """Return the first two `categories` that differ only in case, spacing or a trailing period."""
    categories_by_key: dict[str, str] = {}
    for category in categories:
        first_variant = categories_by_key.setdefault(normalize_for_matching(category), category)
        if first_variant != category:
            return first_variant, category
    return None
