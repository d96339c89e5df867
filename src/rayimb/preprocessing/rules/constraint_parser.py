"""The parser of a user's constraint. Python's grammar gives the syntax tree, and nothing is evaluated."""

import ast
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from rayimb.errors import InputError, format_suggestion
from rayimb.preprocessing.column_encoders import CategoryEncoder, FeatureEncoder, get_unit_and_time_zone
from rayimb.preprocessing.rules.constraint import (
    Column,
    Combination,
    Comparison,
    Condition,
    ConstraintRule,
    Membership,
    Operation,
    Term,
    list_term_columns,
)
from rayimb.preprocessing.rules.units import get_resolution, get_unit_conversion
from rayimb.schema.string_column import format_value

_MAX_LENGTH = 2_000
_PLACEHOLDER_PREFIX = "_column_"
_KEYWORDS = ("and", "or", "not", "in", "if", "then", "true", "false")
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.Mod: "%"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_NEGATIONS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_SYNTAX_HINT = 'Compare columns and values, as in "start <= end" or "if smoker == \'no\' then years == 0".'


class UnknownColumnError(InputError):
    """A constraint names something that is not a feature column."""


def parse_constraint(
    text: str, encoders: Sequence[FeatureEncoder], *, strict: bool = False
) -> ConstraintRule:
    """Return the rule `text` about the columns of `encoders`, or raise an `InputError`.

    Unless `strict`, a category that the encoder lacks matches no row, because a fold may lack a valid one.
    """
    parser = _ConstraintParser(text, encoders, strict)
    if len(text) > _MAX_LENGTH:
        raise InputError(
            f"A constraint has {len(text):,} characters, more than the limit of {_MAX_LENGTH:,}."
        )
    try:
        condition = parser.parse_condition(ast.parse(parser.rewrite_source(), mode="eval").body, False)
    except InputError:
        raise
    except SyntaxError, ValueError, OverflowError, RecursionError, MemoryError:
        parser.raise_error(f"cannot be parsed. {_SYNTAX_HINT}")
    return ConstraintRule(parser.columns, text, condition)


