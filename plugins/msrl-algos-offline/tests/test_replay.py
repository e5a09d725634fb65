import types

import numpy as np
import pytest

from msrl_algos_common.mixed import distribution
from msrl_algos_offline.held_out import LogPlayer, merit_weights, split
from msrl_algos_offline.recipe import OfflineValueConfig
from msrl_algos_offline.replay import LogReplay, LogWindows, to_choices
from msrl_core.environment import DictSpace, Space, Spaces, packed
from msrl_data import Dataset
from msrl_evaluation.agents import BoundAgent

SPACES = Spaces(Space(1, np.float32), Space((), np.int32, 10, 20))


def three_episodes():
    """Rows 0-2 terminate, rows 3-5 are cut with the final observation 9, and rows 6-8 are cut without one."""
    return Dataset(
        spaces=SPACES,
        observations=(np.arange(10, dtype=np.float32)[:, None],),
        actions=np.arange(10, 19, dtype=np.int32),
        rewards=2.0 ** np.arange(9, dtype=np.float32),
        terminated=np.arange(9) == 2,
        starts=np.array([0, 3, 6, 9]),
        final_rows=np.array([-1, 9, -1]),
    )


def replay_of(cls, size, **settings):
    data, model = three_episodes(), types.SimpleNamespace(spaces=SPACES, value_units=np.zeros(3), memory_size=1)
    replay = cls(data, data.transitions(), model, OfflineValueConfig(gamma=0.5, **settings), size, seed=0)
    replay.sample()
    return replay


@pytest.mark.parametrize("lanes", [1, 2, 256])
def test_a_recurrent_agent_sees_each_logged_episode_in_order_from_an_empty_memory(monkeypatch, lanes):
    monkeypatch.setattr("msrl_algos_offline.held_out._LANES", lanes)
    monkeypatch.setattr("msrl_algos_offline.held_out._GATHERED_ROWS", 4)

    class Summing(BoundAgent):
        memory_size = 1

        def bind(self, query, view):
            return lambda: np.add(view.memory, view.observation[0], out=view.memory), (view.memory[:, 0],)

    player = LogPlayer(Summing(SPACES), three_episodes(), np.arange(3))
    assert player().tolist() == player().tolist() == [0, 1, 3, 3, 7, 12, 6, 13, 21]


def test_two_step_returns_stop_at_terminations_cuts_and_unlogged_outcomes():
    replay = replay_of(LogReplay, 200, n_step=2)
    batch = replay.batch
    columns = batch.observation[0][:, 0], batch.choice[:, 0], batch.reward, batch.discount
    going_on = batch.discount > 0
    columns += (np.where(going_on, batch.next_observation[0][:, 0], -1),)
    columns += (np.where(replay.next_known, replay.next_choice[:, 0], -1),)
    assert sorted(set(zip(*(column.tolist() for column in columns), strict=True))) == [
        # row, choice, reward, discount, next observation, next choice
        (0, 0, 1 + 1, 0.25, 2, 2),
        (1, 1, 2 + 2, 0, -1, -1),
        (2, 2, 4, 0, -1, -1),
        (3, 3, 8 + 8, 0.25, 5, 5),
        (4, 4, 16 + 16, 0.25, 9, -1),
        (5, 5, 32, 0.5, 9, -1),
        (6, 6, 64 + 64, 0.25, 8, 8),
        (7, 7, 128, 0.5, 8, 8),
    ]


def test_a_window_begins_from_the_memory_last_computed_there_and_is_wiped_between_episodes():
    windows = replay_of(LogWindows, 400, sequence=4, burn_in=0)
    rows = windows.observations[0][:, 0]
    assert (np.diff(rows.reshape(4, -1), axis=0) % 8 == 1).all()
    assert set(rows[windows.done]) == {2, 5, 7} and not windows.first.any()
    windows.refresh(100 + rows[:, None])
    windows.sample()
    firsts = dict(zip(rows[:100].tolist(), windows.first[:, 0].tolist(), strict=True))
    assert firsts == {0: 0, 1: 100, 2: 101, 3: 0, 4: 103, 5: 104, 6: 0, 7: 106}


@pytest.mark.parametrize(
    "space",
    [
        Space((2, 2), np.int32, -3, 4),
        Space(3, np.float32, [0, 5, -np.inf], [6e4, 5, np.inf]),
        packed(DictSpace({"watts": Space(1, np.float32, 0, 6e4), "mode": Space((), np.int32, 1, 4)})),
    ],
)
def test_choices_give_the_logged_actions_back(space):
    from mindspore import Tensor

    generator = np.random.default_rng(0)
    actions = np.array([space.sample(generator) for _ in range(20)])
    back = distribution(space).action(Tensor(to_choices(space, actions))).asnumpy()
    np.testing.assert_allclose(back.reshape(actions.shape), actions, rtol=1e-5, atol=0.01)


def test_of_too_few_episodes_the_end_of_the_last_is_held_out():
    data, training, held_out = split(three_episodes(), 0.2)
    assert data.rows(held_out).tolist() == [7, 8] and data.transitions(training).tolist() == [*range(7)]
    assert data.next_rows([6]).tolist() == [7]


def test_held_out_steps_count_by_the_rank_of_their_episode_or_stretch():
    data = three_episodes()
    weights = merit_weights(data, np.array([2, 0, 1, 0, 0]), gamma=0.5)
    np.testing.assert_allclose(weights, np.repeat([0.9, 0.3, 0.7, 0.3, 0.3], 3) ** 4)
    np.testing.assert_allclose(merit_weights(data, np.array([1]), gamma=0.5), np.array([1 / 3, 1 / 3, 5 / 6]) ** 4)
