"""Holds limits on the costs of an episode with Lagrange multipliers, as in RCPO: Tessler et al. 2019, arXiv:1805.11074.

The agent learns from `reward - multiplier * cost`, so its model and its losses are those that it has without limits.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_common.config import OffPolicyConfig
from msrl_algos_common.hooks import Hook
from msrl_algos_common.multipliers import Multipliers
from msrl_core import InputError, TrainingError
from msrl_core.arrays import Array
from msrl_core.kernels import bind, kernel
from msrl_evaluation.monitor import info_numbers

_ROLLOUT_STEPS, _REPLAY_UPDATES = 1024, 256  # about how long a policy takes to begin following a multiplier


class Constraints(Hook):
    """Takes each step's costs off its reward, and moves the multipliers as episodes end."""

    def __init__(self, experience: Any, params: Mapping[str, Any], limits: Mapping[str, float]) -> None:
        super().__init__(experience, params)
        env, config = params["collect_environment"], params["config"]
        self._env, self._keys, self._result, self._progress = env, list(limits), env.result, params["progress"]
        if isinstance(config, OffPolicyConfig):
            period = _REPLAY_UPDATES * config.train_every // config.gradient_steps
        else:
            period = _ROLLOUT_STEPS
        self._multipliers = Multipliers(np.array(list(limits.values()), float), env.number, period)
        self._costs, self._given = np.zeros((env.number, len(limits))), np.zeros(len(limits), bool)
        self._all_given, self._paid = False, np.zeros(env.number)
        idle = np.zeros(env.number, bool) if env.result.idle is None else env.result.idle
        self._charge = self._multipliers.charger(experience.reward, self._paid, self._costs, env.result.done, idle)

    def record(self) -> None:
        keys, costs = self._keys, self._costs
        given = [info_numbers(info, keys) for info in self._result.info]
        costs.reshape(-1)[...] = [numbers.get(key, 0.0) for numbers in given for key in keys]
        if not self._all_given:
            self._check_keys()
        if self._charge():
            copy, column = np.argwhere(~np.isfinite(costs))[0]
            self._env.fail()  # so that training saves before it stops
            raise TrainingError(
                f"Copy {copy} of the environment gave info[{keys[column]!r}] = {costs[copy, column]}. "
                "Make it give finite numbers."
            )
        self._multipliers.follow(self._progress)

    def truncate(self) -> None:
        self._multipliers.forget_episodes()

    def metrics(self) -> dict[str, float]:
        figures = {"multiplier": self._multipliers.values, "episode_sum": self._multipliers.recent}
        return {f"{key}_{name}": row[i].item() for name, row in figures.items() for i, key in enumerate(self._keys)}

    def state_parts(self) -> Mapping[str, Any]:
        return {"multipliers": self._multipliers, "given": self._given}

    def _check_keys(self) -> None:
        """A step may leave a key out, for a cost of 0. One that the first whole episode leaves out is a mistake."""
        infos, result = [info or {} for info in self._result.info], self._result
        self._given |= [any(key in info for info in infos) for key in self._keys]
        self._all_given = bool(self._given.all())
        if not self._all_given and result.done.any():
            key = self._keys[int(self._given.argmin())]
            raise InputError(
                f"algorithm.constraints limits info[{key!r}], which the environment did not give in a whole episode. "
                f"Its last `info` has {', '.join(map(str, infos[int(result.done.argmax())])) or 'no keys'}. "
                "Name one of its keys, or let `step` return that one, even when it is 0."
            )


class ReplayedConstraints(Constraints):
    """Also stores the costs, so that a replayed step is charged by the multipliers as they are now."""

    def __init__(self, experience: Any, params: Mapping[str, Any], limits: Mapping[str, float]) -> None:
        super().__init__(experience, params, limits)
        self._stored_costs, self._stored_paid = self.allocate((len(limits),)), self.allocate()
        self._charge_again = bind(
            _charge_again, experience.batch.reward, experience.rows, experience.steps, experience.copies,
            self._stored_costs, self._stored_paid, experience.slots.terminated,
            self._multipliers.values, params["policy_and_network"].value_units, params["config"].gamma,
        )  # fmt: skip

    def record(self) -> None:
        super().record()
        slots = self.next_slots()
        self._stored_costs[slots], self._stored_paid[slots] = self._costs, self._paid

    def edit(self) -> None:
        self._charge_again()

    def state_parts(self) -> Mapping[str, Any]:
        size = self.experience.buffer.size()
        return {**super().state_parts(), "costs": self._stored_costs[:size], "paid": self._stored_paid[:size]}


@kernel
def _charge_again(
    reward: Array,
    rows: Array,
    steps: Array,
    copies: int,
    costs: Array,
    paid: Array,
    terminated: Array,
    multipliers: Array,
    units: Array,
    gamma: float,
) -> None:
    for row in range(len(rows)):
        change, weight = 0.0, 1.0
        for step in range(steps[row]):
            slot = (rows[row] + step * copies) % len(paid)
            change += weight * paid[slot]
            for key in range(len(multipliers)):
                change -= weight * multipliers[key] * costs[slot, key]
            weight *= 0.0 if terminated[slot] else gamma
        reward[row] += change * (units[0] or 1.0)
