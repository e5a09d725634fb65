"""msrl: plugin-based reinforcement learning on MindSpore. Importing it imports neither MindSpore nor Numba."""

from typing import TYPE_CHECKING

from msrl_core.algorithm import Algorithm
from msrl_core.config.schedule import Linear, Schedule, value_at
from msrl_core.config.settings import SettingError, setting
from msrl_core.discovery import hookimpl
from msrl_core.errors import InputError, MsrlError, TrainingError
from msrl_core.lazy import lazy_exports
from msrl_core.process import keep_native_protobuf
from msrl_core.registry import Registry

if TYPE_CHECKING:
    from msrl_core.run.checking import check
    from msrl_core.run.directory import Run
    from msrl_core.run.loading import evaluate, load
    from msrl_core.run.seeds import resume_seeds, train_seeds
    from msrl_core.run.training import resume, train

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
__getattr__ = lazy_exports(
    __name__,
    Run="run.directory",
    check="run.checking",
    evaluate="run.loading",
    load="run.loading",
    resume="run.training",
    resume_seeds="run.seeds",
    train="run.training",
    train_seeds="run.seeds",
)

MSRL_CACHE_GRAPHS = True  # see msrl_core.engine.graph_cache

keep_native_protobuf()
