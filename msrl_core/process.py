"""Defaults for the process that keep MindSpore quiet, tidy and fast. The user's own settings win."""

import atexit
import logging
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path


def set_defaults() -> None:
    """Set MindSpore's environment variables. It is best called before MindSpore is imported, and imports nothing."""
    if platform.machine().lower() in ("x86_64", "amd64"):
        # With AVX-512, MindSpore's convolutions fall to oneDNN's reference kernel, which is 20 times slower.
        os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")
    # Otherwise importing MindSpore selects pure-Python protobuf for the whole process.
    os.environ.setdefault("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "upb")
    if "GLOG_v" not in os.environ:
        os.environ["GLOG_v"] = "3"  # noqa: SIM112 (errors only)
        if mindspore_log := sys.modules.get("mindspore.log"):
            mindspore_log._get_logger().setLevel(logging.ERROR)
    if "MS_OM_PATH" not in os.environ:
        # MindSpore makes this folder when it has a dump to write. By default that is rank_0/, where the user stands.
        scratch = Path(tempfile.gettempdir(), f"msrl-{os.urandom(8).hex()}")
        os.environ["MS_OM_PATH"] = str(scratch)
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
