"""Builds a Gymnasium environment with its wrappers."""

import copy
import ctypes.util
import dataclasses
import functools
import importlib
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import gymnasium
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from msrl_core import InputError
from msrl_core.environment.build import AlreadyBatchedError
from msrl_core.notices import log
from msrl_core.registry import import_path
from msrl_envs_gym.layers import CopyObservation, Env, layers
from msrl_envs_gym.names import find, load
from msrl_envs_gym.settings import GymConfig

SHARED = (
    "Every copy, and evaluation, needs an environment of its own. "
    "Give the class, or a function that builds a new one on each call, such as `lambda: MyEnv(size=5)`."
)
NEW_API = (
    "Unlike the old Gym, Gymnasium has `reset(self, *, seed=None, options=None)` return (observation, info), "
    "and `step` return (observation, reward, terminated, truncated, info)."
)
_ATARI_FRAME_SKIP = 4
_NO_PICTURE = (gymnasium.Env.render, gymnasium.Wrapper.render)


def make(name: Any, settings: GymConfig) -> Env:
    """Return a new environment: the task with its time limit, then the user's wrappers."""
    source = find(name)
    try:
        env = _drawing_task(source, settings) if settings.render else _task(source, settings)
        for wrapper in settings.wrappers:
            target, arguments = wrapper_of(wrapper)
            if target is wrappers.AtariPreprocessing and any(isinstance(layer, target) for layer in layers(env)):
                raise InputError(
                    "env.wrappers lists AtariPreprocessing, but the game is preprocessed already. Remove it, or set "
                    "env.atari_preprocessing=false and env.kwargs.frameskip=1 to preprocess it your own way."
                )
            env = build(target, (env,), arguments, "env.wrappers")
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise InputError(f"The environment {name!r} needs a package that is not installed: {error}") from error
    for layer in layers(env):
        if isinstance(layer, wrappers.FrameStackObservation | wrappers.DelayObservation):
            layer.env = CopyObservation(layer.env)
    return env


def is_about_arguments(error: TypeError, create: Any, arguments: tuple[Env, ...], kwargs: Mapping[str, Any]) -> bool:
    """Return whether calling `create` failed for what it was given, rather than for a fault in its own code."""
    try:
        inspect.signature(create).bind(*arguments, **kwargs)
    except TypeError:
        return True
    return any(f"argument {key!r}" in str(error) for key in kwargs)


def wrapper_of(given: Any) -> tuple[Any, dict[str, Any]]:
    """Return the class and the arguments of an entry in the setting `wrappers`."""
    arguments = dict(given) if isinstance(given, Mapping) else {"type": given}
    target = arguments.pop("type")
    return load(target, "wrapper") if isinstance(target, str) else target, arguments


def takes_copies(source: Any) -> bool:
    """Return whether a class or a factory has the parameter `num_envs`, as those of vector environments do."""
    try:
        return "num_envs" in inspect.signature(source).parameters
    except (TypeError, ValueError):  # It is not callable, or is written in C.
        return False


def prepare_imports(source: Any) -> None:
    """Import a registered task's module, and keep the libraries that it brings quiet."""
    if isinstance(source, EnvSpec) and isinstance(source.entry_point, str):
        importlib.import_module(source.entry_point.partition(":")[0])
    if ale := sys.modules.get("ale_py"):
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    _route_mujoco_warnings()  # after the task's imports, and before it loads a model


def _as_vector() -> AlreadyBatchedError:
    return AlreadyBatchedError(pkgutil.resolve_name("msrl_envs_gym:GymVectorEnvironment"))


def _task(source: Any, settings: GymConfig) -> Env:
    if isinstance(source, gymnasium.Env | VectorEnv):
        raise InputError(f"The environment is given as an instance. {SHARED}")
    is_single = isinstance(source, type) and issubclass(source, gymnasium.Env) and not issubclass(source, VectorEnv)
    if takes_copies(source) and not is_single and "num_envs" not in settings.kwargs:
        raise _as_vector()
    prepare_imports(source)
    if isinstance(source, EnvSpec):
        return _from_spec(source, settings)
    env = build(source, (), settings.kwargs, "env.kwargs")
    if settings.max_episode_steps is None:
        return env
    for layer in layers(env):
        if isinstance(layer, wrappers.TimeLimit):  # The setting replaces the limit that a factory's `make` gave.
            layer._max_episode_steps = sys.maxsize
    return wrappers.TimeLimit(env, settings.max_episode_steps)


