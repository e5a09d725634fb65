import mindspore as ms
import numpy as np

from msrl_buffers_uniform import ReplayBuffer, UniformReplayBuffer
from msrl_core.testing import BufferSuite


class TestUniform(BufferSuite):
    buffer = UniformReplayBuffer


def test_each_element_is_equally_likely():
    buffer = UniformReplayBuffer(30_000, 10, [()], [np.int32], seed=0)
    for number in range(3):
        buffer.insert([number])
    np.testing.assert_allclose(np.bincount(buffer.sample()[0]), 10_000, atol=4 * 82)  # sqrt(30000 * 1/3 * 2/3) = 82


def test_takes_mindspore_types_and_tensors():
    buffer = ReplayBuffer(10, 10000, [(4,), (1,)], [ms.float32, ms.int32])
    storage = buffer.insert([ms.Tensor([1, 2, 3, 4], ms.float32), ms.Tensor([7], ms.int32)])
    assert [field.shape for field in storage] == [(10000, 4), (10000, 1)]
    states, actions = buffer.sample()
    assert (states.tolist(), actions.tolist()) == ([[1, 2, 3, 4]] * 10, [[7]] * 10)
    assert (states.dtype, actions.dtype) == (np.float32, np.int32)
