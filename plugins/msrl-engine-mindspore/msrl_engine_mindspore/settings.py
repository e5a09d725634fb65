"""Settings of MindSpore for the whole process, which msrl changes only while it works. The user's own settings win."""

import atexit
import contextlib
import ctypes
import functools
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import mindspore as ms

from msrl_cache.collector import SharedContext
from msrl_core.imports import mindspore_lock
from msrl_engine_mindspore.parameters import on_cpu
from msrl_engine_mindspore.patches import patched
from msrl_engine_mindspore.substitutes import substitutes

__all__ = ["using_mindspore"]

_DNNL_AVX2 = 0x7
"""`dnnl_cpu_isa_avx2` in oneDNN 3."""
_GLOG_FATAL = 3


@SharedContext
@contextlib.contextmanager
def mindspore_settings() -> Iterator[None]:
    """A context in which MindSpore logs nothing, leaves no files, convolves quickly and has substitutes on a CPU."""
    _cap_onednn()
    with ExitStack() as stack:
        if on_cpu():
            stack.enter_context(patched(substitutes()))
        if "GLOG_v" not in os.environ:
            # Even the level for errors prints some for correct graphs. A real failure also raises an exception.
            logger, level = ms.log._get_logger(), _glog_level()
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
    folder = Path(ms.__path__[0])
    return [ctypes.CDLL(str(path)) for path in folder.glob(f"lib/*{name}*")]


@functools.cache
def _dump_folder() -> str:
    """MindSpore makes this folder when it has a dump to write. By default that is rank_0/, where the user stands."""
    folder = Path(tempfile.gettempdir(), f"msrl-{os.urandom(8).hex()}")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return str(folder)


@contextlib.contextmanager
def using_mindspore() -> Iterator[None]:
    """Return a context that keeps other threads out of MindSpore, and silences its log."""
    with mindspore_lock, mindspore_settings:
        yield
