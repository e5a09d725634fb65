"""Turns a first Ctrl-C into an orderly end of training, so that the run is saved."""

import _thread
import contextlib
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator

from msrl_core.errors import StopWithoutSaving
from msrl_core.notices import log
from msrl_deploy_local.signals import on_interrupt, stoppers

_SECONDS_FOR_COMPILING = 2.0
"""How long an interrupted run waits for a compilation."""


@contextlib.contextmanager
def graceful_stop(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on the first signal, and raise `StopWithoutSaving` on the second.

    Compiling can take a minute, so after the first signal it is abandoned with a `KeyboardInterrupt`.
    """
    stopping, abandoning, ended = threading.Event(), threading.Event(), threading.Event()

    def take_signal() -> None:
        if abandoning.is_set():
            abandoning.clear()
            if _main_thread_is_compiling():
                raise KeyboardInterrupt
        elif stopping.is_set():
            raise StopWithoutSaving
        else:
            stopping.set()
            begin_stopping()
            log.info("Stopping. Interrupt again to stop without saving.")

    def begin_stopping() -> None:
        stop()
        if once.acquire(blocking=False):
            watcher.start()

    def watch() -> None:
        while not ended.wait(_SECONDS_FOR_COMPILING):  # again and again, since a compiler may swallow the exception
            if not abandoning.is_set() and _main_thread_is_compiling():
                abandoning.set()
                _thread.interrupt_main(signal.SIGTERM)

    watcher, once = threading.Thread(target=watch, daemon=True), threading.Lock()
    with on_interrupt(take_signal):
        stoppers.append(begin_stopping)
        try:
            yield
        finally:
            stoppers.remove(begin_stopping)
            ended.set()
            if watcher.is_alive():
                watcher.join()


def _main_thread_is_compiling() -> bool:
    """Return whether it is in an engine's or a kernel's `bind`, or in Numba's or MindSpore's `compile`."""
    innermost = sys._current_frames().get(threading.main_thread().ident or 0)
    return any(
        frame.f_code.co_name in ("bind", "compile")
        and frame.f_globals.get("__name__", "").startswith(("msrl_", "numba.", "mindspore."))
        for frame, _ in traceback.walk_stack(innermost)
    )
