"""Distillation as an imbalanced-learn sampler."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np

from rayimb.errors import InputError
from rayimb.estimators.gan_samplers import BaseGanSampler
from rayimb.estimators.input_validation import encode_split_keys
from rayimb.estimators.neural_sampler import SerializableSampler
from rayimb.methods.base import DataShape, ResampleResult
from rayimb.methods.distillation.method import DistillationMethod
from rayimb.methods.training_data import TrainingData
from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.schema.column_kinds import ColumnKind


@dataclass(kw_only=True, eq=False, repr=False)
class DistillationSampler(BaseGanSampler, SerializableSampler):
    """Add generated rows of every class, labeled by an ensemble, so that any classifier can imitate it.

    `fit_resample` does not balance the classes: the labels follow the ensemble's tuned decision. `sample`
    draws from the first neural generator alone, and retains rows that are typical of the ensemble's labels.

    A hyperparameter that is None takes the method's default. `docs/distillation.md` lists the defaults.

    Parameters
    ----------
    generator : {"ctgan", "cgan", "flow", "munge"}, or several joined by "+"
        With "munge" alone there is no network, so `sample` and `save` are unavailable.
    munge_fraction : float, optional
        The fraction of the rows that MUNGE generates beside the neural generators.
    synthetic_ratio : float, optional
        The number of generated rows per real row. By default derived from the size of the table.
    ratio_reference_rows : int, optional
        The row count to which `synthetic_ratio` refers. At another one, it scales as its default does.
    class_balance : float, optional
        From 0, which generates rows in proportion to the class sizes, to 1, equally many from each class.
    temperature : float, optional
        How much of the teacher's uncertainty the labels express, by repeating some rows with a second
        label. With 0, every row occurs once and has the teacher's decision.
    teacher : scikit-learn classifier with `predict_proba`, optional
        It replaces the members of the default ensemble, and is bagged and calibrated like them. It receives
        standardized, imputed and one-hot encoded features. `save` does not store it.
    metric : str, Metric or scorer, optional
        What the teacher's decision optimizes. By default macro F1, or the metric of a run.
    sampling_strategy : "auto", str, float, dict or callable
        A ratio or a name adds rows of the smaller classes until it holds. A dict sets exact final counts.
    **generator_params
        The parameters of `CTGANSampler`, without `screening` and `paper`. Each generator takes those it has.

    Attributes
    ----------
    params_ : dict
        The resolved hyperparameters, defaults included.
    losses_ : dict
        The losses of the first neural generator.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(n_features=5, weights=[0.8], flip_y=0, random_state=0)
    >>> sampler = DistillationSampler(epochs=20, synthetic_ratio=3, random_state=0)
    >>> X_resampled, y_resampled = sampler.fit_resample(X, y)
    >>> X_resampled.shape, sampler.sample(5, label=1).shape
    ((400, 5), (5, 5))
    """

    generator: str = "ctgan"
    munge_fraction: float | None = None
    synthetic_ratio: float | None = None
    ratio_reference_rows: int | None = None
    class_balance: float | None = None
    temperature: float | None = None
    teacher: Any = None
    metric: Any = None
    conditioning: str | None = None

    has_exact_counts: ClassVar[bool] = False

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        kinds: Mapping[Any, ColumnKind] | None = None,
        groups: Any = None,
        timestamps: Any = None,
    ) -> Self:
        """Fit the sampler, so that `sample` can be called. The parameters are those of `fit_resample`."""
        self._initialize_from_input(X, y, kinds, encode_split_keys(groups, timestamps))
        self.resample_training_data()
        return self

    def fit_resample(self, X: Any, y: Any, *, groups: Any = None, timestamps: Any = None) -> tuple[Any, Any]:
        """Fit the sampler, and append synthetic rows of every class.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix or list of shape (n_samples, n_features)
            The features. Missing values are allowed.
        y : array-like of shape (n_samples,)
            The class labels.
        groups, timestamps : array-like of shape (n_samples,), optional
            The teacher validates on other groups, and on later times, than it trains on.

        Returns
        -------
        X_resampled, y_resampled
            The unchanged real rows and then the synthetic rows, in the containers and dtypes of the input.
        """
        return self._fit_resample(X, y, encode_split_keys(groups, timestamps))

    def resample_training_data(self) -> ResampleResult:
        """Return the rows that the latest fit generated, and release them: MUNGE's are close to real rows."""
        self._ensure_generator_fitted()
        rows = self._generated_rows
        del self._generated_rows
        return rows

    def save(self, path: str | PathLike[str]) -> None:
        self._check_has_network("save")
        super().save(path)

    def to_method(self) -> DistillationMethod:
        """Return the method that a run evaluates for this sampler. The run sets the seed and the device."""
        values = self._get_hyperparameter_overrides()
        if self.sampling_strategy != "auto":
            values["sampling_strategy"] = self.sampling_strategy
        method = self._get_method()
        return DistillationMethod(method.teacher, method.metric, method.normalize_params(values))

    def _get_method(self) -> DistillationMethod:
        return DistillationMethod(self.teacher, None if self.metric is None else as_metric(self.metric))

    def _describe_settings(self) -> dict[str, Any]:
        settings = super()._describe_settings()
        if self.ratio_reference_rows is not None:
            settings["synthetic_ratio"] = self.params_["synthetic_ratio"]
        return settings | {"metric": self.metric if isinstance(self.metric, str) else None}

    def _fit_generator(self, data: TrainingData) -> None:
        method = self._get_method()
        params = self._parse_hyperparameters()
        model = method.create_model(data, params, self.device)
        self._train_models(model.neural_models, data)
        if isinstance(self.sampling_strategy, str) and self.sampling_strategy == "auto":
            self._generated_rows = model.labeler.convert_soft_labels(
                model.distill_rows(None, data.seed), data.seed
            )
        else:
            self._generated_rows = model.distill_rows(self.sampling_strategy, data.seed)
        self._set_sample_counts(np.bincount(self._generated_rows.y, minlength=data.n_classes))
        values = method.get_default_params(
            self._get_hyperparameter_overrides(), DataShape.from_training_data(data)
        )
        self.params_ = method.parse_params(values).model_dump(include=set(values))
        if model.neural_models:
            self.synthesizer_ = model.create_synthesizer()

    def _sample_rows(self, counts: np.ndarray, seed: int) -> ResampleResult:
        self._check_has_network("sample")
        return super()._sample_rows(counts, seed)

    def _check_has_network(self, action: str) -> None:
        if not self._parse_hyperparameters().neural_generator_names:
            raise InputError(
                f"Cannot {action} with generator={self.generator!r}: MUNGE needs the real rows, which a "
                "sampler does not retain. Use fit_resample, or the generator 'ctgan', 'cgan' or 'flow'."
            )
