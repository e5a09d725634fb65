"""Keeps the garbage collector from walking the objects of imported libraries, which slows start-up."""

import contextlib
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import Any

__all__ = [
    "SharedContext",
    "collecting_new_objects",
    "collector_paused",
    "importing_libraries",
    "is_frozen",
    "sparing_imports",
]

_MANY_MODULES = 100
_INTERPRETERS_OWN = 2000
"""Python 3.12 counts its few hundred immortal objects as frozen. Any `gc.freeze()` adds many thousands."""


class SharedContext(contextlib.ContextDecorator):
    """A context that any number of blocks and threads share: the first to enter opens it, and the last closes it."""

    def __init__(self, open_context: Callable[[], AbstractContextManager[None]]) -> None:
        self._open, self._users, self._lock, self._stack = open_context, 0, threading.RLock(), ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._stack.enter_context(self._open())
            self._users += 1

    def __exit__(self, *error: Any) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stack.close()


@SharedContext
@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Switch the garbage collector off. Importing and binding make many objects, which it would walk many times."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextlib.contextmanager
def collecting_new_objects() -> Iterator[None]:
    """Collect only the objects made in the block, and collect them when it ends, so that buffers in cycles are freed.

    Older objects are frozen meanwhile: walking all of MindSpore's takes a tenth of a second.
    """
    with _old_objects_frozen:
        try:
            yield
        finally:
            gc.collect()


@contextlib.contextmanager
def sparing_imports() -> Iterator[None]:
    """Inside `collecting_new_objects`, freeze all existing objects if the block imports a large library."""
    before = len(sys.modules)
    yield
    if len(sys.modules) > before + _MANY_MODULES and is_frozen():
        gc.freeze()


@contextlib.contextmanager
def importing_libraries() -> Iterator[None]:
    """Run a block that may import MindSpore, so that the collector does not walk the new modules during it or after."""
    before = len(sys.modules)
    with collector_paused:
        yield
        if len(sys.modules) > before + _MANY_MODULES:
            with _old_objects_frozen:  # which leaves them in the oldest generation
                pass


def is_frozen() -> bool:
    """Return whether `gc.freeze()` is in effect."""
    return gc.get_freeze_count() > _INTERPRETERS_OWN


@SharedContext
@contextlib.contextmanager
def _old_objects_frozen() -> Iterator[None]:
    ours = not is_frozen()  # else the program has frozen its own
    if ours:
        gc.freeze()
    try:
        yield
    finally:
        if ours:
            gc.unfreeze()
