"""Callbacks: hooks into the training loop."""

from msrl_core.utils.callback.base import Callback, CallbackManager, CallbackParam

__all__ = ["Callback", "CallbackManager", "CallbackParam"]