class _ConstraintParser:
    def __init__(self, text: str, encoders: Sequence[FeatureEncoder], strict: bool) -> None:
        self.text = text
        self.encoders = encoders
        self.strict = strict
        self.names = [str(encoder.name) for encoder in encoders]
        # The matrix column at each position of the rule's values.
        self.columns: list[int] = []

    def raise_error(self, problem: str, error_class: type[InputError] = InputError) -> NoReturn:
        raise error_class(f"The constraint {self.text!r} {problem}") from None

    def rewrite_source(self) -> str:
        """Return the text as a Python expression, with a placeholder for each column name."""
        bare_names = [
            name for name in self.names if re.search(r"[^\W\d]", name) and name.lower() not in _KEYWORDS
        ]
        alternatives = "|".join(map(re.escape, sorted(bare_names, key=len, reverse=True))) or "(?!)"
        pattern = rf"""'[^']*'|"[^"]*"|`([^`]*)`|(?<![\w.])({alternatives})(?!\w)|(?<![<>=!])(=)(?!=)"""

        def replace_token(match: re.Match[str]) -> str:
            if name := match[1] or match[2]:
                return f" {_PLACEHOLDER_PREFIX}{self._find_position(name)} "
            return "==" if match[3] else match[0]

        source = re.sub(pattern, replace_token, self.text, flags=re.IGNORECASE).strip()
        return re.sub(r"(?is)^if\b(.+?)\bthen\b(.+)$", r"not (\1) or (\2)", source)

    def parse_condition(self, node: ast.expr, is_negated: bool) -> Condition:
        """Convert `node`, or its negation, to a condition."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return self.parse_condition(operand, not is_negated)
            case ast.BoolOp(operator, operands):
                conditions = [self.parse_condition(operand, is_negated) for operand in operands]
                return Combination(isinstance(operator, ast.And) != is_negated, conditions)
            case ast.Compare(first, operators, others):
                pairs = zip(operators, pairwise([first, *others]), strict=True)
                conditions = [self._parse_comparison(item, *operands, is_negated) for item, operands in pairs]
                return Combination(not is_negated, conditions)
        self.raise_error(f"is not a comparison. {_SYNTAX_HINT}")

    def _parse_comparison(
        self, operator: ast.cmpop, left: ast.expr, right: ast.expr, is_negated: bool
    ) -> Condition:
        options = [right]
        if (
            isinstance(operator, ast.In | ast.NotIn)
            and isinstance(right, ast.List | ast.Tuple)
            and right.elts
        ):
            options = right.elts
            symbol = "==" if isinstance(operator, ast.In) else "!="
        elif not (symbol := _COMPARISONS.get(type(operator), "")):
            self.raise_error(f"has an unsupported operator. {_SYNTAX_HINT}")
        symbol = _NEGATIONS[symbol] if is_negated else symbol
        if symbol in ("==", "!=") and isinstance(left, ast.Constant) and options == [right]:
            left, options = right, [left]
        encoder = self._get_encoder(left)
        is_literal = all(isinstance(option, ast.Constant) for option in options)
        if isinstance(encoder, CategoryEncoder) and symbol in ("==", "!=") and is_literal:
            codes = {
                code for option in options for code in self._find_codes(encoder, ast.literal_eval(option))
            }
            codes = codes if symbol == "==" else set(range(len(encoder.values))) - codes
            return Membership(self._get_position(left), sorted(codes))
        comparisons = [Comparison(symbol, self._parse_term(left), self._parse_term(item)) for item in options]
        if not all(list_term_columns(item.left) or list_term_columns(item.right) for item in comparisons):
            self.raise_error("compares no column. Write a column's name without quotes, or in `backticks`.")
        return Combination(symbol != "==", comparisons)

    def _parse_term(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(int() | float() as number):
                return float(number)
            case ast.Constant(str() as text):
                return self._parse_date(text)
            case ast.UnaryOp(ast.USub(), operand):
                return Operation("-", 0.0, self._parse_term(operand))
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                return Operation(_ARITHMETIC[type(operator)], self._parse_term(left), self._parse_term(right))
            case ast.Name(name) if name.lower() in ("true", "false"):
                return float(name.lower() == "true")
        encoder = self._get_encoder(node)
        if encoder is None:
            self.raise_error(f"contains more than columns, values and + - * / % **. {_SYNTAX_HINT}")
        if isinstance(encoder, CategoryEncoder) and encoder.values not in ([False, True], [False]):
            self.raise_error(
                f"computes with the categorical column {encoder.name!r}. "
                "Compare it to values with ==, != or in."
            )
        return Column(self._get_position(node), *get_unit_conversion(encoder), get_resolution(encoder))

    def _parse_date(self, text: str) -> float:
        """Return the days since 1970 of `text`, in the time zone of the first date column."""
        encoder: Any = next(
            (self.encoders[index] for index in self.columns if self.encoders[index].dtype.kind == "M"), None
        )
        if encoder is None or not re.match(r"\d{4}-\d\d-\d\d", text):
            self.raise_error(
                f"compares {text!r} with a number or a date. Write a date as '2024-01-31', and a column's "
                "name without quotes or in `backticks`."
            )
        timestamp = pd.Timestamp(text)
        if timestamp.tz is None and not encoder.uses_local_time:
            timestamp = timestamp.tz_localize(get_unit_and_time_zone(encoder.dtype)[1])
        return float((timestamp.to_datetime64() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))

    def _get_position(self, node: Any) -> int:
        return int(node.id.removeprefix(_PLACEHOLDER_PREFIX))

    def _get_encoder(self, node: ast.expr) -> FeatureEncoder | None:
        """Return the encoder of the column that `node` names, or None if it is not a name."""
        if not isinstance(node, ast.Name) or node.id.lower() in _KEYWORDS:
            return None
        if node.id not in (f"{_PLACEHOLDER_PREFIX}{position}" for position in range(len(self.columns))):
            self._raise_unknown_column(node.id)
        return self.encoders[self.columns[self._get_position(node)]]

    def _find_position(self, name: str) -> int:
        folded_names = [other.casefold() for other in self.names]
        if name.casefold() not in folded_names:
            self._raise_unknown_column(name)
        column = self.names.index(name) if name in self.names else folded_names.index(name.casefold())
        if column not in self.columns:
            self.columns.append(column)
        return self.columns.index(column)

    def _raise_unknown_column(self, name: str) -> NoReturn:
        self.raise_error(
            f"names {name!r}, which is not a feature column. Text values need quotes. "
            f"{format_suggestion(name, self.names)}",
            UnknownColumnError,
        )

    def _find_codes(self, encoder: CategoryEncoder, literal: Any) -> list[int]:
        codes = [
            code
            for code, value in enumerate(encoder.values)
            if value == literal or format_value(value) == format_value(literal)
        ]
        if not codes and self.strict:
            suggestion = format_suggestion(literal, map(format_value, encoder.values))
            self.raise_error(f"names {literal!r}, which is not a value of {encoder.name!r}. {suggestion}")
        return codes
