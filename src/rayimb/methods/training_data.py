"""An encoded training set, with a cache for values derived from it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from rayimb.methods.objective import Objective
from rayimb.preprocessing.feature_transformer import FeatureTransformer
from rayimb.preprocessing.row_values import RowValues
from rayimb.preprocessing.sentinels import tabulate_sentinels
from rayimb.preprocessing.table_codec import TableCodec
from rayimb.schema.column_kinds import ColumnKind
from rayimb.schema.string_column import format_value


@dataclass(eq=False)
class TrainingData:
    """The encoded training rows that a `Method` resamples. The arrays may be read-only.

    Attributes
    ----------
    codec : TableCodec
        The codec fitted on these rows.
    matrix : ndarray of shape (row_count, column_count)
        The encoded features. Categories are codes and missing values are NaN.
    y : ndarray of shape (row_count,)
        The class of every row, as an index into `classes`.
    classes : sequence
        The original class labels.
    seed : int
        The seed for all randomness in resampling.
    groups, timestamps : ndarray of shape (row_count,) or None
        The group index and the time rank of every row, which a method's own validation must respect.
    row_values : RowValues
        The sample weights, and the columns that the metric reads.
    objective : Objective or None
        What the run optimizes. None outside a run.
    cache : dict
        The results of `get_or_compute`.
    """

    codec: TableCodec
    matrix: np.ndarray
    y: np.ndarray
    classes: Sequence[Any]
    seed: int
    groups: np.ndarray | None = None
    timestamps: np.ndarray | None = None
    row_values: RowValues = field(default_factory=RowValues)
    objective: Objective | None = None
    cache: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def from_frame(
        cls,
        X: pd.DataFrame,
        y: np.ndarray,
        *,
        classes: Sequence[Any],
        seed: int,
        kinds: Mapping[Any, ColumnKind] | None = None,
        constraints: Sequence[str] = (),
    ) -> Self:
        """Fit a codec and its rules on `X`, and encode it. `y` holds indices into `classes`."""
        codec = TableCodec.fit(X, kinds)
        matrix = codec.encode(X)
        y = np.asarray(y, dtype=np.int64)
        return cls(codec.fit_rules(matrix, y, constraints), matrix, y, classes, seed)

    def enforce_rules(self, synthetic: np.ndarray) -> np.ndarray:
        """Return `synthetic`, or a copy in which the rows that break a rule of `codec` are repaired."""
        rule_set = self.codec.rule_set
        if not rule_set.find_violations(synthetic).any():
            return synthetic
        repaired = synthetic.copy()
        rule_set.repair_rows(repaired, np.random.default_rng(self.seed), donors=self.matrix)
        rule_set.check_rows(repaired)
        return repaired

    @property
    def n_classes(self) -> int:
        """The number of classes, including any that have no training rows."""
        return len(self.classes)

    @property
    def labels(self) -> list[str]:
        """The class labels, formatted for messages."""
        return [format_value(label) for label in self.classes]

    @property
    def feature_transformer(self) -> FeatureTransformer:
        """The `FeatureTransformer` fitted on `matrix`."""
        return self.get_or_compute(
            "feature_transformer", lambda: FeatureTransformer.fit(self.matrix, self.codec.category_counts)
        )

    @property
    def sentinels(self) -> np.ndarray:
        """In each column, the extreme values that a method must not interpolate."""
        return self.get_or_compute("sentinels", lambda: tabulate_sentinels(self.matrix))

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the cached value of `key`, calling `compute` on the first request."""
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]
