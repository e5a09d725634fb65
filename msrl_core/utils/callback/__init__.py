"""Callbacks: hooks into the training loop."""

from msrl_core.utils.callback.base import Callback, CallbackManager, CallbackParam
from msrl_core.utils.callback.standard import CheckpointCallback, EvaluateCallback, LossCallback, TimeCallback

__all__ = [
    "Callback",
    "CallbackManager",
    "CallbackParam",
    "CheckpointCallback",
    "EvaluateCallback",
    "LossCallback",
    "TimeCallback",
]
