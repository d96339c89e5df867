"""A trained flow. It integrates on the CPU in fp32, whichever device trained it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from rayimb.methods.flow.network import ONE_HOT_SCALE, FlowNetwork
from rayimb.methods.neural.devices import limit_threads
from rayimb.methods.neural.row_encoder import EncodedLayout

# The decoder applies tanh to an offset's logit, which must be finite.
_MAX_OFFSET = np.nextafter(1, 0)


@dataclass(frozen=True, eq=False)
class FlowGenerator:
    """The arrays from which rows are generated. `FlowTable` describes `quantiles`.

    `guidance` extrapolates from the unconditional prediction to the conditional one (Ho and Salimans 2022).
    """

    layout: EncodedLayout
    condition_count: int
    layers: list[np.ndarray]
    quantiles: list[np.ndarray]
    step_count: int
    guidance: float

    generates_class: ClassVar[bool] = False

    @torch.inference_mode()
    def generate_logits(self, condition_indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the inputs of `RowDecoder` for `condition_indices`: (batch,) -> (width, batch)."""
        weights = {f"layer{index}": torch.tensor(layer) for index, layer in enumerate(self.layers)}
        network = FlowNetwork(self.layout, self.condition_count, weights)
        conditions = torch.tensor(condition_indices)[None]
        noise = rng.standard_normal((self.layout.width, len(condition_indices)), dtype=np.float32)
        states = torch.from_numpy(noise)
        offset_count = self.layout.offset_count
        previous_velocities = None
        with limit_threads(0):
            for step in range(self.step_count):
                time = step / self.step_count
                offset_velocities, logits = self._predict(network, states, time, conditions)
                expected_one_hots = network.segments.softmax_(logits.clone()) * ONE_HOT_SCALE
                one_hot_velocities = (expected_one_hots - states[offset_count:]) / (1 - time)
                velocities = torch.cat([offset_velocities, one_hot_velocities])
                # The two-step Adams-Bashforth method has second order at one evaluation per step.
                slopes = (
                    velocities
                    if previous_velocities is None
                    else 1.5 * velocities - 0.5 * previous_velocities
                )
                states += slopes / self.step_count
                previous_velocities = velocities
        offset_logits = [
            np.arctanh(np.interp(scores, *quantiles).clip(-_MAX_OFFSET, _MAX_OFFSET))
            for scores, quantiles in zip(states[:offset_count].numpy(), self.quantiles, strict=True)
        ]
        return np.vstack([*offset_logits, logits.numpy()], dtype=float)

    def _predict(
        self, network: FlowNetwork, states: Tensor, time: float, conditions: Tensor
    ) -> tuple[Tensor, Tensor]:
        times = states.new_full(conditions.shape, time)
        velocities, logits, _ = network.forward(states, times, conditions)
        if not self.guidance:
            return velocities, logits
        unconditional = network.forward(states, times, torch.full_like(conditions, self.condition_count))
        weight = 1 + self.guidance
        return unconditional.velocities.lerp(velocities, weight), unconditional.logits.lerp(logits, weight)
