"""Parsing and formatting of numbers with decimal commas, thousands separators, currency and percent signs."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rayimb.schema.string_column import match_pattern

DECIMAL_MARKS = (".", ",")
# Digit strings that a numeric dtype would change: leading zeros, or too many digits for int64.
NUMERIC_CODE_PATTERN = r"^(0[0-9]+|[0-9]{19,})$"

_CANONICAL_NUMBER_PATTERN = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$"
_SPACES = " \u00a0\u202f\u2009"
_UNIT_SYMBOLS = "$€£¥₹%₩₽₺₪₫₴₦₱฿"
_CURRENCY_WORDS = (
    "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|BRL|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|TRY|ZAR|MXN|ARS|CLP|COP|"
    r"SGD|HKD|KRW|TWD|THB|IDR|MYR|PHP|VND|AED|SAR|ILS|EGP|NGN|KES|PKR|UAH|(?:US|R|A|C|S|AU|CA|NZ|HK|MX)\$|"
    r"Rs\.?|Fr\.|kr\.?|zł|Kč|Ft"
)
# These can only follow a number.
_MEASURE_WORDS = (
    "kg/m2|kg/m²|mg/d[lL]|g/d[lL]|mmol/[lL]|mg/[lL]|km/h|mmHg|kcal|kWh|bpm|mph|[kK]g|KG|mcg|[mµ]g|lbs?|oz|"
    "[kcm]m|m[lL]|ft|°[CF]|g|m"
)
_PREFIX_UNIT = f"{_CURRENCY_WORDS}|[{_UNIT_SYMBOLS}]"
_UNIT = f"{_MEASURE_WORDS}|{_PREFIX_UNIT}"
_THOUSANDS_SEPARATORS = {".": f",'\u2019{_SPACES}", ",": f".'\u2019{_SPACES}"}  # Keyed by decimal mark.
_FORMAT_SAMPLE_SIZE = 2000


def make_number_pattern(decimal: str) -> str:
    """Return a regular expression that matches numbers with the decimal mark `decimal`."""
    separator = f"[{_THOUSANDS_SEPARATORS[decimal]}]"
    western_grouping = f"[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+"
    indian_grouping = f"[1-9][0-9]?({separator}[0-9]{{2}})+{separator}[0-9]{{3}}"
    integer_part = f"[0-9]+|{western_grouping}|{indian_grouping}"
    magnitude = f"(({integer_part})([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?"
    sign = "[-+\u2212]?"
    prefix, suffix = (f"([{_SPACES}]*({unit})[{_SPACES}]*)?" for unit in (_PREFIX_UNIT, _UNIT))
    leading_sign = f"({sign}{prefix}|{prefix}{sign}){magnitude}{suffix}"
    trailing_minus = f"{magnitude}-"
    parenthesized = f"{prefix}\\({prefix}{magnitude}{suffix}\\)"
    return f"^({leading_sign}|{trailing_minus}|{parenthesized})$"


_NUMBER_PATTERN = re.compile("|".join(map(make_number_pattern, DECIMAL_MARKS)))


def is_number(text: str) -> bool:
    """Return whether `text` is a number with either decimal mark."""
    return _NUMBER_PATTERN.match(text.strip()) is not None


def find_unit_symbols(strings: pa.Array) -> list[str]:
    """Return the currencies, units of measure and percent signs that occur in the numbers `strings`."""
    with_symbol = strings.filter(match_pattern(strings, _UNIT))
    symbols = pc.unique(pc.extract_regex(with_symbol, f"(?P<unit>{_UNIT})").field(0)).to_pylist()
    return sorted(symbols)


def is_unit_word(symbol: str) -> bool:
    """Return whether `symbol`, from `find_unit_symbols`, has letters and could thus be part of a category."""
    return symbol not in _UNIT_SYMBOLS


def parse_numbers(strings: pa.Array, decimal: str) -> np.ndarray:
    """Parse `strings`, which match `make_number_pattern(decimal)`, as int64 if exact and else as float64."""
    if decimal == "," or not match_pattern(strings, _CANONICAL_NUMBER_PATTERN).all():
        strings = _canonicalize_numbers(strings, decimal)
    values = strings.cast(pa.float64()).to_numpy()
    max_magnitude = np.abs(values).max(initial=0)
    if max_magnitude >= 2**63 or (values != np.rint(values)).any():
        return values
    if max_magnitude < 2**53:
        return values.astype(np.int64)
    # float64 has rounded the largest integers, so parse the strings again.
    if match_pattern(strings, "^-?[0-9]+$").all():
        return strings.cast(pa.int64()).to_numpy()
    return values


def _canonicalize_numbers(strings: pa.Array, decimal: str) -> pa.Array:
    """Rewrite `strings` with a decimal point, a leading minus sign, and no separators or unit symbols."""
    strings = pc.replace_substring_regex(strings, f"{_UNIT}|[{_THOUSANDS_SEPARATORS[decimal]}+)]", "")
    strings = pc.replace_substring_regex(strings, "[(\u2212]", "-")
    strings = pc.replace_substring(strings, ",", ".")
    return pc.replace_substring_regex(strings, "^(.+)-$", r"-\1")


@dataclass(frozen=True)
class NumberFormat:
    """The format of the numbers in a text column. `prefix` and `suffix` contain its unit symbol."""

    decimal: str = "."
    min_fraction_digits: int = 0
    thousands_separator: str = ""
    prefix: str = ""
    suffix: str = ""

    @classmethod
    def from_strings(cls, strings: pa.Array, decimal: str) -> Self:
        """Infer the format from the first entries of `strings`, whose decimal mark is `decimal`."""
        sample = [
            text
            for text in strings[:_FORMAT_SAMPLE_SIZE].to_pylist()
            if is_number(text) and not re.search("[0-9.,][eE][-+0-9]", text)
        ]
        if not sample:
            return cls(decimal)
        fraction_digit_counts = (
            len("".join(re.findall(f"[{decimal}]([0-9]+)", text)[-1:])) for text in sample
        )
        separator_match = re.search(f"[0-9]([{_THOUSANDS_SEPARATORS[decimal]}])[0-9]", "\n".join(sample))
        unsigned_example = re.sub("[-+()\u2212]", "", sample[0].strip())
        affixes = re.split(
            f"(?:(?<![a-z])[.,])?[0-9][0-9.,'\u2019{_SPACES}]*(?<![{_SPACES}])", unsigned_example, maxsplit=1
        )
        return cls(
            decimal=decimal,
            min_fraction_digits=min(fraction_digit_counts),
            thousands_separator=separator_match[1] if separator_match else "",
            prefix=affixes[0],
            suffix=affixes[-1],
        )

    def format_numbers(self, values: np.ndarray) -> pa.Array:
        """Format `values` without rounding and without exponents."""
        strings = pa.array(values).cast(pa.large_string())
        has_exponent = match_pattern(strings, "e")
        if has_exponent.any():
            positional = [np.format_float_positional(value, trim="-") for value in values[has_exponent]]
            strings = pc.replace_with_mask(
                strings, pa.array(has_exponent), pa.array(positional, strings.type)
            )
        if self.min_fraction_digits:
            strings = self._pad_fraction_digits(strings)
        strings = pc.replace_substring(strings, ".", self.decimal)
        while self.thousands_separator and match_pattern(strings, "^-?[0-9]{4}").any():
            replacement = rf"\1{self.thousands_separator}\2"
            strings = pc.replace_substring_regex(strings, "^(-?[0-9]+)([0-9]{3})", replacement)
        if self.prefix or self.suffix:
            strings = pc.replace_substring_regex(strings, "^(-?)(.*)$", rf"\1{self.prefix}\2{self.suffix}")
        return strings

    def _pad_fraction_digits(self, strings: pa.Array) -> pa.Array:
        """Append zeros, and a decimal point if there is none, up to `min_fraction_digits`."""
        full_padding = "." + "0" * self.min_fraction_digits
        paddings = pa.array([full_padding[start:] for start in range(len(full_padding) + 1)], strings.type)
        point_indices = pc.find_substring(strings, ".").to_numpy()
        # These lengths include the decimal point.
        fraction_lengths = np.where(
            point_indices < 0, 0, pc.binary_length(strings).to_numpy() - point_indices
        )
        padding = paddings.take(np.minimum(fraction_lengths, len(full_padding)))
        return pc.binary_join_element_wise(strings, padding, pa.scalar("", strings.type))
