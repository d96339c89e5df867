"""The model that `export` writes and `predict` applies to raw rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rayimb.classifiers.fitted import FittedClassifier
from rayimb.config.parsers import StrPath
from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError, format_option
from rayimb.export.archive import read_archive, write_archive
from rayimb.io.holdout_table import decode_column, rename_columns
from rayimb.io.loader import SourceColumns, read_source_columns
from rayimb.metrics.base import is_number
from rayimb.metrics.calibration import Calibrator
from rayimb.preprocessing.column_encoders import CategoryEncoder
from rayimb.preprocessing.json_serialization import decode_json_value, encode_json_value
from rayimb.preprocessing.table_codec import TableCodec
from rayimb.schema.column_kinds import ColumnKind
from rayimb.schema.frame_conversion import conform_to_schema

# Bounds the memory of the one-hot features and of a kernel matrix.
_BATCH_SIZE = 16_384
# The attribute of each stored key.
_FIELDS = {
    "kinds": "kinds",
    "decimal": "decimal",
    "date_order": "date_order",
    "codec": "codec",
    "classifier": "classifier",
    "calibrator": "calibrator",
    "positive": "positive_class",
    "threshold": "threshold",
}


@dataclass(eq=False, repr=False)
class Model:
    """A fitted pipeline with calibrated probabilities and a decision threshold.

    Attributes
    ----------
    classes_ : ndarray
        The class labels, in the order of the columns of `predict_proba`.
    threshold : float or None
        The probability of the positive class from which it is predicted. Assign to it to move the decision.
        With three or more classes it is None, which selects the decision that the run tuned.
    card : str
        A short description in Markdown.
    """

    kinds: Mapping[str, ColumnKind]
    decimal: str | None
    date_order: str | None
    codec: TableCodec
    classifier: FittedClassifier
    calibrator: Calibrator
    classes_: np.ndarray
    positive_class: int
    threshold: float | None
    card: str = field(default="")

    @property
    def positive_label(self) -> Any:
        """The label of the positive class."""
        return self.classes_.tolist()[self.positive_class]

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns that `predict` requires."""
        return np.array(self.codec.feature_names, dtype=object)

    def predict(self, data: Any, *, threshold: float | None = None, **read_options: Any) -> np.ndarray:
        """Return the predicted label of every row of `data`.

        Parameters
        ----------
        data : DataFrame, Arrow table, path or URI
            Rows with the feature columns in any order. Other columns are ignored.
        threshold : float, optional
            Replaces the attribute `threshold` in this call.
        **read_options
            `sep`, `decimal`, `date_order`, `encoding`, `sheet` or `no_header`, for a file.
        """
        return self.predict_frame(self._read_features(data, read_options), threshold)[1]

    def predict_proba(self, data: Any, **read_options: Any) -> np.ndarray:
        """Return probabilities `(row_count, n_classes)` that refer to the real class frequencies."""
        return self.predict_frame(self._read_features(data, read_options))[0]

    def save(self, path: StrPath) -> None:
        """Write the model, with its current `threshold`, to the file `path`."""
        validate_threshold(self.threshold)
        fields = {key: getattr(self, name) for key, name in _FIELDS.items()}
        fields["classes"] = encode_json_value(self.classes_.tolist())
        write_archive(Path(path).expanduser(), fields, self.card)

    def parse_features(self, source: SourceColumns, options: ReadOptions) -> pd.DataFrame:
        """Return the feature columns of `source`, with the types and the categories of the training rows."""
        columns = rename_columns(source.columns, list(self.kinds))
        required_names = set(self.codec.feature_names)
        # A column that is not decoded is still listed, so that an error can suggest its name.
        frame = pd.DataFrame(
            {
                name: decode_column(column) if name in required_names else None
                for name, column in columns.items()
            },
            index=None if required_names & columns.keys() else [0],
        )
        categories = {
            encoder.name: pd.Series(encoder.values, dtype=object)
            for encoder in self.codec.feature_encoders
            if isinstance(encoder, CategoryEncoder)
        }
        return conform_to_schema(
            frame,
            {name: kind if name in required_names else "dropped" for name, kind in self.kinds.items()},
            reference=pd.DataFrame(categories),
            options=ReadOptions.parse_values(
                decimal=options.decimal, date_order=options.date_order or self.date_order
            ),
            default_decimal=self.decimal,
        )

    def predict_frame(
        self, features: pd.DataFrame, threshold: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities and the labels for `features`, a result of `parse_features`."""
        threshold = validate_threshold(self.threshold if threshold is None else threshold)
        batches = np.array_split(self.codec.encode(features), len(features) // _BATCH_SIZE + 1)
        raw_probabilities, predicted = map(
            np.concatenate, zip(*map(self.classifier.predict, batches), strict=True)
        )
        probabilities = self.calibrator.transform(raw_probabilities)
        if threshold is not None:
            is_negative_class = np.arange(len(self.classes_)) != self.positive_class
            best_negatives = np.where(is_negative_class, probabilities, -1).argmax(axis=1)
            negatives = np.where(predicted == self.positive_class, best_negatives, predicted)
            predicted = np.where(
                probabilities[:, self.positive_class] >= threshold, self.positive_class, negatives
            )
        return probabilities, self.classes_[predicted]

    def _read_features(self, data: Any, values: Mapping[str, Any]) -> pd.DataFrame:
        options = ReadOptions.parse_values(**values)
        return self.parse_features(read_source_columns(data, options), options)

    def __repr__(self) -> str:
        return f"Model(classes={self.classes_.tolist()!r}, threshold={self.threshold!r})"


def validate_threshold(threshold: Any) -> float | None:
    """Return `threshold`, or raise an `InputError` unless it is None or a probability."""
    if threshold is not None and not (is_number(threshold) and 0 <= threshold <= 1):
        raise InputError(f"{format_option('threshold')} cannot be {threshold!r}. Use a number from 0 to 1.")
    return threshold


def load_model(path: StrPath) -> Model:
    """Load the model that `rayimb export` wrote to `path`. This runs no code from the file.

    Raises
    ------
    InputError
        If the file is not a model, or has changed since it was written.
    """
    fields, card = read_archive(Path(path).expanduser())
    classes = pd.Series(decode_json_value(fields["classes"])).to_numpy()
    return Model(**{name: fields[key] for key, name in _FIELDS.items()}, classes_=classes, card=card)
