"""Multi-layer perceptrons as a member of the teacher. The whole bag trains in batched matrix products."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from rayimb.methods.neural.devices import limit_threads, resolve_device, wrap_out_of_memory_errors
from rayimb.methods.neural.flat_parameters import initialize_weights
from rayimb.methods.teacher.features import FeatureViews
from rayimb.methods.teacher.member import Member, MemberData
from rayimb.splitters.base import IndexPair

_NETWORKS_PER_FOLD = 2
_HIDDEN_SIZES = (64, 64)
_LEARNING_RATE = 6e-3
_SCALE_LEARNING_RATE = 2.4e-2
_WEIGHT_DECAY = 0.05
_BETAS = (0.9, 0.95)
_DROPOUT = 0.1
_MIN_EMA_UPDATE = 0.03
_BATCH_SIZE_BOUNDS = (96, 384)
_ROWS_PER_BATCH_ROW = 100
_STEP_BOUNDS = (400, 1200)
_ROWS_PER_STEP = 20
_FIRST_CHECKPOINT_STEP = 10
_CHECKPOINT_COUNT = 13
_EARLY_STOPPING_CHECKPOINTS = 3


class NetworkMember(Member):
    """A bag of networks with a learned scale for each input, and a moving average of their weights.

    Batches oversample the smaller classes, which `logit_offsets` corrects. The fitted bag holds CPU tensors.

    Attributes
    ----------
    parameters : list of Tensor
        The input scales, then the weights and the bias of each layer. The first axis is the network.
    step_count : int
        The training length with the lowest out-of-fold loss.
    """

    view_name = "combined"

    def fit_folds(self, data: MemberData, pairs: Sequence[IndexPair]) -> np.ndarray:
        max_steps = int(np.clip(len(data.y) // _ROWS_PER_STEP, *_STEP_BOUNDS))
        checkpoint_steps = np.geomspace(_FIRST_CHECKPOINT_STEP, max_steps, _CHECKPOINT_COUNT).round()
        test_sets = [data.features.combined[test] for _, test in pairs]
        losses: list[float] = []
        for step, parameters in self._train(data, [train for train, _ in pairs], checkpoint_steps):
            fold_parameters = zip(*(tensor.split(_NETWORKS_PER_FOLD) for tensor in parameters), strict=True)
            probabilities = np.concatenate(list(map(self._predict, fold_parameters, test_sets, strict=True)))
            losses.append(data.compute_validation_loss(probabilities, pairs))
            checkpoints_since_best = len(losses) - 1 - np.argmin(losses)
            if checkpoints_since_best == 0:
                best_probabilities = probabilities
                self.step_count = step
                self.parameters = [tensor.to("cpu", copy=True) for tensor in parameters]
            elif checkpoints_since_best == _EARLY_STOPPING_CHECKPOINTS:
                break
        return best_probabilities

    def refit(self, data: MemberData) -> None:
        training_sets = [np.arange(len(data.y))] * (len(self.parameters[0]) // _NETWORKS_PER_FOLD)
        ((_, parameters),) = self._train(data, training_sets, np.array([self.step_count]))
        self.parameters = [tensor.cpu() for tensor in parameters]

    def predict_proba(self, features: FeatureViews) -> np.ndarray:
        return self._predict(self.parameters, features.combined)

    def export_layers(self) -> Iterator[tuple[list[np.ndarray], list[np.ndarray]]]:
        """Yield the weights and biases of each network, with the input scales and offsets folded in."""
        for scales, *arrays in zip(*(tensor.numpy() for tensor in self.parameters), strict=True):
            weights, biases = arrays[::2], arrays[1::2]
            yield [scales * weights[0], *weights[1:]], [*biases[:-1], biases[-1] - self.logit_offsets]

    def _predict(self, parameters: Sequence[Tensor], X: np.ndarray) -> np.ndarray:
        inputs = torch.tensor(X, device=parameters[0].device).expand(len(parameters[0]), -1, -1)
        with limit_threads(0):
            logits = _compute_logits(parameters, inputs).cpu().numpy()
        return softmax(logits - self.logit_offsets, axis=2).mean(axis=0)

    def _train(
        self, data: MemberData, training_sets: Sequence[np.ndarray], checkpoint_steps: np.ndarray
    ) -> Iterator[tuple[int, list[Tensor]]]:
        """Train networks on each of `training_sets`. Yield the averaged parameters at `checkpoint_steps`."""
        device = resolve_device(data.device)
        rng = np.random.default_rng(data.seed)
        class_factors = np.bincount(data.y, data.weights) ** -0.5
        self.logit_offsets = np.log(class_factors)
        weights = data.weights * class_factors[data.y]
        batch_size = int(np.clip(len(data.y) // _ROWS_PER_BATCH_ROW, *_BATCH_SIZE_BOUNDS))
        shape = (int(checkpoint_steps[-1]), _NETWORKS_PER_FOLD, batch_size)
        batches = [rng.choice(rows, shape, p=weights[rows] / weights[rows].sum()) for rows in training_sets]
        with wrap_out_of_memory_errors(), limit_threads(0):
            X = torch.tensor(data.features.combined, device=device)
            y = torch.tensor(data.y, device=device)
            network_count = len(training_sets) * _NETWORKS_PER_FOLD
            parameters = _initialize_parameters(network_count, X.shape[1], data.n_classes, rng, device)
            averages = [tensor.detach().clone() for tensor in parameters]
            optimizer = _AdamW(parameters)
            # Every step reads its dropout masks from a random window of this pool.
            mask_shape = (len(_HIDDEN_SIZES), network_count, batch_size, _HIDDEN_SIZES[0])
            mask_size = int(np.prod(mask_shape))
            is_retained = rng.random(2 * mask_size, dtype=np.float32) >= _DROPOUT
            mask_pool = torch.tensor(is_retained, device=device) / (1 - _DROPOUT)
            for step, rows in enumerate(torch.tensor(np.hstack(batches), device=device), start=1):
                masks = mask_pool[rng.integers(mask_size) :][:mask_size].view(mask_shape)
                with torch.enable_grad():
                    logits = _compute_logits(parameters, X[rows], masks)
                    loss = functional.cross_entropy(logits.mT, y[rows], reduction="none").sum() / batch_size
                    loss.backward()
                optimizer.apply_update()
                for average, tensor in zip(averages, parameters, strict=True):
                    average.lerp_(tensor.detach(), max(4 / (step + 3), _MIN_EMA_UPDATE))
                if step in checkpoint_steps:
                    yield step, averages


def _initialize_parameters(
    network_count: int, input_size: int, n_classes: int, rng: np.random.Generator, device: torch.device
) -> list[Tensor]:
    arrays = [np.ones((network_count, input_size, 1))]
    for fan_in, fan_out in pairwise((input_size, *_HIDDEN_SIZES, n_classes)):
        arrays.append(initialize_weights((network_count, fan_in, fan_out), fan_in, rng))
        arrays.append(np.zeros((network_count, 1, fan_out)))
    return [torch.tensor(array, dtype=torch.float32, device=device, requires_grad=True) for array in arrays]


class _AdamW:
    """The kernel of `torch.optim.AdamW(fused=True)`, whose constructor spends seconds importing Dynamo."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._step_count = parameters[0].new_zeros(())
        # Each group has its parameters, their learning rate and their weight decay.
        self._groups = [
            (parameters[:1], _SCALE_LEARNING_RATE, 0.0),
            (parameters[1::2], _LEARNING_RATE, _WEIGHT_DECAY),
            (parameters[2::2], _LEARNING_RATE, 0.0),
        ]
        self._moments = [
            [[torch.zeros_like(tensor) for tensor in tensors] for _ in _BETAS]
            for tensors, _, _ in self._groups
        ]

    @torch.no_grad()
    def apply_update(self) -> None:
        """Update the parameters from their gradients, and clear those."""
        self._step_count += 1
        for (tensors, learning_rate, weight_decay), (first, second) in zip(
            self._groups, self._moments, strict=True
        ):
            grads: list[Any] = [tensor.grad for tensor in tensors]
            torch._fused_adamw_(
                list(tensors),
                grads,
                first,
                second,
                [],
                [self._step_count] * len(tensors),
                lr=learning_rate,
                beta1=_BETAS[0],
                beta2=_BETAS[1],
                weight_decay=weight_decay,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
            for tensor in tensors:
                tensor.grad = None


def _compute_logits(parameters: Sequence[Tensor], inputs: Tensor, masks: Tensor | None = None) -> Tensor:
    """Map `(network_count, batch_size, input_size) -> (network_count, batch_size, n_classes)`."""
    weights = [parameters[1] * parameters[0], *parameters[3::2]]
    biases = parameters[2::2]
    activations = inputs
    for layer in range(len(_HIDDEN_SIZES)):
        activations = torch.baddbmm(biases[layer], activations, weights[layer]).relu_()
        if masks is not None:
            activations = activations * masks[layer]
    return torch.baddbmm(biases[-1], activations, weights[-1])
