"""The preprocessing of a training set for a GAN, and the creation of its model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rayimb.methods.base import DataShape
from rayimb.methods.gan.architectures import GanConfig
from rayimb.methods.gan.condition_sampler import ConditionSampler
from rayimb.methods.gan.hyperparameters import GanParams
from rayimb.methods.gan.trainer import Trainer
from rayimb.methods.neural.devices import resolve_device, wrap_out_of_memory_errors
from rayimb.methods.neural.model import NeuralModel, check_has_features, check_network_size
from rayimb.methods.neural.row_decoder import RowDecoder
from rayimb.methods.neural.row_encoder import EncodedTable, encode_table
from rayimb.methods.training_data import TrainingData


@dataclass(frozen=True, eq=False)
class TrainingInputs:
    """The results of preprocessing a training set, which do not depend on the hyperparameters."""

    table: EncodedTable
    condition_sampler: ConditionSampler
    decoder: RowDecoder

    @classmethod
    def fit(
        cls,
        matrix: np.ndarray,
        category_counts: np.ndarray,
        y: np.ndarray,
        *,
        n_classes: int,
        config: GanConfig,
        seed: int,
    ) -> Self:
        """Encode and index `matrix`, of shape (rows, columns), for a GAN with `config`."""
        max_modes = config.compute_max_modes(int(np.sum(category_counts == 0)))
        table = encode_table(
            matrix, category_counts, y, max_modes=max_modes, include_class=config.generates_class, seed=seed
        )
        condition_sampler = ConditionSampler.from_table(table, y, config)
        return cls(table, condition_sampler, RowDecoder.fit(table.columns, matrix, y, n_classes))


def get_training_inputs(data: TrainingData, config: GanConfig) -> TrainingInputs:
    """Return the training inputs of `data` for `config`, computing them only if they are not in its cache."""
    check_has_features(data)
    return data.get_or_compute(
        ("gan", config.max_modes_per_column, config.max_total_modes, config.generates_class),
        lambda: TrainingInputs.fit(
            *data.codec.rule_set.reduce_matrix(data.matrix, data.codec.category_counts),
            data.y,
            n_classes=data.n_classes,
            config=config,
            seed=data.seed,
        ),
    )


def create_gan_model(data: TrainingData, config: GanConfig, params: GanParams, device: str) -> NeuralModel:
    """Create an untrained GAN of `data`, seeded by `data.seed`."""
    params = params.resolve_epochs(DataShape.from_training_data(data))
    torch_device = resolve_device(device)
    inputs = get_training_inputs(data, config)
    hint = "Lower batch_size, pac, embedding_dim, generator_dim or discriminator_dim."
    check_network_size(params, inputs.table.layout.width, hint)
    with wrap_out_of_memory_errors():
        trainer = Trainer(
            inputs.table,
            inputs.condition_sampler,
            config.apply_params(params),
            params,
            seed=data.seed,
            device=torch_device,
        )
    return NeuralModel(data, params, trainer, inputs.decoder, screening=params.screening)
