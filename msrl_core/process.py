"""Defaults for the process that keep MindSpore quiet, tidy and fast. The user's own settings win."""

import atexit
import contextlib
import gc
import logging
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def set_defaults() -> None:
    """Set MindSpore's environment variables. It is best called before MindSpore is imported, and imports nothing."""
    if platform.machine().lower() in ("x86_64", "amd64"):
        # With AVX-512, MindSpore's convolutions fall to oneDNN's reference kernel, which is 20 times slower.
        os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")
    # Otherwise importing MindSpore selects pure-Python protobuf for the whole process.
    os.environ.setdefault("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "upb")
    if "GLOG_v" not in os.environ:
        # Even the level for errors prints some for correct graphs. A real failure also raises an exception.
        os.environ["GLOG_v"] = "4"  # noqa: SIM112
        if "mindspore.log" in sys.modules:
            _quieten(sys.modules["mindspore.log"])
    if "MS_OM_PATH" not in os.environ:
        # MindSpore makes this folder when it has a dump to write. By default that is rank_0/, where the user stands.
        scratch = Path(tempfile.gettempdir(), f"msrl-{os.urandom(8).hex()}")
        os.environ["MS_OM_PATH"] = str(scratch)
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)


def _quieten(log: Any) -> None:
    """Raise the levels of MindSpore's two loggers, which have already read the environment."""
    import ctypes

    log._get_logger().setLevel(logging.CRITICAL)
    for library in Path(log.__file__).parent.glob("lib/libglog*"):
        with contextlib.suppress(OSError, ValueError):  # another build of MindSpore may name it otherwise
            ctypes.c_int.in_dll(ctypes.CDLL(str(library)), "_ZN3fLI17FLAGS_minloglevelE").value = 3  # fatal only


def usable_cpus() -> int:
    """Return how many CPUs this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Importing and binding make many objects, and each full collection that they set off walks all of MindSpore's."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextlib.contextmanager
def old_objects_spared() -> Iterator[None]:
    """In the block, collect only objects made in it. Walking all of MindSpore's takes a tenth of a second."""
    ours = not gc.get_freeze_count()  # else the program, or an outer block, has frozen its own
    if ours:
        gc.freeze()
    try:
        yield
    finally:
        if ours:
            gc.unfreeze()
