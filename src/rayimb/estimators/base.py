"""The base class of rayimb's imbalanced-learn samplers: input conversion, output conversion and seeding."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from imblearn.over_sampling.base import BaseOverSampler
from sklearn.utils.validation import check_is_fitted, validate_data

from rayimb.config.read_options import ReadOptions
from rayimb.dataset import Dataset
from rayimb.errors import InputError, TrainingError
from rayimb.estimators.frame_formats import (
    FrameFormats,
    deserialize_formats,
    parse_frame,
    restore_formats,
    serialize_formats,
)
from rayimb.estimators.input_validation import (
    append_synthetic_features,
    append_synthetic_labels,
    check_key_lengths,
    convert_to_frame,
    convert_to_polars,
    describe_hidden_values,
    encode_real_rows,
    encode_target,
    infer_input_kinds,
    is_polars_object,
    resolve_categorical_features,
    resolve_seed,
)
from rayimb.leakage import SplitKeys
from rayimb.methods.base import ResampleResult
from rayimb.methods.objective import Objective
from rayimb.methods.sampling_strategy import check_synthetic_size, compute_sample_counts, find_class_index
from rayimb.methods.training_data import TrainingData
from rayimb.preprocessing.json_serialization import decode_json_value, encode_json_value
from rayimb.preprocessing.row_values import RowValues
from rayimb.preprocessing.rules.inspection import validate_constraints
from rayimb.preprocessing.table_codec import TableCodec
from rayimb.schema.class_labels import find_minority_class
from rayimb.schema.column_kinds import FEATURE_KINDS, ColumnKind
from rayimb.schema.synthetic_marker import read_markers

_NO_KEYS = SplitKeys()


class TableSampler(BaseOverSampler):
    """An oversampler for tables with numbers, categories, dates and missing values.

    Rows that `balance` marked as synthetic are not learned from. They count toward `sampling_strategy`, and
    new rows are marked in the same column.

    A subclass implements `_fit_generator` and `_sample_rows`. A serializable subclass stores the result of
    `_describe_state` with its generator, and passes it to `_restore_state` when it is loaded.

    Attributes
    ----------
    classes_ : ndarray
        The class labels.
    sampling_strategy_ : dict
        The number of synthetic rows by class label, for the classes that get any.
    codec_ : TableCodec
        The codec fitted on the training rows.
    seed_ : int
        The seed in use. Every fit generates a new one if `random_state` is None.
    notes_ : list of str
        The columns excluded from training, and the warnings of `fit_resample`.
    """

    # Whether `fit_resample` adds the counts of `sampling_strategy`, and not `resample_training_data`.
    has_exact_counts: ClassVar[bool] = True

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        categorical_features: Any = None,
        random_state: Any = None,
        constraints: Any = None,
    ) -> None:
        self.constraints = constraints
        self.sampling_strategy = sampling_strategy
        self.categorical_features = categorical_features
        self.random_state = random_state

    @abstractmethod
    def _fit_generator(self, data: TrainingData) -> None:
        """Fit the row generator on `data`, deriving all randomness from `data.seed`."""

    @abstractmethod
    def _sample_rows(self, counts: np.ndarray, seed: int) -> ResampleResult:
        """Generate `counts[c]` rows of every class index `c`."""

    def _validate_hyperparameters(self) -> None:
        """Raise an `InputError` for an invalid hyperparameter. Every fit calls it, even without training."""

    @property
    def rules_(self) -> list[str]:
        """The detected rules and the `constraints`, which every synthetic row meets."""
        return self.codec_.rule_set.describe_rules()

    def fit(self, X: Any, y: Any, *, kinds: Mapping[Any, ColumnKind] | None = None) -> Self:
        """Fit the sampler, so that `sample` can be called.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix or list of shape (n_samples, n_features)
            The features. Missing values are allowed.
        y : array-like of shape (n_samples,)
            The class labels.
        kinds : dict, optional
            The kind of every column, as `rayimb inspect` reports it. By default inferred from the values.

        Returns
        -------
        self
        """
        self._initialize_from_input(X, y, kinds)
        self._ensure_generator_fitted()
        return self

    def fit_dataset(
        self,
        dataset: Dataset,
        keys: SplitKeys = _NO_KEYS,
        objective: Objective | None = None,
        row_values: RowValues | None = None,
    ) -> Self:
        """Fit the sampler on `dataset`, with the column kinds inferred when it was loaded.

        `keys`, `objective` and `row_values` go into the `TrainingData`.
        `row_values` default to those of `dataset`.
        """
        dataset.validate_classes()
        self._formats: FrameFormats = {}
        self._polars_schema: Any = None
        X = validate_data(self, dataset.X, skip_check_array=True)
        classes = pd.Series(dataset.classes).to_numpy()
        self._initialize_state(
            X,
            dataset.y,
            classes,
            dataset.kinds,
            keys,
            objective,
            returns_frames=True,
            constraints=dataset.constraints,
        )
        if objective is not None and self._pending_data is not None:
            self._pending_data.row_values = row_values or RowValues.from_dataset(
                dataset, objective.metric.column_names
            )
        self._ensure_generator_fitted()
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Fit the sampler, and append the synthetic rows that `sampling_strategy` requires.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix or list of shape (n_samples, n_features)
            The features. Missing values are allowed.
        y : array-like of shape (n_samples,)
            The class labels.

        Returns
        -------
        X_resampled, y_resampled
            The unchanged real rows and then the synthetic rows, in the containers and dtypes of the input.
        """
        return self._fit_resample(X, y)

    def resample_training_data(self) -> ResampleResult:
        """Return the rows that a fitted sampler without `has_exact_counts` adds to its training rows."""
        raise NotImplementedError

    def _fit_resample(self, X: Any, y: Any, keys: SplitKeys = _NO_KEYS) -> tuple[Any, Any]:
        real, class_indices, sample_counts = self._initialize_from_input(X, y, keys=keys)
        result = (
            self.synthesize_rows(sample_counts) if self.has_exact_counts else self.resample_training_data()
        )
        self.notes_ += result.notes
        if self.has_exact_counts and len(result.y) < sample_counts.sum():
            warnings.warn(" ".join(result.notes), UserWarning, stacklevel=3)
        X_resampled = append_synthetic_features(X, real, self._decode_rows(result))
        y_resampled = append_synthetic_labels(y, class_indices, result.y)
        return X_resampled, y_resampled

    def sample(self, n: int, *, label: Any = None, random_state: Any = None) -> Any:
        """Generate exactly `n` synthetic rows of one class.

        Parameters
        ----------
        n : int
            The number of rows.
        label : optional
            The class of the rows. By default the minority class.
        random_state : int, optional
            By default `seed_`, so that repeated calls return the same rows.

        Returns
        -------
        DataFrame or ndarray of shape (n, n_features)
            A DataFrame if the sampler was fitted on one.
        """
        check_is_fitted(self, "codec_")
        if not isinstance(n, Integral) or n < 0:
            raise InputError(f"The row count n cannot be {n!r}. Pass a non-negative integer.")
        check_synthetic_size(int(n), len(self.codec_.columns))
        class_index = (
            self._minority_class if label is None else find_class_index(self.classes_.tolist(), label)
        )
        counts = np.zeros(len(self.classes_), dtype=np.int64)
        counts[class_index] = n
        result = self.synthesize_rows(counts, random_state)
        if len(result.y) < n:
            raise TrainingError(" ".join([*result.notes, "Use another method."]))
        rows = self._decode_rows(result)
        if self._polars_schema is not None:
            return convert_to_polars(rows, self._polars_schema)
        return rows if self._returns_frames else rows.to_numpy()

    def synthesize_rows(self, counts: np.ndarray, random_state: Any = None) -> ResampleResult:
        """Generate `counts[c]` rows of every class `classes_[c]`, as a matrix that `codec_` decodes."""
        if not counts.any():
            return ResampleResult(np.empty((0, len(self.codec_.feature_names))), np.empty(0, dtype=np.int64))
        self._ensure_generator_fitted()
        seed = self.seed_ if random_state is None else resolve_seed(random_state)
        return self._sample_rows(counts, seed)

    def _decode_rows(self, result: ResampleResult) -> pd.DataFrame:
        return restore_formats(self.codec_.decode(result.matrix), self._formats)

    def _initialize_from_input(
        self, X: Any, y: Any, kinds: Mapping[Any, ColumnKind] | None = None, keys: SplitKeys = _NO_KEYS
    ) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Validate `X` and `y`. Return `X` as a DataFrame, the class indices and the sample counts."""
        try:
            real = convert_to_frame(X)
            classes, class_indices = encode_target(y, len(real))
        except ValueError as error:
            raise InputError(str(error)) from None
        check_key_lengths(keys, len(real))
        frame, self._formats = parse_frame(
            real, resolve_categorical_features(real, self.categorical_features)
        )
        self._polars_schema = X.schema if is_polars_object(X) else None
        if not kinds:
            kinds = infer_input_kinds(frame, class_indices, self.categorical_features)
        validate_data(self, real, skip_check_array=True)
        sample_counts = self._initialize_state(
            frame,
            class_indices,
            classes,
            kinds,
            keys,
            None,
            returns_frames=isinstance(X, pd.DataFrame) or is_polars_object(X),
        )
        return real, class_indices, sample_counts

    def _initialize_state(
        self,
        X: pd.DataFrame,
        y: np.ndarray,
        classes: np.ndarray,
        kinds: Mapping[Any, ColumnKind],
        keys: SplitKeys,
        objective: Objective | None,
        *,
        returns_frames: bool,
        constraints: Sequence[str] = (),
    ) -> np.ndarray:
        """Set every fitted attribute except the generator. Return the number of rows to add by class."""
        self._validate_hyperparameters()
        labels = classes.tolist()
        sample_counts = compute_sample_counts(y, labels, self.sampling_strategy)
        check_synthetic_size(int(sample_counts.sum()), X.shape[1])
        if not any(kinds[name] in FEATURE_KINDS for name in X):
            raise InputError(
                "X has no feature columns: all are identifiers, text, constant or empty. "
                "Name one in categorical_features, or add features."
            )
        self.seed_ = resolve_seed(self.random_state)
        synthetic_rows = read_markers({name: X[name] for name in X if kinds[name] == "marker"}, kinds)
        own_constraints = ReadOptions.parse_values(constraints=self.constraints or ()).constraints
        validate_constraints(own_constraints, X, kinds)
        data = encode_real_rows(
            X, y, labels, self.seed_, kinds, synthetic_rows, (*constraints, *own_constraints)
        )
        real_rows = slice(None) if synthetic_rows is None else ~synthetic_rows.mask
        groups, timestamps = (
            None if key is None else key[real_rows] for key in (keys.groups, keys.timestamps)
        )
        data = replace(data, groups=groups, timestamps=timestamps, objective=objective)
        self.classes_ = classes
        self.codec_ = data.codec
        self._set_sample_counts(sample_counts)
        self.notes_ = describe_hidden_values({name: kinds[name] for name in X})
        if synthetic_rows is not None and synthetic_rows.mask.any():
            self.notes_.append(synthetic_rows.format_note())
        self._returns_frames = returns_frames
        self._minority_class = find_minority_class(np.bincount(data.y))
        # Fitting the generator is deferred, because `fit_resample` does not need one for balanced input.
        self._pending_data: TrainingData | None = data
        return sample_counts

    def _set_sample_counts(self, counts: Iterable[int]) -> None:
        labeled_counts = zip(self.classes_.tolist(), counts, strict=True)
        self.sampling_strategy_ = {label: int(count) for label, count in labeled_counts if count}

    def _ensure_generator_fitted(self) -> None:
        check_is_fitted(self, "codec_")
        if self._pending_data is not None:
            self._fit_generator(self._pending_data)
            self._pending_data = None

    def _describe_state(self) -> dict[str, Any]:
        """Return this class's fitted state as JSON, after any deferred fit. The keys are stored."""
        self._ensure_generator_fitted()
        labels = self.classes_.tolist()
        return {
            "codec": self.codec_.to_json(),
            "classes": encode_json_value(labels),
            "rows_to_add": [self.sampling_strategy_.get(label, 0) for label in labels],
            "rarest": self._minority_class,
            "seed": self.seed_,
            "gives_frames": self._returns_frames,
            "notes": self.notes_,
            "formats": serialize_formats(self._formats),
        }

    def _restore_state(self, state: Mapping[str, Any]) -> None:
        """Set the fitted attributes from `state`, the result of `_describe_state`."""
        labels = decode_json_value(state["classes"])
        self.codec_ = TableCodec.from_json(state["codec"])
        self.classes_ = pd.Series(labels).to_numpy()
        self._set_sample_counts(state["rows_to_add"])
        self.seed_ = state["seed"]
        self.notes_ = state["notes"]
        self._formats = deserialize_formats(state.get("formats", []))
        self._polars_schema = None
        self._returns_frames = state["gives_frames"]
        self._minority_class = state["rarest"]
        self._pending_data = None
        # Sets `feature_names_in_` and `n_features_in_`.
        empty_frame = pd.DataFrame(columns=[column.name for column in self.codec_.columns])
        validate_data(self, empty_frame, skip_check_array=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags
