import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msrl_buffers_priority import PriorityReplayBuffer
from msrl_core import InputError, TrainingError
from msrl_core.testing import BufferSuite


class TestPriority(BufferSuite):
    buffer = PriorityReplayBuffer


def holding(priorities, capacity=10, batch=10, alpha=1.0, beta=1.0):
    buffer = PriorityReplayBuffer(alpha, beta, capacity, batch, [()], [np.int64])
    buffer.writer([np.arange(len(priorities))])()
    buffer.update_priorities(np.arange(len(priorities)), priorities)
    return buffer


def test_draws_and_weights_follow_the_masses():
    # With alpha 0.5 the masses are 1, 2, 3 and 4, and each of the ten equal parts lies within one element.
    indices, weights, numbers = holding([1, 4, 9, 16], alpha=0.5, beta=0.5).sample()
    assert indices.tolist() == numbers.tolist() == [0, 1, 1, 2, 2, 2, 3, 3, 3, 3]
    np.testing.assert_allclose(weights, (indices + 1.0) ** -0.5, rtol=1e-6)


def test_a_priority_of_zero_leaves_the_weights_of_the_others_alone():
    indices, weights, _ = holding([1, 0, 4], batch=5).sample()
    assert (indices.tolist(), weights.tolist()) == ([0, 2, 2, 2, 2], [1, 0.25, 0.25, 0.25, 0.25])


def test_a_new_element_gets_the_greatest_mass_yet_seen():
    buffer = holding([4, 1], batch=6)
    buffer.update_priorities([0], [1])
    buffer.push(2)
    assert buffer.sample()[0].tolist() == [0, 1, 2, 2, 2, 2]


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.integers(1, 5000), st.floats(0.01, 1), st.sampled_from([0, 1e-30, 1, 1e38]), st.integers(0, 99))
def test_the_tree_agrees_with_a_cumulative_sum(capacity, share, scale, seed):
    generator = np.random.default_rng(seed)
    size = max(int(capacity * share), 1)
    priorities = scale * generator.random(size) * (generator.random(size) < 0.5)
    indices, weights, _ = holding(priorities, capacity, batch=64).sample()
    masses = np.clip(priorities, 1e-7, 1e30)
    edges = np.concatenate(([0], np.cumsum(masses))) / masses.sum()
    assert indices.max() < size
    assert (edges[indices] <= np.arange(1, 65) / 64 + 1e-5).all()
    assert (edges[indices + 1] >= np.arange(64) / 64 - 1e-5).all()
    assert ((weights > 0) & (weights <= 1)).all()
    np.testing.assert_allclose(weights, masses[indices].min() / masses[indices], rtol=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_priority_that_is_not_finite_changes_nothing(bad):
    buffer = holding([1, 4], batch=5)
    with pytest.raises(TrainingError, match="NaN or infinite"):
        buffer.update_priorities([0, 1], [100, bad])
    assert buffer.sample()[0].tolist() == [0, 1, 1, 1, 1]


@pytest.mark.parametrize("indices", [[2], [-1], [0, 1]])
def test_priorities_must_match_slots_in_use(indices):
    with pytest.raises(InputError):
        holding([1, 1]).update_priorities(indices, [1.0])


def test_a_whole_batch_is_updated_again_and_again():
    buffer = holding([1, 1, 1, 1], batch=4)
    buffer.update_priorities([3, 2, 1, 0], [3, 0, 0, 1])
    assert buffer.sample()[0].tolist() == [0, 3, 3, 3]
    buffer.update_priorities([0, 1, 2, 3], [0, 2, 2, 0])
    assert buffer.sample()[0].tolist() == [1, 1, 2, 2]
