"""Hyperparameter search for msrl configs."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_tune.results import Result
    from msrl_tune.tuning import resume, tune

__all__ = ["Result", "resume", "tune"]
__getattr__ = lazy_exports(__name__, Result="results", resume="tuning", tune="tuning")

MSRL_NAMES_STATE = True
