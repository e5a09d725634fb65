"""msrl: plugin-based reinforcement learning on MindSpore."""

from msrl_core.config.settings import SettingError, setting
from msrl_core.discovery import hookimpl
from msrl_core.errors import InputError, MsrlError, TrainingError
from msrl_core.registry import Registry

__all__ = ["InputError", "MsrlError", "Registry", "SettingError", "TrainingError", "hookimpl", "setting"]
