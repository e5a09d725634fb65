"""A Gymnasium environment behind msrl's contract."""

import functools
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import DictSpace, Environment, Space, Step, copy_seed, packed, read_settings
from msrl_core.environment.randomness import GlobalRandom
from msrl_core.environment.rows import Writer
from msrl_core.notices import log
from msrl_core.seeding import GeneratorSeed
from msrl_core.state import State, pack, restore, save, unpack
from msrl_envs_common.attributes import set_attribute
from msrl_envs_gym import faults, layers, making, masks, normalization, reach, saving, spaces
from msrl_envs_gym.faults import PrecisionCheck
from msrl_envs_gym.seeding import seed_generators
from msrl_envs_gym.settings import NO_LIVES, GymConfig

_NUMBERS = (int, np.number)
_OWNERS: "weakref.WeakValueDictionary[int, GymEnvironment]" = weakref.WeakValueDictionary()


class GymEnvironment(Environment):
    """Adapts a single Gymnasium environment to msrl's `Environment` interface.

    Args:
        params: `name` (an ID, `module:ID` or `module:Class`, with or without `gym:`; or a class or factory),
            optionally `seed`, and any settings of `GymConfig`.
        env_id: Which copy this is. Its first reset is seeded with `seed + 1000 * env_id`, later ones not at all.

    Attributes:
        env: The Gymnasium environment, with all its wrappers.
    """

    Config = GymConfig
    render_settings: ClassVar = {"render": True}

    def __init__(self, params: Mapping[str, Any], env_id: int = 0) -> None:
        if "name" not in params:
            raise InputError("A Gymnasium environment needs a `name`, as in GymEnvironment({'name': 'CartPole-v1'}).")
        settings = read_settings(GymConfig, params)
        self.env = env = making.make(params["name"], settings)
        if id(env.unwrapped) in _OWNERS:
            raise InputError(
                f"The factory gave a {type(env.unwrapped).__name__} that is already in use. {making.SHARED}"
            )
        self._env_id, self._closed = env_id, False
        self._outcome: Any = None
        self._lives = np.zeros(()) if settings.episodic_life else None
        self._check_next_reset = not env_id
        self._seed = copy_seed(params.get("seed"), env_id)
        self._generator_seed: int | None = None
        stacked = layers.is_frame_stack(env)
        self.observation_space = spaces.observation_space(getattr(env, "observation_space", None), stacked)
        self.action_space = spaces.action_space(getattr(env, "action_space", None))
        normalized = normalization.normalized(env)
        if settings.normalize_in_agent and normalized:
            normalization.bypass(env)
            if "observations" in normalized:
                self.observation_space = spaces.without_bounds(self.observation_space)
        self._to_delegate = normalized if settings.normalize_in_agent is None else []
        self.uses_global_random = reach.may_use_global_random(env)
        self._precision = None if env_id else PrecisionCheck()
        actions = packed(self.action_space)
        self._masks = self._find_masks(actions) if actions.categories else None
        self._maskless = bool(actions.categories) and self._masks is None
        self._mask = None if self.mask_space is None else self.mask_space.zeros()
        self._to_state = spaces.observation_converter(self.observation_space)
        self._to_action = spaces.action_converter(env.action_space)
        self.restorable = saving.is_restorable(env)
        _OWNERS[id(env.unwrapped)] = self

    @property
    def config(self) -> Mapping[str, Any]:
        """`episode_limit`, `render_fps`, and `mask_source`: where the action masks come from. Each may be None.

        `normalizes` lists what wrappers normalise, until the setting `normalize_in_agent` says who is to.
        """
        return {
            "episode_limit": layers.episode_limit(self.env),
            "render_fps": self.env.metadata.get("render_fps"),
            "mask_source": self._masks and self._masks.name,
            "episodic_life": self._lives is not None,
        } | ({"normalizes": self._to_delegate} if self._to_delegate else {})

    def reset(self) -> Any:
        if self._generator_seed is not None:
            seed_generators(layers.layers(self.env), self._generator_seed)
        observation, info = self._reset()
        self._seed = self._generator_seed = None
        if self._lives is not None:
            self._lives[...] = 0
        state = self._observe(observation, info, False)
        if self._check_next_reset:
            self._check_next_reset = False
            for fault in faults.observation_faults(self.env.observation_space, observation):
                log.warning("%s", fault)
        return state

    def step(self, action: Any) -> Step:
        try:
            self._outcome = outcome = self.env.step(self._to_action(action))
        except ValueError as error:
            if "(expected 5, got 4)" not in str(error):
                raise
            raise InputError(f"The environment's `step` gave a wrapper 4 values. {making.NEW_API}") from error
        return self._as_step(outcome)

    def bind_step(self, write_state: Writer, write_reward: Writer, write_info: Writer) -> Callable[[Any], Any]:
        """Write ordinary steps straight into the batch, whose writers convert and check as `step` does."""
        step: Any = self.step
        # With its own state of the global generators, `step` is a partial of the call that swaps that state in.
        swaps = isinstance(step, functools.partial) and isinstance(getattr(step.func, "__self__", None), GlobalRandom)
        call, own = (step.func, step.args[0]) if swaps else (None, step)
        is_replaced = getattr(own, "__func__", None) is not GymEnvironment.step
        if is_replaced or self._lives is not None or not spaces.holds_plain_numbers(self.observation_space):
            return self.step
        to_action, source, maskless = self._to_action, self._masks, self._maskless

        def step_and_write(action: Any) -> Any:
            if self._precision or self._outcome is None:  # the first steps are checked more closely
                return self.step(action)
            self._outcome = outcome = self.env.step(to_action(action))
            try:
                observation, reward, terminated, truncated, info = outcome
                if not (terminated or truncated or (maskless and info and masks.KEY in info)):
                    if source is not None:
                        self._mask = source.read(observation, info, False)
                    write_state(observation)
                    write_reward(reward)
                    write_info(info)
                    return ...
            except (InputError, LookupError, TypeError, ValueError):
                pass  # `_as_step` meets the same fault, and explains it
            return self._as_step(outcome)

        return functools.partial(call, step_and_write) if call else step_and_write

    def action_mask(self) -> Array:
        if self._mask is None:
            raise InputError("This environment has no action mask. Check `mask_space` first.")
        return self._mask

    def seed(self, seed: int) -> None:
        own = copy_seed(seed, self._env_id)
        self._seed, self._generator_seed = (self._seed, own) if isinstance(seed, GeneratorSeed) else (own, None)

    def set_attr(self, name: str, value: Any) -> None:
        set_attribute(list(layers.layers(self.env)), name, value)

    def render(self) -> Array:
        try:
            return self.env.render()  # type: ignore[return-value]
        except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
            raise InputError(f"Rendering needs a package that is not installed: {error}") from error

    def faults(self) -> Iterable[str]:
        if self._outcome is not None:
            observation, _, terminated, truncated, _ = self._outcome
            yield from faults.observation_faults(self.env.observation_space, observation)
            yield from faults.step_faults(terminated, truncated)

    def map_method(self, name: str, *columns: Sequence[Any]) -> list[Any] | None:
        return layers.map_method(layers.layers(self.env), name, columns)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            _OWNERS.pop(id(self.env.unwrapped), None)  # a copy that was sent to a worker has no entry there
            self.env.close()

    def save_state(self) -> State:
        if not self.restorable:
            return {}
        seeds = {"seed": pack(self._seed)}
        if self._generator_seed is not None:
            seeds["generator_seed"] = pack(self._generator_seed)
        return saving.save_layers(self.env) | save({"mask": self._mask, "lives": self._lives}) | seeds

    def restore_state(self, state: State) -> None:
        if self.restorable:
            self.reset()  # Wrappers, and most tasks, cannot step before a reset.
            saving.restore_layers(self.env, state)
            restore({"mask": self._mask, "lives": self._lives}, state)
            self._seed = unpack(state["seed"])
            self._generator_seed = unpack(state["generator_seed"]) if "generator_seed" in state else None

    def _as_step(self, outcome: Any) -> Step:
        try:
            observation, reward, terminated, truncated, info = outcome
        except (TypeError, ValueError):
            raise InputError(
                f"The environment's `step` returned {outcome!r:.200}. "
                "Return (observation, reward, terminated, truncated, info), not the four values of the old Gym."
            ) from None
        if self._precision:
            self._precision = self._precision.add(observation, reward)
        if self._maskless and type(info) is dict and masks.KEY in info:
            raise InputError(
                f'The environment gives info["{masks.KEY}"] from `step` but not from `reset`, so the first action of '
                "an episode has no mask. Give it from both."
            )
        if type(reward) is not float and isinstance(reward, _NUMBERS):
            reward = float(reward)  # which a Tensor takes as float32
        if terminated:
            return Step(self._observe(observation, info, True), reward, True, False, info, True)
        truncated = bool(truncated)
        lost = self._lives is not None and self._lost_a_life(info, self._lives)
        return Step(self._observe(observation, info, truncated), reward, truncated, truncated, info, lost)

    def _lost_a_life(self, info: Any, lives: Array) -> bool:
        if "lives" not in (info or ()):
            raise InputError(NO_LIVES)
        lost, lives[...] = bool(info["lives"] < lives), info["lives"]
        return lost

    def _find_masks(self, actions: Space) -> masks.MaskSource | None:
        source = masks.find_mask(self.env, actions, self._reset)
        if source is not None:
            self.mask_space = Space(sum(actions.sizes), np.bool_)
            whole = self.observation_space
            if source.in_observation and isinstance(whole, DictSpace) and len(whole.parts) > 1:
                self.observation_space = DictSpace({key: whole[key] for key in whole.parts if key != masks.KEY})
        return source

    def _reset(self) -> tuple[Any, Any]:
        try:
            outcome = self.env.reset(seed=self._seed)
        except TypeError as error:
            if not any(f"keyword argument '{name}'" in str(error) for name in ("seed", "options")):
                raise
            raise InputError(f"{error}. {making.NEW_API}") from error
        if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], Mapping)):
            raise InputError(
                f"The environment's `reset` returned {outcome!r:.200}. Return (observation, info). {making.NEW_API}"
            )
        return outcome

    def _observe(self, observation: Any, info: Any, final: bool) -> Any:
        try:
            state = self._to_state(observation)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"The environment's observation {observation!r:.200} cannot be read ({error!r}). "
                f"Make it agree with {self.env.observation_space!s:.300}."
            ) from None
        if self._masks is not None:
            self._mask = self._masks.read(observation, info, final)
        return state
