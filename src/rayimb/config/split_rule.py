"""The rule that keeps dependent rows on one side of every split, and suspected target leaks."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class SplitRule:
    """How the rows of a table depend on each other. The default describes independent rows.

    Attributes
    ----------
    group_columns : tuple of str
        Rows with an equal value in one of these columns stay on one side.
    prefix_column, prefix_pattern : str or None
        Rows stay on one side if the first group of the regular expression `prefix_pattern` is equal in
        their values of `prefix_column`.
    groups_duplicates : bool
        Whether rows with equal features stay on one side.
    time_column : str or None
        Every split trains on earlier values of this column and tests on later ones.
    reasons : tuple of str
        One sentence for each part of the rule that was detected and not configured. They contain no value
        from the table.
    """

    group_columns: tuple[str, ...] = ()
    prefix_column: str | None = None
    prefix_pattern: str | None = None
    groups_duplicates: bool = False
    time_column: str | None = None
    reasons: tuple[str, ...] = ()

    @property
    def column_kinds(self) -> dict[str, Literal["group", "time"]]:
        """The kinds of the columns that the rule excludes from the features."""
        kinds: dict[str, Literal["group", "time"]] = dict.fromkeys(self.group_columns, "group")
        if self.prefix_column is not None:
            kinds[self.prefix_column] = "group"
        if self.time_column is not None:
            kinds[self.time_column] = "time"
        return kinds


@dataclass(frozen=True)
class TargetLeak:
    """A column that alone predicts the target with the balanced accuracy `score`."""

    column: str
    score: float


def describe_split_rule(rule: SplitRule) -> str:
    """Describe `rule` as a phrase that follows "Rows are split"."""
    keys = [repr(column) for column in rule.group_columns]
    if rule.prefix_column is not None:
        keys.append(f"the prefix of {rule.prefix_column!r}")
    constraints = []
    if rule.time_column is not None:
        constraints.append(f"by time ({rule.time_column!r})")
    if keys:
        constraints.append(f"by group ({', '.join(keys)})")
    description = " and ".join(constraints) or "at random"
    return f"{description}, with duplicate rows on one side" if rule.groups_duplicates else description
