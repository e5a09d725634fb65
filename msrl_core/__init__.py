"""msrl: plugin-based reinforcement learning on MindSpore. Importing it imports neither MindSpore nor Numba."""

import os
from typing import TYPE_CHECKING

from msrl_core.algorithm import Algorithm
from msrl_core.api import check, evaluate, load, resume, resume_seeds, train, train_seeds
from msrl_core.config.schedule import Linear, Schedule, value_at
from msrl_core.config.settings import SettingError, setting
from msrl_core.discovery import hookimpl
from msrl_core.errors import InputError, MsrlError, TrainingError
from msrl_core.imports import lazy_exports
from msrl_core.registry import Registry

if TYPE_CHECKING:
    from msrl_core.run import Run

__all__ = [
    "Algorithm",
    "InputError",
    "Linear",
    "MsrlError",
    "Registry",
    "Run",
    "Schedule",
    "SettingError",
    "TrainingError",
    "check",
    "evaluate",
    "hookimpl",
    "lazy_exports",
    "load",
    "resume",
    "resume_seeds",
    "setting",
    "train",
    "train_seeds",
    "value_at",
]
__getattr__ = lazy_exports(__name__, Run="run")
MSRL_CACHE_GRAPHS = MSRL_NAMES_STATE = True  # see docs/plugins.md

# MindSpore's import would select pure-Python protobuf for the whole process, and it may come before any plugin's.
os.environ.setdefault("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", "upb")
