from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msrl_algos_common.config import ReplayConfig
from msrl_algos_common.memory.windows import WindowReplay
from msrl_algos_common.replay import Replay, replay_layout
from msrl_core.core import Buffer
from msrl_core.environment import BatchedEnvironment, DictSpace, Space
from msrl_core.progress import Progress
from msrl_evaluation.agents import View


class Scripted(BatchedEnvironment):
    """Shows frames that are never repeated, in arrays that are always reused."""

    action_space, mask_space = Space((), np.int32, 0, 8), Space(8, np.bool_)

    def __init__(self, copies, depth, ending, seed):
        frames = Space((depth, 5), np.float32, stacked=True)
        self.observation_space = DictSpace({"frames": frames, "vector": Space(3, np.float32)})
        super().__init__(copies)
        self.generator, self.ending = np.random.default_rng(seed), ending
        for copy in range(copies):
            self.show(copy, fresh=True)

    def show(self, copy, fresh):
        state, random = self.result.state, self.generator.random
        frames = state["frames"][copy]
        frames[...] = random(frames.shape) if fresh else np.concatenate((frames[1:], random((1, 5))))
        state["vector"][copy], self.result.mask[copy] = random(3), random(8) < 0.5

    def advance(self):
        result = self.result
        for copy in range(self.number):
            self.show(copy, fresh=False)
            result.reward[copy], result.done[copy] = self.generator.random(), self.generator.random() < self.ending
            result.terminated[copy] = result.done[copy] and self.generator.random() < 0.5
            if result.done[copy]:
                result.final_mask[copy] = result.mask[copy]
                for key, leaf in result.state.items():
                    result.final_state[key][copy] = leaf[copy]
                self.show(copy, fresh=True)


class EverySlot(Buffer):
    def draw(self):
        self.indices[...] = np.arange(self.batch_size) % self.size()


def record(steps, copies=1, rows=8, depth=1, n_step=1, ending=0.2, seed=0, **window):
    """Return a replay, and for each slot the plain record of its step and of the copy's later ones."""
    env, progress = Scripted(copies, depth, ending, seed), Progress()
    section = replay_layout(env.spaces).section(rows * copies, rows * copies)
    buffer = EverySlot(*(section[key] for key in ("sample_size", "capacity", "data_shape", "data_type")))
    result, choice = env.result, np.zeros((copies, 1), np.int32)
    params = {"spaces": env.spaces, "collect_environment": env, "replay_buffer": buffer, "progress": progress}
    params["config"] = ReplayConfig(gamma=0.5, n_step=n_step, **window)
    params["policy_and_network"] = SimpleNamespace(value_units=np.zeros(3))
    memory = np.zeros((copies, 2), np.float32) if window else None
    replay = (WindowReplay if window else Replay)(
        params, View(tuple(result.state.values()), result.mask, memory), choice
    )
    history = [[] for _ in range(copies)]
    for time in range(steps):
        if window:
            memory[:, 0], memory[:, 1] = time, range(copies)
        seen = [leaf.copy() for leaf in result.state.values()]
        replay.before()
        choice[:, 0] = env.generator.integers(8, size=copies)
        env.advance()
        progress.steps += copies
        replay.after()
        replay.end(np.flatnonzero(result.done).tolist())
        for copy, done in enumerate(result.done):
            after = (*result.final_state.values(), result.final_mask) if done else (*result.state.values(), result.mask)
            step = SimpleNamespace(seen=[leaf[copy] for leaf in seen], after=[leaf[copy].copy() for leaf in after])
            step.choice, step.reward = choice[copy, 0], result.reward[copy]
            step.done, step.terminated = done, result.terminated[copy]
            history[copy].append(step)
    return replay, {t % rows * copies + c: history[c][t:] for t in range(steps) for c in range(copies)}


def assert_transitions(replay, futures, n_step):
    replay.sample()
    batch = replay.batch
    for row, slot in enumerate(replay.buffer.indices):
        reward, discount = 0.0, 1.0
        for last in futures[slot][:n_step]:
            reward += discount * last.reward
            discount *= 0.0 if last.terminated else 0.5
            if last.done:
                break
        assert (batch.reward[row], batch.discount[row]) == pytest.approx((reward, discount))
        assert batch.choice[row, 0] == futures[slot][0].choice
        np.testing.assert_equal([leaf[row] for leaf in batch.observation], futures[slot][0].seen)
        np.testing.assert_equal([leaf[row] for leaf in (*batch.next_observation, batch.next_mask)], last.after)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    steps=st.integers(1, 60),
    copies=st.integers(1, 3),
    rows=st.integers(1, 12),
    depth=st.integers(1, 4),
    n_step=st.integers(1, 5),
    ending=st.sampled_from([0, 0.1, 0.5, 1]),
)
def test_batches_equal_a_plain_record_of_the_steps(steps, copies, rows, depth, n_step, ending):
    assert_transitions(*record(steps, copies, rows, depth, n_step, ending, seed=steps), n_step)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    steps=st.integers(1, 30),
    copies=st.integers(1, 3),
    rows=st.integers(1, 12),
    n_step=st.integers(1, 3),
    burn_in=st.integers(0, 3),
    sequence=st.integers(1, 4),
)
def test_windows_are_consecutive_steps_from_a_stored_memory(steps, copies, rows, n_step, burn_in, sequence):
    replay, futures = record(steps, copies, rows, 2, n_step, seed=steps, burn_in=burn_in, sequence=sequence)
    replay.sample()
    batch, windows, oldest = replay.batch, rows * copies, max(steps - rows, 0)
    for window, slot in enumerate(replay.buffer.indices):
        start, copy = max(steps - len(futures[slot]) - burn_in, oldest), slot % copies
        assert replay.first[window].tolist() == [start, copy]
        future = futures[start % rows * copies + copy]
        for step, recorded in enumerate(future[: burn_in + sequence + n_step - 1]):
            np.testing.assert_equal([leaf[step * windows + window] for leaf in replay.observations], recorded.seen)
            assert replay.done[step * windows + window] == recorded.done
        for step, row in enumerate(range(window, sequence * windows, windows), burn_in):
            assert batch.weight[row] == (step < len(future))
            if step < len(future):
                spanned = future[step : step + replay.steps[row]]
                assert len(spanned) == n_step or spanned[-1].done or spanned[-1] is future[-1]
                assert batch.reward[row] == pytest.approx(sum(each.reward / 2**i for i, each in enumerate(spanned)))
                np.testing.assert_equal([leaf[row] for leaf in batch.next_observation], spanned[-1].after[:2])


def test_a_windows_priority_is_mostly_its_worst_error_and_ignores_rows_past_the_newest():
    replay, _ = record(3, rows=3, burn_in=0, sequence=2)
    replay.sample()
    replay.buffer.prioritiser = lambda priorities: lambda: pooled.extend(priorities)
    pooled = []
    replay.prioritiser(np.float32([1, 4, 2, 3, 0, 99]))()
    assert pooled == pytest.approx([0.9 * 3 + 0.1 * 2, 0.9 * 4 + 0.1 * 2, 2])


def test_a_cut_episode_keeps_its_last_observation_when_the_environment_moves_on():
    replay, futures = record(5, copies=2, depth=2, n_step=3, ending=0)
    replay.truncate([0, 1])
    for array in replay.live:
        array[...] = 0
    assert_transitions(replay, futures, 3)


def test_each_frame_is_stored_once():
    replay, _ = record(3000, rows=1000, depth=4, ending=0.01)
    frames = replay.slots.observation[0].nbytes + replay.save_state()["finals/rings/0"].nbytes
    assert frames < 1.2 * 1000 * 5 * 4
