"""The rules of a whole table, and the validation of a user's constraints against it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rayimb.errors import InputError
from rayimb.preprocessing.rules.constraint_parser import parse_constraint
from rayimb.preprocessing.rules.discovery import select_sample_rows
from rayimb.preprocessing.rules.rule_set import RuleSet
from rayimb.preprocessing.table_codec import TableCodec
from rayimb.schema.column_kinds import ColumnKind


def validate_constraints(
    constraints: Sequence[str], X: pd.DataFrame, kinds: Mapping[Any, ColumnKind]
) -> None:
    """Raise an `InputError` unless `constraints` are about features of `X`, and a row satisfies them all."""
    if not constraints:
        return
    codec = TableCodec.fit(X, kinds)
    rules = [parse_constraint(text, codec.feature_encoders, strict=True) for text in constraints]
    matrix = codec.encode(X)
    for count, rule in enumerate(rules, start=1):
        is_valid = ~RuleSet(rules[:count], codec.feature_encoders).find_violations(matrix)
        if not (is_valid & ~np.isnan(matrix[:, rule.columns]).any(axis=1)).any():
            others = " together with the constraints before it" if count > 1 else ""
            raise InputError(
                f"No real row satisfies the constraint {rule.text!r}{others}. Correct or remove it."
            )


def list_table_rules(
    X: pd.DataFrame, y: np.ndarray, kinds: Mapping[Any, ColumnKind], constraints: Sequence[str]
) -> list[dict[str, Any]]:
    """Describe the rules of `X` and the `constraints`, each with the fraction of the rows that break it."""
    indices = select_sample_rows(y, X.shape[1])
    rows = X.iloc[indices]
    codec = TableCodec.fit(rows, kinds)
    matrix = codec.encode(rows)
    codec = codec.fit_rules(matrix, y[indices], constraints)
    return [
        {
            "kind": rule.kind,
            "rule": text,
            "columns": [codec.feature_names[index] for index in rule.columns],
            "violation_share": float(rule.find_violations(matrix[:, rule.columns]).mean()),
        }
        for rule, text in zip(codec.rules, codec.rule_set.describe_rules(), strict=True)
    ]
