"""Reads facts off the wrappers around a Gymnasium environment."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import gymnasium
from gymnasium import wrappers

Env = gymnasium.Env[Any, Any]

_TRANSPARENT = (
    gymnasium.Wrapper,
    gymnasium.ActionWrapper,
    gymnasium.RewardWrapper,
    wrappers.NormalizeReward,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)
_OBSERVATION_KEEPERS = {getattr(wrapper, method) for wrapper in _TRANSPARENT for method in ("step", "reset")}


class CopyObservation(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Goes beneath a wrapper that keeps the very arrays that it is given, which the environment may reuse."""

    def observation(self, observation: Any) -> Any:
        return copy.deepcopy(observation)


def layers(env: Env) -> Iterator[Any]:
    """Yield the wrappers from the outermost in, and last the task itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)


def map_method(chain: Iterable[Any], name: str, columns: Sequence[Sequence[Any]]) -> list[Any] | None:
    """As `Environment.map_method`, with the first layer in `chain` that has the method."""
    method = next((getattr(layer, name) for layer in chain if hasattr(layer, name)), None)
    return None if method is None else list(map(method, *columns))


def episode_limit(env: Env) -> int | None:
    """Return a number of steps that no episode exceeds, or None if none is known."""
    chain = list(layers(env))
    limits = [layer._max_episode_steps for layer in chain if isinstance(layer, wrappers.TimeLimit)]
    if hasattr(chain[-1], "ale") and (frames := chain[-1].ale.getInt("max_num_frames_per_episode")):
        skips = [layer.frame_skip for layer in chain if isinstance(layer, wrappers.AtariPreprocessing)]
        limits.append(-(-frames // max(skips, default=1)))
    return min(limits, default=None)


def is_frame_stack(env: Env) -> bool:
    """Return whether observations are a `FrameStackObservation`'s, through wrappers known to leave them alone."""
    methods = ({type(layer).step, type(layer).reset} for layer in layers(env))
    stack = wrappers.FrameStackObservation
    return next((pair for pair in methods if not pair <= _OBSERVATION_KEEPERS), None) == {stack.step, stack.reset}
