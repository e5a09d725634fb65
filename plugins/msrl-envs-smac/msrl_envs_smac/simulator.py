"""The battle simulator as a batched environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import BatchedEnvironment, read_settings
from msrl_core.kernels import Call, bind, streams
from msrl_core.state import State
from msrl_core.system.memory import require_memory
from msrl_deploy_local.threads import Threads
from msrl_envs_smac.battle.data import FIRST_TARGET, HEADINGS, HEAL, NOBODY, UNIT, Batch, Field, Scoring, Scratch, Views
from msrl_envs_smac.battle.step import first_illegal, play
from msrl_envs_smac.field import lay_out
from msrl_envs_smac.interface import declare_spaces, illegal_action, outcome, team_config
from msrl_envs_smac.maps import load_scenario
from msrl_envs_smac.settings import SimulatorConfig

PREFIX = "smac-sim:"


class BattleSimulator(BatchedEnvironment):
    """A vectorised battle simulator with SMAC's observations, global state, actions and reward.

    Args:
        params: `name` (a standard map or a map file, with or without `smac-sim:`), optionally `seed`, and any
            settings of `SimulatorConfig`.
        number: The count of copies.

    Attributes:
        field: The map, with each unit's constants in `field.kinds`.
        units: `[copies, units]` records of `x`, `y`, `health`, `shield` and more, allies first. Do not change them.
        unit_names: The type of each unit.
        elapsed: The steps that each copy's battle has lasted.
    """

    uses_global_random = False
    Config = SimulatorConfig
    restorable = True

    def __init__(self, params: Mapping[str, Any], number: int = 1) -> None:
        settings = read_settings(SimulatorConfig, params)
        self.map_name = str(params.get("name", "")).removeprefix(PREFIX)
        scenario = load_scenario(self.map_name)
        self.field, self.unit_names = lay_out(scenario)
        agents, actions, features, state_features = _sizes(self.field)
        declare_spaces(self, agents, actions, features, state_features)
        require_memory(8 * number * (agents * features + state_features), f"{number:,} battles", "Lower env.number.")
        super().__init__(number)
        self._scoring = _scoring(self.field, settings, settings.max_episode_steps or scenario.limit)
        self.units = np.zeros((number, len(self.unit_names)), UNIT)
        self.elapsed = np.zeros(number, np.int64)
        self._random = streams(params.get("seed"), number)
        self._outcome = np.zeros((number, 4), np.int64)
        self._aftermath = self.units[0].copy()
        self._reported: list[int] = []
        self._first_illegal = bind(first_illegal, self.action, self.result.mask)
        self._threads = Threads(number, settings.threads)
        self._restart, self._step = self._bind(restart=True), self._bind(restart=False)

    @property
    def config(self) -> Mapping[str, Any]:
        return {**team_config(self, self._scoring.limit), "render_fps": 5}

    def restart(self) -> None:
        self._run(self._restart)

    def advance(self) -> None:
        if (index := self._first_illegal()) >= 0:
            copy, agent = divmod(index, self.field.allies)
            who = f"Agent {agent} of copy {copy}"
            raise illegal_action(who, self.action[copy, agent], self.result.mask[copy, agent])
        self._run(self._step)

    def render(self) -> Array:
        return self._draw(self.units[0], f"step {self.elapsed[0]} of {self._scoring.limit}")

    def render_final(self) -> Array:
        ending = "won" if self._outcome[0, 0] else "lost" if self.result.terminated[0] else "out of time"
        return self._draw(self._aftermath, f"{ending} at step {self._outcome[0, 3]}")

    def seed(self, seed: int) -> None:
        self._random[:] = streams(seed, self.number)

    def close(self) -> None:
        self._threads.close()

    def state_parts(self) -> Mapping[str, Any]:
        own = {"units": self.units.view(np.int64), "elapsed": self.elapsed, "random": self._random}
        return {**super().state_parts(), **own}

    def restore_state(self, state: State) -> None:
        super().restore_state(state)
        width, height = self.field.walkable.shape
        count, actions = len(self.unit_names), self.action_space.num_values
        ranges = {"x": (0, width), "y": (0, height), "victim": (0, count), "last_action": (NOBODY, actions)}
        for name, (low, high) in (ranges | {"target": (NOBODY, count)}).items():
            if not np.all((self.units[name] >= low) & (self.units[name] < high)):
                self.restart()  # The kernels index by these fields.
                raise InputError(f"The saved units' {name} does not fit {self.map_name}. Use the map it was saved on.")

    def _draw(self, units: Array, status: str) -> Array:
        from msrl_envs_smac.picture import draw_battle

        return draw_battle(self.field, units, self.unit_names, f"{self.map_name}: {status}")

    def _bind(self, restart: bool) -> Call:
        result = self.result
        ends = (result.terminated, result.truncated, result.done, self._outcome, self._aftermath)
        batch = Batch(self.units, self._random, self.elapsed, self.action, result.reward, *ends)
        views = (
            Views(result.state, result.mask, result.global_state),
            Views(result.final_state, result.final_mask, result.final_global_state),
        )
        shared, units = (self.field, self._scoring, batch, views), len(self.unit_names)
        return self._threads.bind(lambda *share: bind(play, *shared, Scratch.allocate(units), share, restart))

    def _run(self, call: Call) -> None:
        ended, info = call(), self.result.info
        for copy in self._reported:
            info[copy] = {}
        self._reported = self.result.done.nonzero()[0].tolist() if ended else []
        for copy in self._reported:
            info[copy] = outcome(*self._outcome[copy, :3].tolist())


def _sizes(field: Field) -> tuple[int, int, int, int]:
    """Return the count of agents and of actions, and the sizes of an observation and of the global state."""
    allies, enemies = field.allies, len(field.kinds) - field.allies
    fighters = np.flatnonzero(field.kinds["weapon"][:allies] != HEAL)
    patients = int(fighters[-1]) + 1 if len(fighters) < allies else 0
    actions = FIRST_TARGET + max(enemies, patients)
    ally, enemy = field.ally_shields + field.type_bits, field.enemy_shields + field.type_bits
    features = len(HEADINGS) + enemies * (5 + enemy) + (allies - 1) * (5 + ally) + 1 + ally
    return allies, actions, features, allies * (4 + ally + actions) + enemies * (3 + enemy)


def _scoring(field: Field, settings: SimulatorConfig, limit: int) -> Scoring:
    enemies = field.kinds[field.allies :]
    whole = np.sum(enemies["health"] + enemies["shield"] + settings.reward_death_value) + settings.reward_win
    scale = float(settings.reward_scale_rate / whole if settings.reward_scale else 1)
    if settings.reward_sparse:
        return Scoring(0.0, 0.0, 0.0, True, scale, -scale, limit)
    return Scoring(
        damage=scale,
        kill=scale * settings.reward_death_value,
        losses=float(settings.reward_negative_scale),
        only_positive=bool(settings.reward_only_positive),
        win=scale * settings.reward_win,
        defeat=scale * settings.reward_defeat,
        limit=limit,
    )
