"""Keeps MuJoCo tidy, and able to draw without a screen. The user's own settings win."""

import ctypes.util
import os
import sys

from msrl_core import InputError
from msrl_core.notices import log


def route_warnings() -> None:
    """Without a handler, MuJoCo appends its warnings to MUJOCO_LOG.TXT in the working directory."""
    mujoco = sys.modules.get("mujoco")
    if mujoco and mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(_warn)


def choose_renderer() -> None:
    """Gymnasium tries GLFW first, which fails too late to fall back from if there is no display."""
    if sys.platform != "linux" or any(map(os.environ.get, ("MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY"))):
        return
    library = next(filter(ctypes.util.find_library, ("EGL", "OSMesa")), None)
    if library is None:
        raise InputError("MuJoCo needs a display, EGL or OSMesa to render. On Debian, run `apt install libosmesa6`.")
    os.environ["MUJOCO_GL"] = library.lower()


def _warn(message: str) -> None:
    log.warning("MuJoCo: %s", message)
