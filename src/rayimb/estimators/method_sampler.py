"""A sampler for any oversampling `Method` that has no dedicated sampler class."""

from dataclasses import replace
from typing import Any

import numpy as np

from rayimb.config.search_space import SAMPLING_STRATEGY, ParamValues
from rayimb.errors import InputError, RayimbError, TrainingError, format_exception_message
from rayimb.estimators.base import TableSampler
from rayimb.evaluation.resampling import validate_resample_result
from rayimb.methods.base import Method, ResampleResult
from rayimb.methods.copy_filter import get_copy_filter
from rayimb.methods.training_data import TrainingData


class MethodSampler(TableSampler):
    """Generate rows with `Method.resample`, which is called on the training rows for every request.

    Parameters
    ----------
    method : Method
        A method that adds rows and removes none.
    params : dict, optional
        Its hyperparameters, without `sampling_strategy`.
    sampling_strategy : float, dict or "auto", default "auto"
    categorical_features : list of names or indices, or a boolean mask, optional
    random_state : int, optional
    constraints : str or list of str, optional
        Rules such as "start <= end" that every synthetic row must meet, beside those that are detected.
    device : str, default "cpu"
        The torch device that is passed to `method`.
    """

    has_exact_counts = False

    def __init__(
        self,
        method: Method[Any],
        params: ParamValues | None = None,
        *,
        sampling_strategy: Any = "auto",
        categorical_features: Any = None,
        random_state: Any = None,
        constraints: Any = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            sampling_strategy=sampling_strategy,
            categorical_features=categorical_features,
            random_state=random_state,
            constraints=constraints,
        )
        self.method = method
        self.params = params
        self.device = device

    def resample_training_data(self) -> ResampleResult:
        """Return the rows that `method` adds. With `sampling_strategy="auto"` it uses its default counts."""
        self._ensure_generator_fitted()
        return self._call_method(self.sampling_strategy, self.seed_)

    def _validate_hyperparameters(self) -> None:
        self.method.parse_params(self.params or {})

    def _fit_generator(self, data: TrainingData) -> None:
        self.training_data_ = data

    def _sample_rows(self, counts: np.ndarray, seed: int) -> ResampleResult:
        data = self.training_data_
        final_counts = np.bincount(data.y, minlength=data.n_classes) + counts
        return self._call_method(dict(zip(data.labels, final_counts.tolist(), strict=True)), seed)

    def _call_method(self, sampling_strategy: Any, seed: int) -> ResampleResult:
        data = replace(self.training_data_, seed=seed)
        params = self.method.parse_params({**(self.params or {}), SAMPLING_STRATEGY: sampling_strategy})
        try:
            result = self.method.resample(data, params, self.device)
        except RayimbError:
            raise
        except Exception as error:
            raise TrainingError(
                f"The method {self.method.name!r} failed. {format_exception_message(error)}"
            ) from error
        result = validate_resample_result(result, data)
        if result.retained_indices is not None:
            removed_count = len(data.y) - len(result.retained_indices)
            if removed_count:
                raise InputError(
                    f"The method {self.method.name!r} removes real rows ({removed_count:,} of "
                    f"{len(data.y):,}), but the output retains all of them. Use a method that only adds rows."
                )
        copy_filter = get_copy_filter(data)
        # A method that returns only copies is a random oversampler, whose purpose is to copy.
        if copy_filter.find_copies(result.matrix).all():
            return result
        return copy_filter.perturb_copies(result, data.codec, seed)
