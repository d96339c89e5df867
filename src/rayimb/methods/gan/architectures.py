"""The architecture and the losses of each GAN: the settings that are not hyperparameters."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from rayimb.methods.gan.hyperparameters import CganParams, GanParams


@dataclass(frozen=True, kw_only=True)
class GanConfig:
    """The settings with which one training loop implements any of the GANs.

    Attributes
    ----------
    conditioning : {"columns", "concat", "embedding"}
        "columns" is training-by-sampling over all categorical columns, of which the class is one. "concat"
        appends the one-hot class to the noise. "embedding" multiplies a class embedding by uniform noise.
    residual : bool
        Whether every generator layer is batch-normalized and feeds all later layers.
    negative_slope : float
        The slope of the generator's leaky ReLU below zero.
    loss : {"wasserstein", "logistic"}
    gradient_penalty_weight : float
    max_modes_per_column : int
        The maximum number of Gaussians for a numeric column. 0 selects min-max scaling.
    max_total_modes : int or None
        The maximum number of Gaussians for all columns together.
    dropout : float
        The critic's dropout probability.
    ema_decay : float
        The decay of the exponential moving average of the generator's weights. 0 disables the average.
    imle_weight : float
        The weight of the loss in `imle_loss`.
    lr_decay_fraction : float
        The final fraction of the steps, over which the learning rates decrease linearly to zero.
    separate_generator_batch : bool
        Whether the generator's update samples a new batch instead of reusing the critic's last batch.
    """

    conditioning: Literal["columns", "concat", "embedding"]
    residual: bool
    negative_slope: float
    loss: Literal["wasserstein", "logistic"]
    gradient_penalty_weight: float
    max_modes_per_column: int
    max_total_modes: int | None = None
    dropout: float = 0.0
    ema_decay: float = 0.0
    imle_weight: float = 0.0
    lr_decay_fraction: float = 0.0
    separate_generator_batch: bool = True

    @property
    def target_gradient_norm(self) -> float:
        """The norm at which the gradient penalty is zero (Gulrajani et al. 2017; Thanh-Tung et al. 2019)."""
        return 1.0 if self.loss == "wasserstein" else 0.0

    @property
    def generates_class(self) -> bool:
        """Whether the class is the last column of the generator's output."""
        return self.conditioning == "columns"

    def compute_max_modes(self, numeric_column_count: int) -> int:
        """Return the maximum number of Gaussians per column, for `numeric_column_count` numeric columns."""
        if self.max_total_modes is None:
            return self.max_modes_per_column
        budget_per_column = max(self.max_total_modes // max(numeric_column_count, 1), 1)
        return min(self.max_modes_per_column, budget_per_column)

    def apply_params(self, params: GanParams) -> Self:
        """Return this configuration with the class conditioning that `params` selects."""
        if isinstance(params, CganParams) and params.conditioning == "embedding":
            # The published CGAN with a class embedding uses plain ReLUs.
            return replace(self, conditioning="embedding", negative_slope=0.0)
        return self


CTGAN_CONFIG = GanConfig(
    conditioning="concat",
    residual=True,
    negative_slope=0.0,
    loss="wasserstein",
    gradient_penalty_weight=0.5,
    max_modes_per_column=8,
    max_total_modes=400,
    ema_decay=0.99,
    imle_weight=0.5,
    lr_decay_fraction=0.5,
    separate_generator_batch=False,
)
CGAN_CONFIG = replace(
    CTGAN_CONFIG,
    residual=False,
    negative_slope=0.2,
    loss="logistic",
    gradient_penalty_weight=0.1,
    imle_weight=0.25,
)
CTGAN_PAPER_CONFIG = GanConfig(
    conditioning="columns",
    residual=True,
    negative_slope=0.0,
    loss="wasserstein",
    gradient_penalty_weight=10.0,
    max_modes_per_column=10,
    dropout=0.5,
)
CGAN_PAPER_CONFIG = GanConfig(
    conditioning="concat",
    residual=False,
    negative_slope=0.2,
    loss="logistic",
    gradient_penalty_weight=0.0,
    max_modes_per_column=0,
)