def _drawing_task(source: Any, settings: GymConfig) -> Env:
    """Return the task in the render mode `rgb_array`, which only an instance can say that it has."""
    kwargs = {key: value for key, value in settings.kwargs.items() if key != "render_mode"}
    env = _task(source, attrs.evolve(settings, kwargs=kwargs))
    modes = env.metadata.get("render_modes")
    if "rgb_array" not in modes if modes else all(type(layer).render in _NO_PICTURE for layer in layers(env)):
        env.close()
        raise InputError(
            f"{type(env.unwrapped).__name__} does not render to RGB frames. Add 'rgb_array' to its "
            "metadata['render_modes'], and have `render` return uint8 of shape (height, width, 3)."
        )
    if hasattr(env.unwrapped, "mujoco_renderer"):
        _choose_mujoco_renderer()
    try:
        drawing = _task(source, attrs.evolve(settings, kwargs=kwargs | {"render_mode": "rgb_array"}))
    except InputError:  # It takes no such argument, like a factory without parameters.
        env.unwrapped.render_mode = "rgb_array"
        return env
    env.close()
    return drawing


def _from_spec(spec: EnvSpec, settings: GymConfig) -> Env:
    # Passing the spec, not the ID, skips the warning about old versions. msrl makes its own checks.
    bare = dataclasses.replace(spec, order_enforce=False, disable_env_checker=True)
    is_atari = str(spec.entry_point).startswith("ale_py")
    if not (is_atari and settings.atari_preprocessing):
        limit = {"max_episode_steps": settings.max_episode_steps} if settings.max_episode_steps else {}
        return build(functools.partial(gymnasium.make, bare), (), settings.kwargs | limit, "env.kwargs", spec.id)
    create = functools.partial(gymnasium.make, dataclasses.replace(bare, max_episode_steps=None))
    kwargs = {"frameskip": 1, **settings.kwargs}
    if kwargs["frameskip"] != 1 or (spec.kwargs | kwargs).get("obs_type") == "ram":
        raise InputError(
            "Atari preprocessing skips frames itself and reads the screen. "
            "To choose `frameskip` or observe the RAM, set env.atari_preprocessing to false."
        )
    game = build(create, (), kwargs, "env.kwargs", spec.id)
    try:
        screens: Env = wrappers.AtariPreprocessing(game, frame_skip=_ATARI_FRAME_SKIP)
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(
            'Atari preprocessing needs OpenCV. Run `pip install opencv-python-headless "numpy<2"`.'
        ) from error
    stack: Env = wrappers.FrameStackObservation(screens, 4)
    steps = settings.max_episode_steps or spec.max_episode_steps
    return stack if steps is None else wrappers.TimeLimit(stack, steps)


def build(
    create: Callable[..., Any],
    arguments: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    table: str,
    label: str = "",
    kind: type = gymnasium.Env,
) -> Any:
    """Call `create`, telling arguments that do not fit from a fault in the user's code, which keeps its traceback."""
    if not callable(create):
        raise InputError(f"The environment {create!r} is not a name, a class or a function. Give one of those.")
    label = label or import_path(create)
    try:
        env = create(*arguments, **copy.deepcopy(dict(kwargs)))
    except TypeError as error:
        if not is_about_arguments(error, create, arguments, kwargs):
            raise
        raise InputError(f"Cannot build {label}: {error}. Correct its arguments in {table}.") from error
    if isinstance(env, VectorEnv) and kind is not VectorEnv:
        env.close()
        raise _as_vector()
    if not isinstance(env, kind) and hasattr(env, "possible_agents"):
        raise InputError(f"{label} is a PettingZoo environment. Name it as pettingzoo:module:Class.")
    if not isinstance(env, kind):
        wanted = "gymnasium.vector.VectorEnv." if kind is VectorEnv else f"gymnasium.Env. {NEW_API}"
        raise InputError(f"{label} gave a {import_path(type(env))}. It must give an instance of {wanted}")
    return env


def _route_mujoco_warnings() -> None:
    """Unless the user has set a handler, MuJoCo appends its warnings to MUJOCO_LOG.TXT in the working directory."""
    mujoco = sys.modules.get("mujoco")
    if mujoco and mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(functools.partial(log.warning, "MuJoCo: %s"))


def _choose_mujoco_renderer() -> None:
    """Gymnasium tries GLFW first, which fails too late to fall back from if there is no display. MUJOCO_GL wins."""
    if sys.platform != "linux" or any(map(os.environ.get, ("MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY"))):
        return
    library = next(filter(ctypes.util.find_library, ("EGL", "OSMesa")), None)
    if library is None:
        raise InputError("MuJoCo needs a display, EGL or OSMesa to render. On Debian, run `apt install libosmesa6`.")
    os.environ["MUJOCO_GL"] = library.lower()
