"""Execution of training steps as CUDA graphs.

A step consists of small kernels whose launch overhead exceeds their run time, so it is captured once and
replayed with a single launch. One step does not saturate a GPU, so several models train concurrently, each
on a separate stream.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch
from torch import Tensor

type StepFunction = Callable[..., None]

# A process can capture only one graph at a time, and all its threads use the same streams.
_STREAM_LOCK = threading.RLock()


class StepRunner:
    """Runs the training steps of one model eagerly."""

    def select_stream(self) -> AbstractContextManager[object]:
        """Return the context in which all device operations of the model must run."""
        return nullcontext()

    def run_step(self, step: StepFunction, variant: bool, *inputs: Tensor) -> None:
        """Call `step(variant, *inputs)`.

        `step` must run the same operations in every call with the same `variant`. Apart from `inputs`, all
        state that it reads or keeps must be in tensors with fixed addresses.
        """
        step(variant, *inputs)


class _CudaGraphRunner(StepRunner):
    """Captures one CUDA graph for each `variant` on `stream`, and replays it."""

    def __init__(self, stream: torch.cuda.Stream) -> None:
        self._stream = stream
        self._graphs: dict[bool, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}

    def select_stream(self) -> AbstractContextManager[object]:
        return torch.cuda.stream(self._stream)

    def run_step(self, step: StepFunction, variant: bool, *inputs: Tensor) -> None:
        if variant in self._graphs:
            graph, static_inputs = self._graphs[variant]
            for static_input, current_input in zip(static_inputs, inputs, strict=True):
                static_input.copy_(current_input)
            graph.replay()
            return
        # Capture executes no kernels. This eager call performs the step and initializes the CUDA libraries.
        step(variant, *inputs)
        graph = torch.cuda.CUDAGraph()
        static_inputs = [tensor.clone() for tensor in inputs]
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            step(variant, *static_inputs)
        self._graphs[variant] = graph, static_inputs


@cache
def _get_stream(device: torch.device, stream_index: int) -> torch.cuda.Stream:
    """Return a cached stream, because cuBLAS retains a workspace of up to 32 MiB for every stream."""
    return torch.cuda.Stream(device)


@contextmanager
def open_step_runner(device: torch.device, stream_index: int) -> Iterator[StepRunner]:
    """Yield a runner for `device`, and wait for its kernels on exit.

    On a GPU, runners with different `stream_index` values execute concurrently.
    """
    if device.type == "cpu":
        yield StepRunner()
        return
    with _STREAM_LOCK:
        stream = _get_stream(device, stream_index)
        stream.wait_stream(torch.cuda.current_stream(device))
        try:
            yield _CudaGraphRunner(stream)
        finally:
            stream.synchronize()
