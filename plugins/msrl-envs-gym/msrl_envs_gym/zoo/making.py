"""Builds a PettingZoo parallel environment."""

import copy
import functools
import importlib
from typing import Any

from msrl_core import InputError
from msrl_core.errors import suggest
from msrl_envs_gym.making import is_about_arguments
from msrl_envs_gym.names import load
from msrl_envs_gym.zoo.settings import PettingZooConfig

PREFIX = "pettingzoo:"


def make(name: Any, settings: PettingZooConfig) -> Any:
    """Return a new environment, from an ID, a module, a class or a factory."""
    try:
        pettingzoo = importlib.import_module("pettingzoo")
    except ImportError:
        raise InputError('PettingZoo is not installed. Run `pip install pettingzoo "numpy<2"`.') from None
    source = _find(pettingzoo, name.removeprefix(PREFIX)) if isinstance(name, str) else name
    create = getattr(source, "parallel_env", source)
    fix = "Name a module with `parallel_env`, or a function that builds a ParallelEnv. Turn-based games do not fit."
    if not callable(create):
        raise InputError(f"{name} has no parallel form. {fix}")
    kwargs = copy.deepcopy(dict(settings.kwargs)) | ({"render_mode": "rgb_array"} if settings.render else {})
    try:
        env = create(**kwargs)
    except Exception as error:
        if isinstance(error, ImportError) or isinstance(error.__cause__, ImportError):  # The registry wraps it.
            raise InputError(f"{name} needs a package that is not installed: {error}") from error
        if isinstance(error, TypeError) and is_about_arguments(error, create, (), kwargs):
            raise InputError(f"Cannot build {name}: {error}. Correct its arguments in env.kwargs.") from error
        raise
    if not isinstance(env, pettingzoo.ParallelEnv):
        raise InputError(f"{name} gave a {type(env).__name__}. {fix}")
    if not getattr(env, "possible_agents", None):
        raise InputError(f"{name} has no `possible_agents`. List there every agent that can appear.")
    return env


def _find(pettingzoo: Any, name: str) -> Any:
    registered = getattr(pettingzoo, "parallel_registry", {})  # Older versions have only modules.
    if name in registered:
        return functools.partial(pettingzoo.make, "parallel", name)
    if "/" in name:
        raise InputError(f"PettingZoo has no parallel environment {name!r}. {suggest(name, registered)}")
    return load(name, "PettingZoo environment")
