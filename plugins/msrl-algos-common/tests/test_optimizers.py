import numpy as np
import pytest
from mindspore import Parameter, Tensor, nn, ops

from msrl_algos_common.optimizers import orthogonalised
from msrl_algos_common.updates import Descent
from msrl_core import InputError
from msrl_engine_cpu.engine import CpuEngine

MATRIX, VECTOR = np.float32([[1, 2], [3, 4]]), np.float32([5, 6])
GRADIENTS = np.float32([[0, 3], [-3, 0]]), np.float32([2, -4])
SIGNS = tuple(map(np.sign, GRADIENTS))


class Halving(nn.Optimizer):
    def __init__(self, params, learning_rate, share=0.5):
        super().__init__(learning_rate, params)
        self.share = share

    def construct(self, gradients):
        for weight, gradient in zip(self.parameters, gradients):  # noqa: B905 (a graph has no `strict`)
            ops.assign(weight, weight - self.share * self.get_lr() * gradient)


def quintic(x):
    for _ in range(5):
        x = 3.4445 * x - 4.775 * x**3 + 2.0315 * x**5
    return x


def steps(optimizer, count=2):
    weights = [Parameter(Tensor(value), name=name) for name, value in (("matrix", MATRIX), ("vector", VECTOR))]
    step = (engine := CpuEngine()).compile(Descent(weights, 0, optimizer))
    for _ in range(count):
        step(0.1, GRADIENTS)
    assert engine.name == "cpu"
    return [weight.asnumpy() for weight in weights]


@pytest.mark.parametrize(
    ("optimizer", "matrix", "vector"),
    [
        ({"beta1": 0.5}, MATRIX - 0.2 * SIGNS[0], VECTOR - 0.2 * SIGNS[1]),  # a constant gradient gives steps of 1
        ({"type": "AdamW", "weight_decay": 1}, 0.81 * MATRIX - 0.19 * SIGNS[0], VECTOR - 0.2 * SIGNS[1]),
        ({"type": "sgd", "momentum": 0.5}, MATRIX - 0.25 * GRADIENTS[0], VECTOR - 0.25 * GRADIENTS[1]),
        (
            {"type": "rmsprop", "decay": 0},  # the mean square is the last gradient's
            MATRIX - 0.2 * SIGNS[0],
            VECTOR - 0.2 * SIGNS[1],
        ),
        ("muon", MATRIX - 0.2 * 0.2 * 2**0.5 * quintic(0.5**0.5) * SIGNS[0], VECTOR - 0.2 * SIGNS[1]),
        ({"type": Halving, "share": 0.25}, MATRIX - 0.05 * GRADIENTS[0], VECTOR - 0.05 * GRADIENTS[1]),
    ],
)
def test_two_steps_at_a_rate_of_a_tenth(optimizer, matrix, vector):
    for got, expected in zip(steps(optimizer), (matrix, vector), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4)


@pytest.mark.parametrize("shape", [(3, 7), (7, 3), (4, 2, 2, 2)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_their_values(shape):
    update = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    left, values, right = np.linalg.svd(update.reshape(len(update), -1), full_matrices=False)
    evened = quintic(values / np.linalg.norm(values))
    assert np.all(abs(evened - 1) < 0.35)
    expected = (left * evened @ right).reshape(shape)
    np.testing.assert_allclose(orthogonalised(Tensor(update), 5).asnumpy(), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("optimizer", "reason"),
    [
        ("adm", "adam"),
        ({"type": "sgd", "lr": 0.1}, "Set algorithm.learning_rate"),
        ({"type": "adam", "momentum": 0.9}, "momentum"),
        ({"type": "adam", "beta1": 2}, "beta1"),
        ({"type": "muon", "weight_decay": -1}, "at least 0"),
        (nn.Dense, "subclass of Optimizer"),
    ],
)
def test_a_wrong_optimizer_is_refused(optimizer, reason):
    with pytest.raises(InputError, match=reason):
        steps(optimizer)
