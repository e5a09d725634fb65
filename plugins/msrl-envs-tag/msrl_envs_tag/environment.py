"""Tag as a batched environment."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array, zeros
from msrl_core.environment import BatchedEnvironment, Space, read_settings
from msrl_core.kernels import bind
from msrl_core.system.memory import require_memory
from msrl_envs_tag.cpu import CpuDevice, all_valid
from msrl_envs_tag.policies import chase, flee
from msrl_envs_tag.rules import ACTIONS, PARTIAL_FEATURES, SMALL_TEAM, Games, Rules
from msrl_envs_tag.settings import TagConfig


class Tag(BatchedEnvironment):
    """The vectorised game of Tag, in which predators chase a prey. It is deterministic, so `seed` has no effect.

    Args:
        params: Any settings of `TagConfig`.
        number: The count of copies.

    Attributes:
        x, y: `[copies, agents]`: each agent's cell.
        clock: The steps that each copy's game has lasted.
    """

    uses_global_random = False
    Config = TagConfig
    restorable = True

    def __init__(self, params: Mapping[str, Any] | None = None, number: int = 1) -> None:
        self.settings: TagConfig = read_settings(TagConfig, params or {})
        settings = self.settings
        predators, agents = settings.predator_num, settings.predator_num + 1
        features = PARTIAL_FEATURES if settings.partially_observation else 4 * agents + 1
        require_memory(8 * number * agents * features, f"{number:,} copies of Tag", "Use fewer copies or predators.")
        self.observation_space = Space(features, np.float32, 0, 1, batch_shape=agents)
        self.action_space = Space((), np.int32, 0, len(ACTIONS), batch_shape=agents)
        self.reward_space = Space((), np.float32, batch_shape=agents)
        self.teams = {"predators": tuple(range(predators)), "prey": (predators,)}
        super().__init__(number)
        result = self.result
        self.x, self.y = zeros((number, agents), np.int32), zeros((number, agents), np.int32)
        self.clock = zeros(number, np.int32)
        slots = (self.x, self.y, zeros(self.x.shape), zeros(self.x.shape), self.action, result.reward)
        self._ending = zeros(2 * agents + 1, np.int32)
        rows = (self.clock, result.terminated, result.truncated, result.done, result.state, result.final_state)
        games = Games._make([*(slot.reshape(-1) for slot in slots), *rows, self._ending])
        self._device = _open_device(games, settings)
        self._actions_are_valid = bind(all_valid, games.action)
        self._reported: list[int] = []
        self.restart()

    @property
    def config(self) -> Mapping[str, Any]:
        facts = {"episode_limit": self.settings.max_timestep, "log_info": ["win_rate"], "render_fps": 8}
        return attrs.asdict(self.settings) | facts

    @staticmethod
    def scripts() -> dict[str, Any]:
        """Return what `env.opponent` can name: a script for each team."""
        return {"scripted": {"predators": chase, "prey": flee}}

    def restart(self) -> None:
        self._device.play(True)
        self._report()

    def advance(self) -> None:
        if not self._actions_are_valid():
            copy, agent = np.argwhere(~np.isin(self.action, ACTIONS))[0]
            raise InputError(
                f"Agent {agent} of copy {copy} has the action {self.action[copy, agent]}. "
                "Give 0 (stay), 1 (x + 1), 2 (x - 1), 3 (y + 1) or 4 (y - 1)."
            )
        self._device.play(False)
        self._report()

    def render(self) -> Array:
        return self._draw(self.x[0], self.y[0], f"step {self.clock[0]} of {self.settings.max_timestep}")

    def render_final(self) -> Array:
        status = f"{'caught' if self.result.terminated[0] else 'escaped'} at step {self._ending[-1]}"
        return self._draw(self._ending[0:-1:2], self._ending[1::2], status)

    def close(self) -> None:
        self._device.close()

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "x": self.x, "y": self.y, "clock": self.clock}

    def _draw(self, xs: Array, ys: Array, status: str) -> Array:
        from msrl_envs_tag.picture import draw_game

        return draw_game(self.settings, xs, ys, status)

    def _report(self) -> None:
        """A game that has just ended says in `win_rate` whether the predators won."""
        info = self.result.info
        for copy in self._reported:
            info[copy] = {}
        ended = self.result.done.nonzero()[0]
        self._reported = ended.tolist()
        if self._reported:
            for copy, caught in zip(self._reported, self.result.terminated[ended].tolist(), strict=True):
                info[copy] = {"win_rate": 1.0 if caught else 0.0}


def _open_device(games: Games, settings: TagConfig) -> Any:
    agents = settings.predator_num + 1
    rules = Rules(
        settings.map_width,
        settings.map_length,
        settings.max_timestep,
        settings.wall_hit_penalty,
        settings.catch_reward,
        settings.caught_penalty,
        settings.step_cost,
        settings.partially_observation,
        (0,) * agents if agents <= SMALL_TEAM else np.zeros(agents, np.int8),
    )
    if settings.device == "cpu":
        return CpuDevice(games, rules, settings.threads)
    from msrl_envs_tag.gpu import CudaDevice

    return CudaDevice(games, rules)
