import numpy as np
import pytest

from msrl_algos_common.values import ReturnMoments, normalized_reward


def take_in(moments, rewards, terminated):
    reward, ended = np.zeros(1, np.float32), np.zeros(1, bool)
    observe = moments.observer(np.zeros((4, 1)), reward, ended, ended)
    for reward[0], ended[0] in zip(rewards, np.broadcast_to(terminated, len(rewards)), strict=True):
        observe()
    moments.publisher()()


def units_of(rewards, terminated=False, decay=0.5):
    units = np.zeros(3)
    take_in(ReturnMoments(units, 0.5, decay), rewards, terminated)
    return units


def test_the_scale_is_that_of_returns_which_restart_with_each_episode():
    assert units_of([4, 4, -4], [False, True, False]) == pytest.approx([1 / np.std([4, 6, -4]), 0, 0])


@pytest.mark.parametrize("unit", [2.0**-40, -(2.0**40)])
def test_rewards_in_any_unit_are_learned_from_alike(unit):
    rewards, ends = np.array([100, 95, 100, 100]), [False, False, True, False]
    plain, other = units_of(rewards, ends), units_of(rewards * unit, ends)
    assert normalized_reward(95 * unit, 0.5, other) == pytest.approx(np.sign(unit) * normalized_reward(95, 0.5, plain))


@pytest.mark.parametrize(("terminated", "value"), [(True, 1001), (False, 2002)])
def test_rewards_far_from_zero_are_centred_on_their_value(terminated, value):
    assert units_of([1000, 1002] * 2, terminated, decay=0)[:2] == pytest.approx([1, value], rel=1e-4)


@pytest.mark.parametrize("rewards", [[-1, -1], [-1, -100], [0, 1], [0, 0]])
def test_rewards_near_zero_or_constant_are_not_shifted(rewards):
    scale, offset, _ = units_of(rewards)
    assert offset == 0 < scale < np.inf


def test_each_step_pays_an_equal_part_of_the_offset_until_episodes_differ_in_length():
    fixed = units_of([1000, 1002] * 3, [False, True] * 3, decay=0)
    assert [normalized_reward(1002, discount, fixed) for discount in (0, 0.5)] == pytest.approx([1, 1], abs=0.01)
    assert units_of([1000, 1002] * 3, [False, True, False, True, True, False])[2] == 0


def test_an_offset_keeps_the_worth_of_living_longer():
    units = np.array([0.25, 700.0, 0])
    short = normalized_reward(100, 0, units)
    long = normalized_reward(100, 0.5, units) + 0.5 * short
    assert [short / 0.25 + 700, long / 0.25 + 700] == [100, 150]


@pytest.mark.parametrize(("rewards", "scale"), [([3, -3], 1), ([0, 0], 1), ([1e3, -1e3], 1e-3), ([1e-3, -1e-3], 1e3)])
def test_fine_tuning_keeps_the_scale_unless_the_units_have_changed(rewards, scale):
    units = np.zeros(3)
    moments = ReturnMoments(units, 0.5, 0.5)
    take_in(moments, [1, -1] * 50, True)
    moments.restart()
    take_in(moments, rewards, True)
    assert units == pytest.approx([scale, 0, 0])
