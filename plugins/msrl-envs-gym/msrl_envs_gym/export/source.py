"""One copy of an msrl environment, in the terms that Gymnasium and PettingZoo share."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.discovery import installed_registry
from msrl_core.environment import BaseSpace, DictSpace, Environment, Space, TupleSpace
from msrl_core.environment.build import batched, build_environment
from msrl_envs_common.packing import unpacked
from msrl_runs.config.environment import EnvironmentChoice

RENDER_MODES = ["rgb_array"]
_DEFAULT_FPS = 30


class Observed(NamedTuple):
    """What is seen at one moment. The arrays are the caller's to keep."""

    state: Any
    mask: Array | None
    global_state: Array | None


class Source:
    """Hides that a batch resets by itself: after an episode's last step, `view` and `render` still show its end.

    Args:
        env: A name or an `env` table as in a config, or an `Environment` with one copy.
        render_mode: None or "rgb_array".
        replace_illegal: Take the first legal action in place of one that the mask forbids, instead of raising.
    """

    view: Observed

    def __init__(self, env: Any, render_mode: str | None, replace_illegal: bool) -> None:
        if render_mode not in (None, *RENDER_MODES):
            raise InputError(f"render_mode is {render_mode!r}. Use 'rgb_array' or None.")
        if not isinstance(env, Environment):
            choice = EnvironmentChoice.resolve(env if isinstance(env, Mapping) else {"type": env}, installed_registry())
            section = choice.section(0, choice.number)
            section["params"] |= {"seed": None, **(section["type"].render_settings if render_mode else {})}
            env = build_environment(section)
        self.env = batched(env)
        if self.env.number != 1:
            self.env.close()
            raise InputError(f"The environment has {self.env.number} copies, but one is exported. Leave `number` out.")
        self._renders, self._replace_illegal = render_mode is not None, replace_illegal
        self._running = self._ended = False

    @property
    def metadata(self) -> dict[str, Any]:
        return {"render_modes": RENDER_MODES, "render_fps": self.env.config.get("render_fps") or _DEFAULT_FPS}

    def reset(self, seed: int | None) -> None:
        if seed is not None:
            self.env.seed(seed)
        if seed is not None or not self._ended:  # else the batch has begun the next episode already
            self.env.restart()
        result = self.env.result
        self._running, self._ended = True, False
        self._observe(result.state, result.mask, result.global_state)

    def step(self, action: Any) -> tuple[Array, bool, bool, dict[str, Any]]:
        """Return `reward, terminated, truncated, info`."""
        self.require_episode()
        result = self.env.step(self._legal(self.env.action_space.pack(action))[None])
        self._ended = bool(result.done[0])
        self._running = not self._ended
        if self._ended:
            self._observe(result.final_state, result.final_mask, result.final_global_state)
        else:
            self._observe(result.state, result.mask, result.global_state)
        return result.reward[0], bool(result.terminated[0]), bool(result.truncated[0]), copy.deepcopy(result.info[0])

    def require_episode(self) -> None:
        """Raise unless an episode is under way."""
        if not self._running:
            raise InputError("No episode is under way. Call `reset` first.")

    def render(self) -> Array | None:
        if not self._renders:
            return None
        final = self.env.render_final() if self._ended else None
        return self.env.render() if final is None else final

    def _observe(self, state: Any, mask: Array | None, global_state: Array | None) -> None:
        space = self.env.observation_space
        self.view = Observed(
            space.assemble(leaf[0, ...].copy() for leaf in space.leaves(state)),
            None if mask is None else mask[0].astype(np.int8),
            None if global_state is None else global_state[0].copy(),
        )

    def _legal(self, action: Array) -> Array:
        space = self.env.action_space
        if self.view.mask is None or not space.contains(action):
            return action  # The batch refuses what lies outside the space.
        values, low = action.reshape(*space.batch_shape, -1).copy(), space.low.ravel()
        for feature, mask in enumerate(space.by_feature(self.view.mask)):
            legal = np.take_along_axis(mask, (values[..., feature, None] - low[feature]).astype(int), -1)[..., 0]
            if not (legal.all() or self._replace_illegal):
                raise InputError(
                    f"The action {action.tolist()} is not legal now. Follow the action mask, or export the environment "
                    "with replace_illegal=True."
                )
            values[..., feature] = np.where(legal, values[..., feature], mask.argmax(-1) + low[feature])
        return values.reshape(space.shape)


def gymnasium_space(space: BaseSpace) -> spaces.Space[Any]:
    """Return the space of one agent's value: without `batch_shape`."""
    space = unpacked(space)
    if isinstance(space, DictSpace):
        return spaces.Dict([(key, gymnasium_space(part)) for key, part in space.parts.items()])  # a dict is sorted
    if isinstance(space, TupleSpace):
        return spaces.Tuple([gymnasium_space(part) for part in space.parts.values()])
    assert isinstance(space, Space)
    dtype: Any = space.np_dtype.type
    if not space.is_discrete or dtype is np.bool_:
        low, high = space.low.astype(dtype), (space.high - space.is_discrete).astype(dtype)
        return spaces.Box(low, high, space.feature_shape, dtype)
    if space.feature_shape:
        return spaces.MultiDiscrete(space.high - space.low, dtype, start=space.low)
    return spaces.Discrete(space.num_values, start=int(space.low))


def gymnasium_value(space: BaseSpace, value: Any, row: tuple[int, ...] = ()) -> Any:
    """Return `value`, or one agent's row of it, in the types of `gymnasium_space`."""

    def convert(part: Space, leaf: Array) -> Any:
        is_category = part.is_discrete and part.np_dtype != np.bool_ and not part.feature_shape
        return np.int64(leaf[row]) if is_category else np.asarray(leaf[row])

    return space.assemble(map(convert, space.leaf_spaces, space.leaves(value)))
