import numpy as np
import pytest

from msrl_buffers_episode import RolloutBuffer
from msrl_core import InputError
from msrl_core.testing import BufferSuite


class TestRollout(BufferSuite):
    buffer = RolloutBuffer


def filled(batch, size, **options):
    buffer = RolloutBuffer(batch, size, [()], [np.int64], seed=0, **options)
    buffer.writer([np.arange(size)])()
    return buffer


def test_each_pass_deals_every_element_once_and_every_batch_is_full():
    buffer = filled(64, 65)
    passes = np.concatenate([buffer.sample()[0] for _ in range(65)]).reshape(64, 65)
    assert (np.sort(passes) == np.arange(65)).all()
    assert len({tuple(order) for order in passes}) == 64


def test_sequences_are_consecutive_steps_of_one_copy():
    steps = filled(12, 12, copies=2, sequence=3).sample()[0].reshape(3, 4)
    assert sorted(steps.T.tolist()) == [[0, 2, 4], [1, 3, 5], [6, 8, 10], [7, 9, 11]]


def test_a_sequence_that_does_not_fit_is_refused():
    with pytest.raises(InputError, match="multiples of the sequence"):
        filled(8, 12, copies=2, sequence=4)


@pytest.mark.parametrize("sequence", [1, 2])
def test_a_group_of_copies_is_dealt_together(sequence):
    buffer = RolloutBuffer(24, 24, [()], [np.int32], seed=0, copies=6, sequence=sequence, group=3)
    for slot in range(24):
        buffer.insert([slot])
    (dealt,) = buffer.sample()
    groups = dealt.reshape(sequence, -1, 3)
    assert sorted(dealt) == list(range(24)) != dealt.tolist()
    assert (groups % 3 == [0, 1, 2]).all() and (np.diff(groups) == 1).all() and (np.diff(groups, axis=0) == 6).all()
