"""Flow matching as an imbalanced-learn sampler."""

from dataclasses import dataclass

from rayimb.estimators.neural_sampler import SerializableSampler
from rayimb.methods.flow.method import FLOW, FlowMethod


@dataclass(kw_only=True, eq=False, repr=False)
class FlowSampler(SerializableSampler):
    """Oversample a table with class-conditional flow matching (Lipman et al. 2023).

    A hyperparameter that is None takes the method's default. `docs/samplers.md` lists the defaults.

    Parameters
    ----------
    sampling_strategy, categorical_features, random_state, constraints, device, verbose
        As in `CTGANSampler`.
    epochs, epochs_reference_rows, batch_size, screening : optional
        As in `CTGANSampler`. `screening` is off by default.
    generator_dim : sequence of int, optional
        The sizes of the hidden layers.
    generator_lr, generator_decay : float, optional
        Adam's learning rate and weight decay.
    sampling_steps : int, optional
        The number of integration steps from noise to a row.
    guidance : float, optional
        How far rows are steered away from the other classes. 0 samples the learned distribution itself.

    Attributes
    ----------
    params_ : dict
        The resolved hyperparameters, defaults included.
    losses_ : dict
        The lists "epoch" and "generator".

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(weights=[0.9], flip_y=0, random_state=0)
    >>> FlowSampler(epochs=20, random_state=0).fit(X, y).sample(5, label=1).shape
    (5, 20)
    """

    sampling_steps: int | None = None
    guidance: float | None = None
    screening: bool | None = None

    def _get_method(self) -> FlowMethod:
        return FLOW
