"""Parallel execution of NumPy code, of which only the matrix products would otherwise use several cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from threadpoolctl import ThreadpoolController

# Each thread holds the temporary arrays of one item.
_MAX_THREAD_COUNT = 4


def run_in_threads[T](function: Callable[[T], None], items: Sequence[T]) -> None:
    """Call `function` on each of `items`, with at most as many threads as the native libraries may use."""
    controller = _get_controller()
    thread_limit = min((library["num_threads"] for library in controller.info()), default=1)
    thread_count = min(thread_limit, len(items), _MAX_THREAD_COUNT)
    if thread_count <= 1:
        for item in items:
            function(item)
        return
    # The limit of BLAS applies to the process, and that of OpenMP to the thread that sets it.
    limit_threads = partial(controller.limit, limits=thread_limit // thread_count)
    with limit_threads(), ThreadPoolExecutor(thread_count, initializer=limit_threads) as executor:
        # After an error or an interrupt, the iterator cancels the pending items.
        list(executor.map(function, items))


@cache
def _get_controller() -> ThreadpoolController:
    """Return a cached controller, because finding the loaded libraries takes milliseconds."""
    return ThreadpoolController()
