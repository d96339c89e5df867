"""CTGAN and CGAN as imbalanced-learn samplers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from rayimb.estimators.neural_sampler import NeuralSampler, SerializableSampler
from rayimb.methods.gan.method import CGAN, CGAN_PAPER, CTGAN, CTGAN_PAPER, GanMethod


@dataclass(kw_only=True, eq=False, repr=False)
class BaseGanSampler(NeuralSampler):
    """The additional constructor parameters of every sampler with a GAN. See `CTGANSampler`."""

    log_frequency: bool | None = None
    embedding_dim: int | None = None
    discriminator_dim: Sequence[int] | None = None
    discriminator_lr: float | None = None
    discriminator_decay: float | None = None
    discriminator_steps: int | None = None
    pac: int | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class GanSampler(BaseGanSampler, SerializableSampler):
    """The implementation of `CTGANSampler` and `CGANSampler`."""

    screening: bool | None = None
    conditioning: str | None = None
    paper: bool = False

    _default_method: ClassVar[GanMethod]
    _paper_method: ClassVar[GanMethod]

    @classmethod
    def from_paper(cls, **params: Any) -> Self:
        """Create an unfitted sampler with the published architecture and hyperparameters.

        Parameters
        ----------
        **params
            Constructor arguments, which override the published values.
        """
        published_params = cls._paper_method.params_model().dump_hyperparameters()
        arguments: dict[str, Any] = published_params | params | {"paper": True}
        return cls(**arguments)

    def _get_method(self) -> GanMethod:
        return self._paper_method if self.paper else self._default_method


class CTGANSampler(GanSampler):
    """Oversample a table with a conditional tabular GAN (Xu et al. 2019).

    A hyperparameter that is None takes the method's default. `docs/samplers.md` lists the defaults.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        As in imbalanced-learn. A float is valid for any number of classes.
    categorical_features : list of names or indices, or a boolean mask, optional
        Columns to treat as categorical, in addition to those with a categorical dtype.
    random_state : int, optional
        The seed. By default every fit generates a new one.
    constraints : str or list of str, optional
        Rules such as "start <= end" that every synthetic row must meet, beside those that are detected.
    device : {"cpu", "cuda", "cuda:N", "auto"}
        The training device. Sampling always runs on the CPU.
    epochs : float, optional
        By default derived from the size of the table.
    batch_size, pac : int, optional
        The discriminator scores `pac` rows together. `batch_size` is rounded down to a multiple of `pac`.
    log_frequency : bool, optional
        Whether to sample conditions by the logarithm of their frequency, which favors infrequent ones.
    embedding_dim : int, optional
        The size of the noise vector.
    generator_dim, discriminator_dim : sequence of int, optional
        The sizes of the hidden layers.
    generator_lr, generator_decay, discriminator_lr, discriminator_decay : float, optional
        Adam's learning rates and weight decays.
    discriminator_steps : int, optional
        The number of discriminator updates per generator update.
    screening : bool, optional
        Whether to generate surplus candidates and retain those most typical of their class.
    conditioning : {"concat", "embedding"}, optional
        For `CGANSampler` only.
    epochs_reference_rows : int, optional
        The row count to which `epochs` refers. At another row count, `epochs` scales as its default does.
    paper : bool
        Whether to use the published architecture and defaults. See `from_paper`.
    verbose : bool
        Whether to display a progress bar on standard error.

    Attributes
    ----------
    classes_ : ndarray
        The class labels.
    sampling_strategy_ : dict
        The number of synthetic rows by class label.
    notes_ : list of str
        The columns excluded from training, and the warnings of `fit_resample`.
    params_ : dict
        The resolved hyperparameters, defaults included.
    losses_ : dict
        The lists "epoch", "generator" and "discriminator".

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(weights=[0.9], flip_y=0, random_state=0)
    >>> sampler = CTGANSampler(epochs=20, random_state=0)
    >>> X_balanced, y_balanced = sampler.fit_resample(X, y)
    >>> X_balanced.shape, sampler.sample(5, label=1).shape
    ((182, 20), (5, 20))
    """

    _default_method = CTGAN
    _paper_method = CTGAN_PAPER


class CGANSampler(GanSampler):
    """Oversample a table with a conditional GAN (Mirza and Osindero 2014).

    The parameters are those of `CTGANSampler`. With `conditioning="concat"` the generator's input is the
    noise and the one-hot class. With `"embedding"` it is uniform noise multiplied by a class embedding.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(random_state=0)
    >>> CGANSampler(epochs=20, conditioning="embedding").fit(X, y).sample(5, label=1).shape
    (5, 20)
    """

    _default_method = CGAN
    _paper_method = CGAN_PAPER
