"""Softmax over many segments of units in one operation."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

_LOG2_E = float(np.log2(np.e))
# A lower bound on base-2 exponents. It avoids subnormal numbers, which slow down matrix products.
_MIN_EXPONENT = -30


class Segments:
    """Consecutive segments of `sizes` units. Every public method maps (units, batch) -> (units, batch).

    As in torch, a trailing underscore marks an in-place operation.
    """

    def __init__(self, sizes: list[int], device: torch.device) -> None:
        self._segment_count = len(sizes)
        segment_ids = np.repeat(np.arange(len(sizes)), sizes)
        self._segment_ids = torch.tensor(segment_ids, dtype=torch.int64).to(device)
        self._boundaries = torch.tensor(np.cumsum([0, *sizes]), dtype=torch.int64).to(device)

    def broadcast_sums(self, values: Tensor) -> Tensor:
        """Return, for each unit, the sum of `values` over its segment."""
        return self._reduce_segments(values, "sum").index_select(0, self._segment_ids)

    def softmax_(self, logits: Tensor, temperature: float = 1.0) -> Tensor:
        """Replace `logits` by the softmax of `logits / temperature` within each segment."""
        maxima = self._reduce_segments(logits, "max")
        logits.sub_(maxima.index_select(0, self._segment_ids))
        logits.mul_(_LOG2_E / temperature).clamp_min_(_MIN_EXPONENT).exp2_()
        return logits.div_(self.broadcast_sums(logits))

    def softmax_backward_(self, grad: Tensor, probabilities: Tensor, temperature: float = 1.0) -> Tensor:
        """Replace `grad`, the gradient at the output `probabilities` of `softmax_`, by that at its input."""
        grad.mul_(probabilities)
        return grad.addcmul_(probabilities, self.broadcast_sums(grad), value=-1).div_(temperature)

    def _reduce_segments(self, values: Tensor, reduction: Literal["sum", "max"]) -> Tensor:
        """Reduce `values` over each segment: (units, batch) -> (segments, batch)."""
        if values.is_cuda and self._segment_count:
            # `index_add_` is nondeterministic on CUDA, and `segment_reduce` is slow on the CPU.
            return torch.segment_reduce(values, reduction, offsets=self._boundaries, unsafe=True)
        batch_size = values.shape[1]
        if reduction == "sum":
            return values.new_zeros(self._segment_count, batch_size).index_add_(0, self._segment_ids, values)
        maxima = values.new_full((self._segment_count, batch_size), -torch.inf)
        return maxima.scatter_reduce_(0, self._segment_ids.unsqueeze(1).expand_as(values), values, "amax")
