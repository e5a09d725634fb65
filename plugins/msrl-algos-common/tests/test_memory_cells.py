import math

import pytest
from mindspore import Tensor

from msrl_algos_common.memory.cells import LSTM, MinGRU


def test_an_lstm_step_by_hand():
    cell = LSTM(1, 1)
    cell.gates.weight.asnumpy()[...] = [[0, 0], [0, 0], [1, 2], [0, 0]]
    cell.gates.bias.asnumpy()[...] = 0, math.log(3) - 1, 0, -math.log(3)  # gates of 1/2, 3/4 and 1/4
    output, kept = cell(Tensor([[0.1]]), (Tensor([[0.2]]), Tensor([[0.8]])))
    expected = 0.75 * 0.8 + 0.5 * math.tanh(0.1 + 2 * 0.2)
    assert (kept.item(), output.item()) == pytest.approx((expected, 0.25 * math.tanh(expected)), rel=1e-3)


def test_a_mingru_step_by_hand():
    cell = MinGRU(1, 1)
    cell.gate.weight.asnumpy()[...], cell.gate.bias.asnumpy()[...] = math.log(3) / 2, 0
    cell.candidate.weight.asnumpy()[...], cell.candidate.bias.asnumpy()[...] = 3, 2
    assert cell(Tensor([[2.0]]), Tensor([[4.0]])).item() == pytest.approx(0.25 * 4 + 0.75 * 8, rel=1e-4)
