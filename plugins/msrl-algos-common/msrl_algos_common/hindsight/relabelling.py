"""The hook that gives replayed transitions goals which their episodes did achieve.

Only the goal's part of a step changes. What the reward held beyond `compute_reward`, such as a penalty for a crash, is
kept, and so is a termination that `compute_terminated` does not explain.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_common.components import chosen
from msrl_algos_common.hindsight.settings import GOALS, HindsightSettings, goal_leaves
from msrl_algos_common.hindsight.task import GoalFunction, KeptInfo, RewardGain
from msrl_algos_common.hooks import Hook
from msrl_algos_common.values import normalized_reward
from msrl_core import InputError
from msrl_core.arrays import Array, zeros
from msrl_core.kernels import below, bind, helper, kernel, streams, uniform
from msrl_core.kernels.rows import copy_bytes
from msrl_core.state import State, section

_FUTURE, _FINAL, _EPISODE = range(3)
_Ring = tuple[Array, Array, Array, int]
"""A buffer's cursor, its fields `done` and `episode`, and the number of copies."""


class Hindsight(Hook):
    """Relabels a share of each batch. The normalisers see the new goals and rewards, as they do the real ones.

    A relabelled row is scored anew for each step that it spans. These steps lie end to end in the arrays that the
    environment's methods are given.
    """

    def __init__(self, experience: Any, params: Mapping[str, Any], **settings: Any) -> None:
        super().__init__(experience, params)
        env, config, model = params["collect_environment"], params["config"], params["policy_and_network"]
        self._settings, self._result = HindsightSettings(**settings), env.result
        achieved, desired = goal_leaves(env.observation_space)
        self._reward, self._ends = (GoalFunction(env, f"compute_{name}") for name in ("reward", "terminated"))
        if not self._reward.exists:
            raise InputError(
                "algorithm.hindsight needs the environment's compute_reward(achieved_goal, desired_goal, info), which "
                "gives a step's reward under any goal. Add that method."
            )
        self._random, self._clips = streams(params["seed"]), chosen(config, "clip_rewards")
        self._goal_reward, self._failed = self.allocate(), self.allocate((), bool)
        self._gain = RewardGain()
        self._info = KeptInfo(self.allocate, max(config.batch_size * config.n_step, env.number))
        self._stored_goals = experience.slots.observation[desired]
        self._now, self._final = (
            tuple(each[key] for key in GOALS) for each in (env.result.state, env.result.final_state)
        )
        moments = model.prepare.moments.get(desired)
        self._observe_goals = moments.observer(self._now[0]) if moments else lambda: None
        self._bind_editing(achieved, desired, config, model)

    def record(self) -> None:
        result, slots, (achieved, desired) = self._result, self.next_slots(), self._now
        self._observe_goals()
        if np.count_nonzero(result.done):
            achieved, desired = achieved.copy(), desired.copy()
            achieved[result.done], desired[result.done] = (final[result.done] for final in self._final)
        if not self.experience.buffer.size() and self._needs_info(achieved, desired):
            self._info.keep(result.info[0] or {})
        self._info.write(slots.start, result.info)
        infos = self._info.read(np.arange(slots.start, slots.stop))
        reward, before = self._reward.by_row(achieved, desired, infos), self._stored_goals[slots]
        if before.tobytes() != desired.tobytes():  # the goal moved, and the step may have been scored by either
            earlier = self._reward.by_row(achieved, before, infos)
            reward = np.where(abs(earlier - result.reward) < abs(reward - result.reward), earlier, reward)
        self._goal_reward[slots], self._failed[slots] = self._clipped(reward), result.terminated
        self._gain.add(self._goal_reward[slots], self.experience.reward, result.idle)
        if self._ends.exists and np.count_nonzero(result.terminated):
            for goal in (desired, before):
                self._failed[slots] &= self._ends.by_row(achieved, goal, infos) == 0

    def edit(self) -> None:
        if not (count := self._choose_goals()):
            return
        steps = self._achieved[:count], self._desired[:count], self._info.read(self._slots[:count])
        self._rewards[:count] = self._clipped(self._reward(*steps))
        self._terminated[:count] = self._ends(*steps) if self._ends.exists else False
        if self._add_the_rest():
            raise InputError("The environment's compute_reward gave NaN or infinity for an achieved goal. Change it.")
        for call in self._finishing:
            call()

    def state_parts(self) -> Mapping[str, Any]:
        size = self.experience.buffer.size()
        held = {"goal_reward": self._goal_reward, "failed": self._failed}
        held |= {f"info/{key}": column for key, column in self._info.columns.items()}
        return {"random": self._random, "gain": self._gain, **{name: array[:size] for name, array in held.items()}}

    def restore_state(self, state: State) -> None:
        self._info.keep({key: zeros(rows.shape[1:], rows.dtype) for key, rows in section(state, "info").items()})
        super().restore_state(state)

    def _needs_info(self, achieved: Array, desired: Array) -> bool:
        try:
            for function in (self._reward, self._ends)[: 1 + self._ends.exists]:
                function.by_row(achieved[:1], desired[:1], [{}])
        except InputError:
            return True
        return self._settings.keep_info

    def _clipped(self, reward: Array) -> Array:
        return reward.clip(-1, 1) if self._clips else reward

    def _bind_editing(self, achieved: int, desired: int, config: Any, model: Any) -> None:
        replay, settings = self.experience, self._settings
        batch, slots, goal = replay.batch, replay.slots, self._now[0]
        rows, most = len(batch.reward), len(batch.reward) * config.n_step
        self._achieved, self._desired = (zeros((most, *goal.shape[1:]), goal.dtype) for _ in range(2))
        self._slots, self._rewards, self._terminated = np.zeros(most, np.int64), zeros(most), zeros(most, bool)
        kept, first_reward, first_terminated = zeros(rows, bool), zeros(rows), zeros(rows, bool)
        arrays = [slots.observation[achieved], goal, self._achieved, self._desired]
        arrays += [batch.observation[desired], batch.next_observation[desired]]
        addresses = np.array([*(array.ctypes.data for array in arrays), goal[:1].nbytes, achieved])
        self._choose_goals = bind(
            _choose_goals, kept, self._slots, replay.rows, replay.steps,
            (replay.buffer.cursor, slots.done, slots.episode, replay.copies), addresses, replay.finals.addresses,
            self._random, settings.share, ("future", "final", "episode").index(settings.strategy), settings.horizon,
        )  # fmt: skip
        scored = self._rewards, self._terminated
        stored = slots.reward, self._goal_reward, self._failed, self._gain.value
        self._add_the_rest = bind(_add_the_rest, *scored, self._slots, kept, replay.steps, *stored)
        self._finishing = []
        if moments := model.return_moments:
            observe = moments.observer(np.zeros((4, rows)), first_reward, np.ones(rows, bool), first_terminated, kept)
            firsts = bind(_first_steps, first_reward, first_terminated, *scored, kept, replay.steps)
            self._finishing += [firsts, observe, model.units_publisher()]
        returns = batch.reward, batch.discount, replay.steps
        self._finishing.append(bind(_sum_rewards, *returns, *scored, kept, model.value_units, config.gamma))


