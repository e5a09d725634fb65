import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from msrl_buffers_episode import EpisodeBuffer
from msrl_core.testing import BufferSuite


class TestEpisode(BufferSuite):
    buffer = EpisodeBuffer


def holding(lengths, capacity, lanes):
    buffer = EpisodeBuffer(5 * lanes, capacity, [(), ()], [np.int64] * 2, seed=0, sequence=5)
    for number, length in enumerate(lengths):
        buffer.add_episode([np.full(length, number), np.arange(length)])
    return buffer


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=12), st.integers(5, 20))
def test_lanes_hold_whole_episodes_from_their_first_step(lengths, capacity):
    buffer = holding(lengths, capacity, lanes=200)
    numbers, steps = (field.reshape(5, -1) for field in buffer.sample())
    last = buffer.last.reshape(5, -1)
    assert set(numbers[0]) == {n for n in range(len(lengths)) if sum(lengths[n:]) <= capacity}
    assert (steps[0] == 0).all() and last[-1].all()
    assert (last[:-1] == (steps == np.array(lengths)[numbers] - 1)[:-1]).all()
    assert (steps[1:] == np.where(last[:-1], 0, steps[:-1] + 1)).all()
    assert ((numbers[1:] == numbers[:-1]) | last[:-1]).all()


def test_a_long_episode_is_no_likelier_than_a_short_one():
    first = holding([1, 5], 6, lanes=4000).sample()[0][:4000]
    np.testing.assert_allclose(np.bincount(first), 2000, rtol=0.07)
