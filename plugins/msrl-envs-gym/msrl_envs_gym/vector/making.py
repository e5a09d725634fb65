"""Builds a Gymnasium vector environment, and reads facts off it."""

import copy
import functools
import importlib
import warnings
from collections.abc import Iterator
from typing import Any, cast

import gymnasium
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from msrl_core import InputError
from msrl_core.environment.wrapper import has_attribute
from msrl_envs_common.attributes import set_attribute
from msrl_envs_gym.layers import episode_limit as single_episode_limit
from msrl_envs_gym.layers import layers as single_layers
from msrl_envs_gym.making import build, prepare_imports, takes_copies, wrapper_of
from msrl_envs_gym.names import find
from msrl_envs_gym.settings import GymConfig

Vector = VectorEnv[Any, Any, Any]

_ALE_DEFAULTS: dict[str, Any] = {"reward_clipping": False, "autoreset_mode": AutoresetMode.SAME_STEP}
"""Scores are to be the game's own, and no step need be idle."""


def make(name: Any, settings: GymConfig, number: int) -> Vector:
    """Return a new vector environment, of `number` copies unless its factory has decided that."""
    source, kwargs = find(name.removeprefix("gym-vector:") if isinstance(name, str) else name), dict(settings.kwargs)
    if isinstance(source, EnvSpec):
        prepare_imports(source)
        if str(source.entry_point).startswith("ale_py"):
            kwargs = _ALE_DEFAULTS | kwargs
            if settings.max_episode_steps:
                kwargs["max_num_frames_per_episode"] = settings.max_episode_steps * kwargs.get("frameskip", 4)
        elif settings.max_episode_steps:
            kwargs["max_episode_steps"] = settings.max_episode_steps
        kwargs |= {"render_mode": "rgb_array"} if settings.render else {}
        return build(
            functools.partial(gymnasium.make_vec, source, number), (), kwargs, "env.kwargs", source.id, VectorEnv
        )
    if settings.max_episode_steps:
        raise InputError(
            "A vector environment resets its own copies. Set their time limit in it, not as env.max_episode_steps."
        )
    if takes_copies(source):
        kwargs = {"num_envs": number} | kwargs
    return build(source, (), kwargs, "env.kwargs", kind=VectorEnv)


def make_envpool(name: str, settings: GymConfig, number: int, seed: int | None) -> Vector:
    """Return EnvPool's version of a task."""
    try:
        envpool = importlib.import_module("envpool")
    except ImportError as error:
        raise InputError(f'{name} needs EnvPool. Run `pip install envpool "numpy<2"`.') from error
    tasks = {task.lower(): task for task in envpool.list_all_envs()}
    if (task := tasks.get(name.partition(":")[2].lower())) is None:
        raise InputError(f"EnvPool has no task {name.partition(':')[2]!r}. `envpool.list_all_envs()` shows its names.")
    own: dict[str, Any] = {"num_envs": number, "seed": seed, "max_episode_steps": settings.max_episode_steps}
    own["render_mode"] = "rgb_array" if settings.render else None
    kwargs = {key: value for key, value in own.items() if value is not None} | settings.kwargs
    env = build(functools.partial(envpool.make_gymnasium, task), (), kwargs, "env.kwargs", name, VectorEnv)
    with warnings.catch_warnings():  # It builds its spaces on first use, and warns that their bounds are rounded.
        warnings.simplefilter("ignore")
        _ = env.single_observation_space, env.single_action_space
    return env


def wrapped(env: Vector, settings: GymConfig) -> Vector:
    """Return `env` inside the settings' wrappers, unless any would keep statistics that a saved agent lacks."""
    for wrapper in settings.wrappers:
        target, arguments = wrapper_of(wrapper)
        if isinstance(target, type) and issubclass(target, gymnasium.Wrapper):
            raise InputError(
                f"env.wrappers lists {target.__name__}, which wraps one copy. Around a vector environment, "
                "use one from gymnasium.wrappers.vector."
            )
        env = build(target, (env,), arguments, "env.wrappers", kind=VectorEnv)
    normalisers = wrappers.vector.NormalizeObservation | wrappers.vector.NormalizeReward
    outside = any(isinstance(layer, normalisers) and layer.update_running_mean for layer in layers(env))
    if outside or (copies_have(env, "update_running_mean") and any(env.unwrapped.call("update_running_mean"))):  # type: ignore[attr-defined]
        env.close()
        raise InputError(
            "The vector environment normalises by running statistics, which evaluation and the saved agent would "
            "lack. Remove NormalizeObservation and NormalizeReward: by default the agent does their work."
        )
    return env


def layers(env: Vector) -> Iterator[Any]:
    """Yield the wrappers from the outermost in, and last the vector environment itself."""
    yield env
    if isinstance(env, VectorWrapper):
        yield from layers(env.env)


def copies_have(env: Vector, attribute: str) -> bool:
    """Return whether `env` is made of single environments with this attribute, which `call` then reaches."""
    return has_single_copies(env) and env.unwrapped.call("has_wrapper_attr", attribute)[0]  # type: ignore[attr-defined]


def set_attr(env: Vector, name: str, value: Any) -> None:
    """Set an attribute of a wrapper or of the vector environment, or else that of each of its single copies."""
    chain, inner = list(layers(env)), cast(Any, env.unwrapped)
    if not has_single_copies(env) or any(has_attribute(layer, name) for layer in chain[:-1]):
        set_attribute(chain, name, value)
    elif isinstance(inner, SyncVectorEnv):
        for single in inner.envs:
            set_attribute(list(single_layers(single)), name, copy.deepcopy(value))
    elif copies_have(env, name) and not callable(inner.call("get_wrapper_attr", name)[0]):
        inner.set_attr(name, [value] * env.num_envs)
    else:  # Gymnasium's `set_attr` would add it
        raise InputError(f"The copies of the vector environment have no attribute {name!r}. Check its spelling.")


def has_single_copies(env: Vector) -> bool:
    """Return whether `env` is one of Gymnasium's own batches of single environments."""
    return isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)


def is_ale(env: Vector) -> bool:
    """Return whether `env` is ALE's own, with no wrapper, and so gives stacks of frames."""
    return type(env).__module__.startswith("ale_py")


def episode_limit(env: Vector) -> int | None:
    """Return a number of steps that no episode exceeds, or None if none is known."""
    inner: Any = env.unwrapped
    if isinstance(inner, SyncVectorEnv):
        return single_episode_limit(inner.envs[0])
    if copies_have(env, "_max_episode_steps"):
        return max(inner.call("_max_episode_steps"))
    given = getattr(inner.spec, "kwargs", {})
    if is_ale(inner):
        return -(-given.get("max_num_frames_per_episode", 108_000) // given.get("frameskip", 4))
    if any(base.__module__.startswith("envpool") for base in type(inner).__mro__):
        return inner.config["max_episode_steps"] if inner.config["max_episode_steps"] < 2**31 - 1 else None
    return given.get("max_episode_steps") or getattr(inner.spec, "max_episode_steps", None)