@helper
def _steps_after(slot: int, ring: _Ring, most: int) -> int:
    """Return how many later steps of its episode the buffer holds, up to `most`."""
    cursor, done, _, copies = ring
    held = (cursor[0] - 1 - slot) % len(done) // copies
    for count in range(min(held, most)):
        if done[slot]:
            return count
        slot = slot + copies if slot + copies < len(done) else slot + copies - len(done)
    return min(held, most)


@helper
def _steps_before(slot: int, ring: _Ring, most: int) -> int:
    """Return how many earlier steps of its episode the buffer holds, up to `most`."""
    cursor, done, _, copies = ring
    held = (slot - cursor[0] + cursor[1]) % len(done) // copies
    for count in range(min(held, most)):
        slot = slot - copies if slot >= copies else slot - copies + len(done)
        if done[slot]:
            return count
    return min(held, most)


@helper
def _achieved_by(slot: int, ring: _Ring, addresses: Array, finals: Array) -> int:
    """Return the address of the goal that the step in `slot` achieved."""
    cursor, done, episode, copies = ring
    size, leaf = addresses[6], addresses[7]
    if done[slot]:
        return finals[leaf] + episode[slot] % finals[-1] * size
    if (cursor[0] - 1 - slot) % len(done) < copies:
        return addresses[1] + slot % copies * size
    return addresses[0] + (slot + copies) % len(done) * size


