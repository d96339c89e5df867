"""Handling of SIGINT and SIGTERM. Both interrupt a run and leave it ready to resume."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def preserve_signal_handlers() -> Iterator[None]:
    """Restore the current handlers of SIGINT and SIGTERM when the block ends."""
    handlers = {number: signal.getsignal(number) for number in _get_handled_signals()}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            # None is a handler that native code installed, which Python cannot reinstall.
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextmanager
def handle_signals(handler: Callable[..., Any] = signal.default_int_handler) -> Iterator[None]:
    """Send SIGINT and SIGTERM to `handler` inside the block. Outside the main thread, do nothing."""
    with preserve_signal_handlers():
        for number in _get_handled_signals():
            signal.signal(number, handler)
        yield


def _get_handled_signals() -> tuple[signal.Signals, ...]:
    """Return the signals whose handlers this thread can set."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
