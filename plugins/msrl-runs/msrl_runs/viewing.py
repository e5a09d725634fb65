"""Support for plugins that draw: it passes them an evaluation's frames, and sets up Matplotlib."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from msrl_cache.store import cache_directory
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.discovery import installed_registry
from msrl_core.environment import BatchedEnvironment
from msrl_core.imports import mindspore_lock
from msrl_core.run import RunPath
from msrl_evaluation.evaluator import FrameCallback

__all__ = ["Viewer", "using_matplotlib"]

DEFAULT_FPS = 30


class Viewer(AbstractContextManager["Viewer"]):
    """A context manager that shows or records an evaluation's frames.

    Entering it raises an error if it cannot work. Leaving it finishes or discards its output.
    """

    def show(self, frame: Array, fps: float) -> bool:
        """Take the next frame, uint8 `[height, width, 3]`, and return whether more are wanted."""
        raise NotImplementedError


def open_viewers(stack: ExitStack, render: bool, video: RunPath | None, overwrite: bool) -> list[Viewer]:
    """Open the viewers that were asked for, until `stack` closes."""
    wanted: dict[str, tuple[Any, ...]] = {"window": ()} if render else {}
    wanted |= {} if video is None else {"video": (video, overwrite)}
    viewers = []
    for name, arguments in wanted.items():
        entry = installed_registry().get("viewer", name)
        if entry is None:
            raise InputError(f"No installed plugin provides a {name}. `msrl plugins` shows what is installed.")
        viewers.append(stack.enter_context(entry.load()(*arguments)))
    return viewers


def watcher(env: BatchedEnvironment, viewers: list[Viewer]) -> FrameCallback:
    """Return what shows a frame of `env` to `viewers`. An environment that cannot render fails here."""
    env.restart()
    _checked(env.render())
    fps = env.config.get("render_fps") or DEFAULT_FPS

    def watch(frame: Array) -> bool:
        viewers[:] = [viewer for viewer in viewers if viewer.show(_checked(frame), fps)]
        return bool(viewers)

    return watch


@contextmanager
def using_matplotlib() -> Iterator[None]:
    """Import Matplotlib and draw in this block. It is not thread-safe, so threads take turns.

    Its import makes folders in the home directory. For someone who has none, it uses msrl's cache instead.
    """
    config, has_home = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "matplotlib"), False
    with suppress(OSError, RuntimeError):  # There may be no home directory to look in.
        has_home = any(os.access(folder.expanduser(), os.W_OK) for folder in (config, Path("~/.matplotlib")))
    if not has_home:
        os.environ.setdefault("MPLCONFIGDIR", str(cache_directory() / "matplotlib"))
    with mindspore_lock:
        yield


def _checked(frame: Any) -> Array:
    if not (isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.shape[2:] == (3,) and frame.size):
        given = f"{frame.dtype} of shape {frame.shape}" if isinstance(frame, np.ndarray) else f"{frame!r:.80}"
        raise InputError(f"The environment's `render` returned {given}. Return uint8 of shape (height, width, 3).")
    return frame
