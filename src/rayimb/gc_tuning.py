"""Garbage collector settings for processes that rayimb owns: the CLI and the workers of a local Ray."""

import atexit
import gc
import sys


def reduce_gc_frequency() -> None:
    """Avoid collector passes over imported libraries, which take a third of start-up and shutdown time."""
    gc.set_threshold(50_000)
    atexit.register(_skip_final_collection)


def _skip_final_collection() -> None:
    # Triton, which torch's optimizers import for SDV, reports every uncollected object as a leak.
    if "triton" not in sys.modules:
        gc.freeze()
