"""Ctrl-C and SIGTERM.

Whenever MindSpore runs an operator it installs a handler that turns SIGINT into SIGTERM, so the two cannot be told
apart and get one handler.
"""

import _thread
import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

__all__ = ["on_interrupt", "stoppers"]

stoppers: list[Callable[[], None]] = [_thread.interrupt_main]
"""A stack of functions that stop work. `request_stop` calls the last, and training adds its own while it runs."""


def _interrupt() -> None:
    """Do what Ctrl-C does in plain Python."""
    raise KeyboardInterrupt


def request_stop() -> None:
    """From any thread, do what a first Ctrl-C does. Unlike a signal, it does not count towards the second."""
    stoppers[-1]()


@contextlib.contextmanager
def on_interrupt(action: Callable[[], None] = _interrupt) -> Iterator[None]:
    """Call `action` on either signal. Only the main thread can take signals; elsewhere this does nothing."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: action()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