@kernel
def _choose_goals(
    kept: Array,
    slots: Array,
    rows: Array,
    steps: Array,
    ring: _Ring,
    addresses: Array,
    finals: Array,
    random: Array,
    share: float,
    strategy: int,
    horizon: int,
) -> int:
    """Put a new goal in each row that is not `kept`, list the steps that those rows span, and return their count.

    `addresses` has those of the achieved goals in the buffer, in the environment and in the list, then those of the
    desired goals in the list and in the batch's two observations, then a goal's bytes and the achieved goal's leaf.
    """
    count, capacity, copies, size = 0, len(ring[1]), ring[3], addresses[6]
    for row in range(len(rows)):
        kept[row] = uniform(random, 0) >= share
        if kept[row]:
            continue
        ahead = _steps_after(rows[row], ring, horizon - 1)
        if strategy != _FINAL:
            back = _steps_before(rows[row], ring, horizon - 1) if strategy == _EPISODE else 0
            ahead = below(random, 0, back + 1 + ahead) - back
        goal = _achieved_by((rows[row] + ahead * copies) % capacity, ring, addresses, finals)
        copy_bytes(addresses[4] + row * size, goal, size)
        copy_bytes(addresses[5] + row * size, goal, size)
        for step in range(steps[row]):
            slots[count] = (rows[row] + step * copies) % capacity
            copy_bytes(addresses[2] + count * size, _achieved_by(slots[count], ring, addresses, finals), size)
            copy_bytes(addresses[3] + count * size, goal, size)
            count += 1
    return count


@kernel
def _add_the_rest(
    rewards: Array,
    terminated: Array,
    slots: Array,
    kept: Array,
    steps: Array,
    stored: Array,
    goal_reward: Array,
    failed: Array,
    gain: Array,
) -> bool:
    """Add to each listed step what did not depend on its goal. Return whether any reward is not finite."""
    bad, count = False, 0
    for row in range(len(kept)):
        count += 0 if kept[row] else steps[row]
    for step in range(count):
        rewards[step] = stored[slots[step]] + gain[0] * (rewards[step] - goal_reward[slots[step]])
        terminated[step] |= failed[slots[step]]
        bad |= not np.isfinite(rewards[step])
    return bad


@kernel
def _first_steps(reward: Array, ended: Array, rewards: Array, terminated: Array, kept: Array, steps: Array) -> None:
    first = 0
    for row in range(len(kept)):
        if not kept[row]:
            reward[row], ended[row], first = rewards[first], terminated[first], first + steps[row]


@kernel
def _sum_rewards(
    total: Array,
    discount: Array,
    steps: Array,
    rewards: Array,
    terminated: Array,
    kept: Array,
    units: Array,
    gamma: float,
) -> None:
    """Write the n-step reward and discount of each relabelled row, and cut its `steps` at a termination."""
    first = 0
    for row in range(len(kept)):
        if kept[row]:
            continue
        summed, counted, weight, last = 0.0, 0.0, 1.0, first + steps[row]
        for step in range(first, last):
            summed, counted, weight = summed + weight * rewards[step], counted + weight, weight * gamma
            if terminated[step]:
                weight, steps[row] = 0.0, step + 1 - first
                break
        total[row], discount[row], first = normalized_reward(summed, weight, units, counted), weight, last
