"""Finds and builds the PettingZoo environment that a name stands for."""

import copy
import functools
import importlib
import importlib.util
import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

from msrl_core import InputError
from msrl_core.errors import suggest
from msrl_envs_gym.making import is_about_arguments
from msrl_envs_gym.names import load
from msrl_envs_gym.settings import PettingZooConfig

PREFIX = "pettingzoo:"
_FIX = "Name a module with `parallel_env` or `env`, or a class or function that builds a ParallelEnv or an AECEnv."
_PROBED: dict[Any, bool] = {}


def make(name: Any, settings: PettingZooConfig, turn_based: bool = False) -> Any:
    """Return a new environment, from an ID, a module, a class or a factory."""
    pettingzoo, create = _pettingzoo(), _factory(name)
    kwargs = dict(settings.kwargs) | ({"render_mode": "rgb_array"} if settings.render else {})
    env = _build(name, create, kwargs)
    if isinstance(env, pettingzoo.AECEnv) and not turn_based:
        raise InputError(
            f"{name} is turn-based, so it has no parallel form. To train on it, install msrl-selfplay and give "
            "its name to `msrl train` or `msrl_core.train`."
        )
    if not isinstance(env, pettingzoo.AECEnv if turn_based else pettingzoo.ParallelEnv):
        raise InputError(f"{name} gave a {type(env).__name__}. {_FIX}")
    if not getattr(env, "possible_agents", None):
        raise InputError(f"{name} has no `possible_agents`. List there every agent that can appear.")
    return env


def checked_reset(env: Any, seed: int | None, attributes: Sequence[str]) -> Any:
    """Reset an environment, and raise an error if it does not follow PettingZoo's API."""
    try:
        outcome = env.reset(seed=seed)
    except TypeError as error:
        if "reset() " not in str(error):
            raise
        raise InputError(
            f"{error}. Declare it in {type(env.unwrapped).__name__} as `reset(self, seed=None, options=None)`."
        ) from error
    if missing := [each for each in attributes if not hasattr(env, each)]:
        raise InputError(f"The environment has no `{missing[0]}` after `reset`. Set it there, as PettingZoo requires.")
    return outcome


def is_turn_based(name: Any, kwargs: Mapping[str, Any]) -> bool:
    """Return whether `name` gives an `AECEnv`. A function whose name does not tell is called once, to see."""
    pettingzoo, create = _pettingzoo(), _factory(name)
    if isinstance(create, functools.partial) and create.func is getattr(pettingzoo, "make", None):
        return create.args[0] == "aec"
    if inspect.isclass(create):
        return issubclass(create, pettingzoo.AECEnv)
    if "parallel" in str(name) or "parallel" in getattr(create, "__name__", "") or create is _parallel_env_of(name):
        return False
    if create not in _PROBED:
        env = _build(name, create, kwargs)
        _PROBED[create] = isinstance(env, pettingzoo.AECEnv)
        getattr(env, "close", lambda: None)()
    return _PROBED[create]


def _pettingzoo() -> Any:
    try:
        return importlib.import_module("pettingzoo")
    except ImportError:
        raise InputError('PettingZoo is not installed. Run `pip install pettingzoo "numpy<2"`.') from None


def _factory(name: Any) -> Any:
    """Of a task that has both forms, the parallel one is taken."""
    source = _find(name)
    create = getattr(source, "parallel_env", None) or (source if callable(source) else getattr(source, "env", None))
    if not callable(create):
        raise InputError(f"{name} has no parallel form, and no turn-based one. {_FIX}")
    return create


def _parallel_env_of(name: Any) -> Any:
    return getattr(_find(name), "parallel_env", None)


def _build(name: Any, create: Any, given: Mapping[str, Any]) -> Any:
    kwargs = copy.deepcopy(dict(given))
    try:
        return create(**kwargs)
    except Exception as error:
        if isinstance(error, ImportError) or isinstance(error.__cause__, ImportError):  # The registry wraps it.
            raise InputError(f"{name} needs a package that is not installed: {error}") from error
        if isinstance(error, TypeError) and is_about_arguments(error, create, (), kwargs):
            raise InputError(f"Cannot build {name}: {error}. Correct its arguments in env.kwargs.") from error
        raise


def _find(name: Any) -> Any:
    """An ID may lack its family and its version, unless a module has that name."""
    if not isinstance(name, str):
        return name
    name, pettingzoo = name.removeprefix(PREFIX), _pettingzoo()
    kinds = {key: kind for kind in ("aec", "parallel") for key in getattr(pettingzoo, f"{kind}_registry", ())}
    spelt = re.sub(r"_(v\d+)$", r"-\1", name)
    found = [key for key in kinds if spelt in (key, short := key.rpartition("/")[2], short.rpartition("-v")[0])]
    if found and not (name.isidentifier() and importlib.util.find_spec(name)):
        return functools.partial(pettingzoo.make, kinds[found[-1]], found[-1])
    if "/" in name:
        raise InputError(f"PettingZoo has no environment {name!r}. {suggest(name, kinds)}")
    return load(name, "PettingZoo environment")


def render_frame(env: Any) -> Any:
    """Return the picture of an environment that was made to render."""
    if getattr(env, "render_mode", None) != "rgb_array":
        raise InputError("The environment is not in the render mode rgb_array. Build it with render = true.")
    return env.render()
