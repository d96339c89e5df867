"""SDV's implementation of CTGAN as an imbalanced-learn sampler."""

import numpy as np

from rayimb.estimators.gan_samplers import BaseGanSampler
from rayimb.methods.base import ResampleResult
from rayimb.methods.neural.devices import resolve_device
from rayimb.methods.sdv_ctgan import SDV_CTGAN
from rayimb.methods.training_data import TrainingData


class SDVSampler(BaseGanSampler):
    """Oversample a table with SDV's `CTGANSynthesizer`. It requires the extra `rayimb[sdv]`.

    The parameters are those of `CTGANSampler`, without `screening`, `conditioning`, `paper` and `verbose`.
    A hyperparameter that is None takes SDV's default. There is no `save` method, because SDV serializes
    only with pickle.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(n_features=4, weights=[0.8], random_state=0)
    >>> SDVSampler(epochs=1, random_state=0).fit(X, y).sample(5, label=1).shape
    (5, 4)
    """

    def _validate_hyperparameters(self) -> None:
        SDV_CTGAN.check_available()
        SDV_CTGAN.parse_params(self._get_hyperparameter_overrides())
        resolve_device(self.device)

    def _fit_generator(self, data: TrainingData) -> None:
        params = SDV_CTGAN.parse_params(self._get_hyperparameter_overrides())
        self.model_ = SDV_CTGAN.create_model(data, params, str(resolve_device(self.device)))
        self.model_.train()

    def _sample_rows(self, counts: np.ndarray, seed: int) -> ResampleResult:
        return self.model_.sample(counts, seed)
