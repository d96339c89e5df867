"""Support for running a training step under fake CUDA tensors."""

import torch
from torch.overrides import TorchFunctionMode


class DeviceGuardBypass(TorchFunctionMode):
    """Redirects indexing and `copy_` to their ATen operators. A CPU build cannot select a CUDA device."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch._fused_adam_:
            # The overload that takes `lr` as a tensor has no fake kernel.
            assert kwargs["lr"].is_cuda
            kwargs["lr"] = 0.1
        if func is torch.Tensor.__getitem__:
            return index_with_operators(*args)
        if func is torch.Tensor.copy_:
            func = torch.ops.aten.copy_
        if func is torch.Tensor.__setitem__:
            return torch.ops.aten.copy_(index_with_operators(*args[:2]), args[2])
        return func(*args, **(kwargs or {}))


def index_with_operators(tensor, key):
    indices = key if isinstance(key, tuple) else (key,)
    for dim, index in reversed(list(enumerate(indices))):
        if isinstance(index, slice):
            tensor = torch.ops.aten.slice(tensor, dim, index.start, index.stop)
        elif index is None:
            tensor = tensor.unsqueeze(dim)
        else:
            tensor = tensor.select(dim, index)
    return tensor
