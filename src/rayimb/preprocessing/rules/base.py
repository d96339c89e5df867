"""The interface of a rule about encoded rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rayimb.preprocessing.column_encoders import CategoryEncoder, FeatureEncoder
from rayimb.schema.string_column import format_value


@dataclass(frozen=True)
class Rule(ABC):
    """A condition on the matrix columns `columns`. A missing value satisfies it, unless the rule says not.

    Each method takes `values` of shape (row_count, len(columns)).
    """

    kind: ClassVar[str]
    columns: Sequence[int]

    @abstractmethod
    def find_violations(self, values: np.ndarray) -> np.ndarray:
        """Return for each row whether it breaks the rule."""

    @abstractmethod
    def repair_values(self, values: np.ndarray, attempt: int, rng: np.random.Generator) -> None:
        """Change `values`, which all break the rule, in place. They are rounded afterwards.

        The first `attempt`, 0, changes the dependent column. Later ones vary, to resolve conflicts.
        """

    @abstractmethod
    def format_statement(self, encoders: Sequence[FeatureEncoder]) -> str:
        """State the rule. `encoders` are those of `columns`."""

    @property
    def derived_columns(self) -> Sequence[int]:
        """The columns that `reduce_values` replaces, or none if a generator learns the original ones."""
        return ()

    def reduce_values(self, values: np.ndarray) -> None:
        """Convert `values` in place to what a generator learns. A column that it skips becomes NaN."""
        raise NotImplementedError

    def expand_values(self, values: np.ndarray) -> None:
        """Invert `reduce_values` in place."""
        raise NotImplementedError


class DependentColumnRule(Rule):
    """The other columns determine the first, which a generator skips if `is_encoded`."""

    is_encoded: bool

    @property
    def derived_columns(self) -> Sequence[int]:
        return self.columns[:1] if self.is_encoded else ()

    def reduce_values(self, values: np.ndarray) -> None:
        values[:, 0] = np.nan


def format_name(encoder: FeatureEncoder) -> str:
    """Return the column name of `encoder` as a constraint would spell it."""
    name = str(encoder.name)
    return name if name.isidentifier() else f"`{name}`"


def format_encoded_value(encoder: FeatureEncoder, value: float) -> str:
    """Return the original form of the encoded `value`, in quotes if it is text."""
    if np.isnan(value):
        return "missing"
    decoded = encoder.decode(np.array([value])).iloc[0]
    is_text = isinstance(encoder, CategoryEncoder) and isinstance(decoded, str)
    return repr(decoded) if is_text else format_value(decoded)
