"""Settings of the whole process, which msrl changes only while it works. The user's own settings win."""

import atexit
import contextlib
import ctypes
import functools
import gc
import os
import platform
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from msrl_core import cgroups

_DNNL_AVX2 = 0x7
"""`dnnl_cpu_isa_avx2` in oneDNN 3."""
_GLOG_FATAL = 3
_MANY_MODULES = 100

mindspore_lock = threading.RLock()
"""Held while a thread imports, builds networks or calls MindSpore, none of which is safe in two threads at once."""


class _Shared(contextlib.ContextDecorator):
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


def keep_native_protobuf() -> None:
    """Stop MindSpore's import from selecting pure-Python protobuf for the whole process."""
    os.environ.setdefault("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "upb")


def mindspore_settings() -> AbstractContextManager[None]:
    """Return a context in which MindSpore, if it is imported, logs nothing, leaves no files and convolves quickly."""
    return _mindspore_settings if "mindspore.log" in sys.modules else contextlib.nullcontext()


@_Shared
@contextlib.contextmanager
def _mindspore_settings() -> Iterator[None]:
    _cap_onednn()
    with ExitStack() as stack:
        if "GLOG_v" not in os.environ:
            # Even the level for errors prints some for correct graphs. A real failure also raises an exception.
            logger, level = sys.modules["mindspore.log"]._get_logger(), _glog_level()
            stack.callback(setattr, logger, "disabled", logger.disabled)
            stack.callback(setattr, level, "value", level.value)
            logger.disabled, level.value = True, _GLOG_FATAL
        if "MS_OM_PATH" not in os.environ:
            os.environ["MS_OM_PATH"] = _dump_folder()
            stack.callback(os.environ.pop, "MS_OM_PATH", None)
        yield


@functools.cache
def _cap_onednn() -> None:
    """Limit MindSpore's own copy of oneDNN to AVX2. With AVX-512 its convolutions take a kernel 20 times slower.

    oneDNN accepts a limit only before its first use, and keeps it.
    """
    chosen = os.environ.keys() & {"ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"}
    if platform.machine().lower() in ("x86_64", "amd64") and not chosen:
        for library in _libraries("dnnl"):
            library.dnnl_set_max_cpu_isa(_DNNL_AVX2)


@functools.cache
def _glog_level() -> ctypes.c_int:
    """Return the variable that holds the least level that MindSpore's C++ logs. It reads GLOG_v only at import."""
    for library in _libraries("glog"):
        with contextlib.suppress(ValueError):  # another build of MindSpore may name it otherwise
            return ctypes.c_int.in_dll(library, "_ZN3fLI17FLAGS_minloglevelE")
    return ctypes.c_int()


def _libraries(name: str) -> list[ctypes.CDLL]:
    folder = Path(sys.modules["mindspore"].__path__[0])
    return [ctypes.CDLL(str(path)) for path in folder.glob(f"lib/*{name}*")]


@functools.cache
def _dump_folder() -> str:
    """MindSpore makes this folder when it has a dump to write. By default that is rank_0/, where the user stands."""
    folder = Path(tempfile.gettempdir(), f"msrl-{os.urandom(8).hex()}")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return str(folder)


def usable_cpus() -> int:
    """Return how many CPUs this process can keep busy: those it may run on, as far as its container's quota goes."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(int(min([allowed, *cgroups.cpu_quotas()])), 1)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Switch the garbage collector off. Importing and binding make many objects, which it would walk many times."""
    with _collector_paused:
        yield


@_Shared
@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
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
    """Inside `collecting_new_objects`, count all that exists as old if the block imports a large library."""
    before = len(sys.modules)
    yield
    if len(sys.modules) > before + _MANY_MODULES and gc.get_freeze_count():
        gc.freeze()


@_Shared
@contextlib.contextmanager
def _old_objects_frozen() -> Iterator[None]:
    ours = not gc.get_freeze_count()  # else the program has frozen its own
    if ours:
        gc.freeze()
    try:
        yield
    finally:
        if ours:
            gc.unfreeze()
