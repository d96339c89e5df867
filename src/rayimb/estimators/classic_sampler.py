"""Random oversampling and the SMOTE variants as one imbalanced-learn sampler."""

from typing import Any

import numpy as np

from rayimb.estimators.base import TableSampler
from rayimb.methods.base import ResampleResult
from rayimb.methods.smote.method import DEFAULT_K_NEIGHBORS, SmoteParams, get_smote_method
from rayimb.methods.training_data import TrainingData


class ClassicSampler(TableSampler):
    """Oversample a table with mixed column types and missing values, by repeating or interpolating rows.

    A fitted sampler retains the training rows, because it generates rows from them.

    Parameters
    ----------
    method : {"ros", "smote", "borderline-smote", "adasyn", "smote-screened"}, default "smote"
        How new rows are derived from real ones. docs/balancing.md describes each.
    sampling_strategy : str, float, dict or callable, default "auto"
        As in imbalanced-learn. A float works for any number of classes.
    categorical_features : list of names or indices, or a boolean mask, optional
        Columns to treat as categorical, in addition to those with a non-numeric dtype.
    random_state : int, optional
        The seed. By default every fit generates a new one.
    constraints : str or list of str, optional
        Rules such as "start <= end" that every synthetic row must meet, beside those that are detected.
    k_neighbors : int, default 5
        The number of nearest neighbors that a row is interpolated with. "ros" ignores it.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"age": [31, 58, 44, 27, 63], "ward": list("abbab")})
    >>> X_balanced, y_balanced = ClassicSampler(random_state=0).fit_resample(X, [0, 0, 0, 1, 1])
    >>> y_balanced
    [0, 0, 0, 1, 1, 1]
    """

    def __init__(
        self,
        method: str = "smote",
        *,
        sampling_strategy: Any = "auto",
        categorical_features: Any = None,
        random_state: Any = None,
        constraints: Any = None,
        k_neighbors: int = DEFAULT_K_NEIGHBORS,
    ) -> None:
        super().__init__(
            sampling_strategy=sampling_strategy,
            categorical_features=categorical_features,
            random_state=random_state,
            constraints=constraints,
        )
        self.method = method
        self.k_neighbors = k_neighbors

    def _validate_hyperparameters(self) -> None:
        get_smote_method(self.method)
        self._parse_k_neighbors()

    def _parse_k_neighbors(self) -> int:
        return SmoteParams.parse_values(k_neighbors=self.k_neighbors).k_neighbors

    def _fit_generator(self, data: TrainingData) -> None:
        self.training_data_ = data

    def _sample_rows(self, counts: np.ndarray, seed: int) -> ResampleResult:
        method = get_smote_method(self.method)
        return method.sample_rows(self.training_data_, counts, seed, self._parse_k_neighbors())
