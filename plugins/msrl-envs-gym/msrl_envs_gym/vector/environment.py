"""A Gymnasium vector environment behind msrl's contract."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar

import numpy as np
from gymnasium.vector import AutoresetMode

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import BatchedEnvironment, DictSpace, Space, packed, read_settings
from msrl_core.environment.rows import cast_exactly, conform
from msrl_envs_gym import layers, masks, spaces
from msrl_envs_gym.faults import PrecisionCheck
from msrl_envs_gym.settings import NO_LIVES, GymConfig
from msrl_envs_gym.vector import making
from msrl_envs_gym.vector.infos import Infos
from msrl_envs_gym.vector.masks import IN_OBSERVATION, VectorMasks

_SEEDS = 2**30  # ALE and EnvPool add the copy's index, in 32 bits with a sign


class GymVectorEnvironment(BatchedEnvironment):
    """Adapts a `gymnasium.vector.VectorEnv`, in any autoreset mode, to msrl's `BatchedEnvironment` interface.

    In the mode NEXT_STEP a finished copy spends the next step on its reset, and `result.idle` marks that step.

    Args:
        params: As for `GymEnvironment`. A class or factory is given `num_envs`, if it takes that.
        number: The copies wanted. A factory that takes no `num_envs` decides for itself.

    Attributes:
        env: The vector environment, with all its wrappers.
    """

    Config = GymConfig
    render_settings: ClassVar = {"render": True}

    def __init__(self, params: Mapping[str, Any], number: int = 1) -> None:
        self._name, self._settings = params["name"], read_settings(GymConfig, params)
        self._seed = None if params.get("seed") is None else params["seed"] % _SEEDS
        self.env = env = making.wrapped(self._make(number), self._settings)
        with ExitStack() as unless_built:
            unless_built.callback(env.close)
            self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
            self._limit = making.episode_limit(env)
            self._find_spaces()
            super().__init__(env.num_envs)
            unless_built.pop_all()
        self.result.info = self._infos = Infos(self.number)
        self.result.idle = np.zeros(self.number, np.bool_) if self._mode is AutoresetMode.NEXT_STEP else None
        self._all, self._lives = np.ones(self.number, np.bool_), np.zeros(self.number)
        self._precision: PrecisionCheck | None = PrecisionCheck()

    @property
    def config(self) -> Mapping[str, Any]:
        """As for `GymEnvironment`."""
        facts = {"episode_limit": self._limit, "render_fps": self.env.metadata.get("render_fps")}
        return facts | {
            "mask_source": self._masks and self._masks.source,
            "episodic_life": self._settings.episodic_life,
        }

    def restart(self) -> None:
        observation, info = self._reset(seed=self._seed)
        result, self._seed = self.result, None
        result.done[:] = result.terminated[:] = result.truncated[:] = self._infos.ended[:] = False
        self._infos.given, self._lives[:] = {}, 0
        self._show(observation, info, self._all, ~self._all)

    def advance(self) -> None:
        result, space = self.result, self.env.single_action_space
        if result.idle is not None:
            result.idle[:] = result.done & ~result.idle
        outcome = self.env.step(spaces.batch_of_actions(space, self.action_space.unpack(self.action)))
        if not (isinstance(outcome, tuple) and len(outcome) == 5 and isinstance(outcome[4], Mapping)):
            raise InputError(
                f"The vector environment's `step` returned {outcome!r:.200}. Return (observations, rewards, "
                "terminations, truncations, infos), where infos is one dict."
            )
        observation, reward, terminated, truncated, info = outcome
        self._precision = self._precision and self._precision.add(observation, reward)
        result.reward[:] = conform(reward, (self.number,), "reward")
        result.terminated[:] = conform(terminated, (self.number,), "terminations")
        np.greater(conform(truncated, (self.number,), "truncations"), result.terminated, out=result.truncated)
        np.logical_or(result.terminated, result.truncated, out=result.done)
        self._infos.given = info
        if result.idle is not None:
            self._after_next_step(observation, info, result.idle)
        elif self._mode is AutoresetMode.SAME_STEP:
            self._after_same_step(observation, info)
        else:
            self._reset_finished(observation, info)
        if self._settings.episodic_life:
            self._end_lives()

    def seed(self, seed: int) -> None:
        self._seed = seed % _SEEDS

    def set_attr(self, name: str, value: Any) -> None:
        making.set_attr(self.env, name, value)

    def render(self) -> Array:
        if (frames := self.env.render()) is None or frames[0] is None:
            raise InputError("The vector environment draws nothing. Build it with render_mode='rgb_array'.")
        return frames[0]  # type: ignore[return-value]

    def map_method(self, name: str, *columns: Sequence[Any]) -> list[Any] | None:
        vector = self.env.unwrapped
        members = getattr(vector, "envs", ())  # those of a SyncVectorEnv
        return layers.map_method([vector, *(layers.layers(members[0]) if members else ())], name, columns)

    def close(self) -> None:
        self.env.close()

    def _make(self, number: int) -> making.Vector:
        return making.make(self._name, self._settings, number)

    def _reset(self, **how: Any) -> tuple[Any, Mapping[str, Any]]:
        outcome = self.env.reset(**how)
        if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], Mapping)):
            raise InputError(
                f"The vector environment's `reset` returned {outcome!r:.200}. Return (observations, infos)."
            )
        return outcome

    def _find_spaces(self) -> None:
        env = self.env
        seen, actions = (getattr(env, f"single_{name}_space", None) for name in ("observation", "action"))
        if seen is None or actions is None or not hasattr(env, "num_envs"):
            raise InputError(
                "A vector environment must set num_envs, single_observation_space and single_action_space."
            )
        self.observation_space = whole = spaces.observation_space(seen, making.is_ale(env))
        self.action_space = packed(spaces.action_space(actions))
        found = self.action_space.categories and VectorMasks(env, self.action_space, self._reset(seed=self._seed)[1])
        self._masks = found if found and found.source else None
        if self._masks:
            self.mask_space = Space(sum(self.action_space.sizes), np.bool_)
            if self._masks.source == IN_OBSERVATION and isinstance(whole, DictSpace) and len(whole.parts) > 1:
                self.observation_space = DictSpace({key: whole[key] for key in whole.parts if key != masks.KEY})

    def _after_next_step(self, observation: Any, info: Mapping[str, Any], idle: Array) -> None:
        """A finished copy shows its last observation until its idle step, which is a truncated episode of its own."""
        result = self.result
        if idle.any() and (result.done[idle].any() or result.reward[idle].any()):
            raise InputError(
                "The vector environment gave a reward, or ended an episode, in the step that should only reset a copy. "
                'Set its metadata["autoreset_mode"] to the gymnasium.vector.AutoresetMode that it follows.'
            )
        self._show(observation, info, self._all, result.done)
        result.truncated[idle] = result.done[idle] = True
        self._keep_as_final()

    def _after_same_step(self, observation: Any, info: Mapping[str, Any]) -> None:
        result, leaves = self.result, self.observation_space.leaves
        self._show(observation, info, self._all, ~self._all)
        self._infos.ended[:] = result.done
        if not result.done.any():
            return
        if "final_obs" not in info:
            raise InputError('In the autoreset mode SAME_STEP, give the last observations as info["final_obs"].')
        for copy in np.flatnonzero(result.done):
            for rows, value in zip(leaves(result.final_state), leaves(info["final_obs"][copy]), strict=True):
                rows[copy] = _checked(value, rows.shape[1:], rows.dtype)
        if self._masks:
            self._masks.read_final(result.final_mask, result.done, info)
            self._masks.complete(result.final_mask, self._all)

    def _reset_finished(self, observation: Any, info: Mapping[str, Any]) -> None:
        done = self.result.done
        self._show(observation, info, self._all, done)
        if done.any():
            self._keep_as_final()
            observation, info = self._reset(options={"reset_mask": done.copy()})
            self._show(observation, info, done, ~self._all)
            if not making.has_single_copies(self.env):
                self._check_others_go_on(observation, ~done)

    def _check_others_go_on(self, observation: Any, others: Array) -> None:
        leaves = self.observation_space.leaves
        for shown, given in zip(leaves(self.result.state), leaves(observation), strict=True):
            if not np.array_equal(
                shown[others], given.reshape(shown.shape)[others].astype(shown.dtype), equal_nan=True
            ):
                raise InputError(
                    'In the autoreset mode DISABLED, `reset` must reset only the copies in options["reset_mask"], and '
                    "return the others' observations unchanged. This one changed them."
                )

    def _show(self, observation: Any, info: Mapping[str, Any], rows: Array, final: Array) -> None:
        """Write the observations and masks of `rows`. Those in `final` end their episodes."""
        leaves, chosen = self.observation_space.leaves, ... if rows is self._all else rows
        for into, given in zip(leaves(self.result.state), leaves(observation), strict=True):
            into[chosen] = _checked(given, into.shape, into.dtype)[chosen]
        if self._masks:
            self._masks.read(self.result.mask, rows, observation, info)
            self._masks.complete(self.result.mask, final)

    def _keep_as_final(self) -> None:
        result, leaves = self.result, self.observation_space.leaves
        if result.done.any():
            finals, now = (*leaves(result.final_state), result.final_mask), (*leaves(result.state), result.mask)
            for into, given in zip(finals, now, strict=True):
                if into is not None:
                    into[result.done] = given[result.done]

    def _end_lives(self) -> None:
        result, lives = self.result, self._infos.column("lives")
        if any(count is None for count, done in zip(lives, result.done, strict=True) if not done):
            raise InputError(NO_LIVES)
        left = np.where(result.done, 0, np.array(lives, float))
        result.terminated |= (left < self._lives) & ~result.done
        self._lives[:] = left


class EnvPoolEnvironment(GymVectorEnvironment):
    """A task of EnvPool, which is seeded only as it is built."""

    def restart(self) -> None:
        if self._seed not in (None, self._built_with):
            self.env.close()
            self.env = making.wrapped(self._make(self.number), self._settings)
        super().restart()

    def _make(self, number: int) -> making.Vector:
        self._built_with = self._seed
        return making.make_envpool(self._name, self._settings, number, self._seed)

    def _reset(self, **how: Any) -> tuple[Any, Mapping[str, Any]]:
        self._built_with = None  # it has drawn from its generators
        return super()._reset()


def _checked(value: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    array = conform(value, shape, "observation")
    return array if dtype.kind == "f" or array.dtype == dtype else cast_exactly(array, dtype, "observation")
