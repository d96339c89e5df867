"""A table with the predictions of a model appended as columns."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from rayimb.config.read_options import ReadOptions
from rayimb.export.model import Model
from rayimb.io.loader import SourceColumns, read_source_columns
from rayimb.io.prediction_writer import build_extended_table
from rayimb.schema.column_names import make_unique_name
from rayimb.schema.string_column import format_value

_LABEL_COLUMN = "predicted"
_PROBABILITY_PREFIX = "p_"


@dataclass(frozen=True, eq=False)
class PredictedTable:
    """The columns of `source`, its parsed `features`, and `predictions`: labels and probabilities."""

    source: SourceColumns
    features: pd.DataFrame
    predictions: pd.DataFrame

    @property
    def label_counts(self) -> Counter[str]:
        """The number of rows by predicted label."""
        counts = self.predictions.iloc[:, 0].value_counts()
        return Counter({format_value(label): count for label, count in counts.items()})

    def to_arrow(self) -> pa.Table:
        """Return the columns of `source` and then `predictions`."""
        return build_extended_table(self.source, self.features, self.predictions)


@dataclass(frozen=True, eq=False)
class TablePredictor:
    """Applies `model` with `threshold` to tables that are read with `options`."""

    model: Model
    options: ReadOptions
    threshold: float | None

    @property
    def labels(self) -> list[str]:
        """The classes of `model` as strings."""
        return [format_value(label) for label in self.model.classes_.tolist()]

    @property
    def output_names(self) -> list[str]:
        """The names of the appended columns, unless the table has them already."""
        return [_LABEL_COLUMN, *(_PROBABILITY_PREFIX + label for label in self.labels)]

    def predict_rows(self, data: Any) -> PredictedTable:
        """Read `data` and predict every row."""
        source = read_source_columns(data, self.options)
        features = self.model.parse_features(source, self.options)
        probabilities, predicted = self.model.predict_frame(features, self.threshold)
        names = [make_unique_name(name, list(source.columns)) for name in self.output_names]
        predictions = pd.DataFrame(dict(zip(names, [predicted, *probabilities.T], strict=True)))
        return PredictedTable(source, features, predictions)
