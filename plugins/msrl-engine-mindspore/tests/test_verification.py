"""Compiled code gives what the user wrote, or the Cell runs eagerly."""

import math
import random
import types

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from msrl_core.discovery import installed_registry
from msrl_engine_cpu import engine as cpu
from msrl_engine_cpu.engine import CpuEngine
from msrl_engine_mindspore.eager import EagerEngine
from msrl_engine_mindspore.jit import JitEngine

X = np.float32([[1, -2, 4], [8, 0.5, -1]])
GAIN = 2.0


def parameter(*values):
    return ms.Parameter(ms.Tensor(np.float32(values)), name="weight")


class Written(nn.Cell):
    """Each method is ordinary Python that MindSpore's compiler reads otherwise."""

    def __init__(self):
        super().__init__()
        self.weight = parameter(1, 1, 1)

    def matching_names(self, x):
        axis, found = 1, x.min(0)
        return x * 2**-1, x.argmax(), x.max(axis)[0], found[1], x.transpose(0, 1), x.max(-1, True)[0]

    def residual(self, x):
        h = ops.exp(x)
        h += x
        h.mul_(2)
        return h.sum()

    def gradient(self, x):
        return ms.grad(self.residual)(x)

    def backwards(self, x):
        return (x[:, 2:0:-1] * x[::-1, :2]).sum() + ops.gather(x, ms.Tensor([-1]), 1).sum()

    def backwards_gradient(self, x):
        return ms.grad(self.backwards)(x)

    def alias(self, x):
        h = x * 2
        skip = h
        h += 1
        return h + skip

    def shared(self, x):
        h = x * 2
        same = h
        h.add_(1)
        return same

    def by_hand(self, x):
        for weight in (self.weight,):
            weight -= x[0]
        return x * 1

    def twice(self, x):
        ops.assign(self.weight, x[0])
        ops.assign(self.weight, self.weight * 2)
        return self.weight + 1

    def overwrites(self, x):
        h = x * 1
        total = h * h + x * self.weight
        h[0] = 7.0
        ops.assign(self.weight, self.weight * 10)
        return total.sum()

    def overwritten_gradient(self, x):
        return ms.grad(self.overwrites)(x)

    def copies(self, x):
        h = x * 2
        flat = h.reshape(-1)
        h.copy_(x * 3)
        h.copy_(h)
        return h.sum() + flat.sum()

    def copies_into_views(self, x):
        h = x * 1
        h[:, 1].copy_(x[:, 0] * 10)
        h[1].copy_(x[0])
        return h

    def copies_gradient(self, x):
        return self.copies(x), ms.grad(self.copies)(x)

    def widened(self, x):
        least_at = x.argmin(-1)
        least_at *= 2
        return least_at

    def cubes(self, x):
        return (x * x * x).sum()

    def slopes(self, x):
        return ms.grad(self.cubes)(x).sum()

    def curvature(self, x):
        return ms.grad(self.slopes)(x)

    def masks(self, x):
        return (x > 2) + (x < 0)

    def renamed(this, x):
        return x * this.weight

    def branch(self, x):
        return x * 0.5 if x.sum() > 100 else x


@pytest.fixture(params=[CpuEngine, JitEngine])
def engine(request):
    return request.param()


def test_common_spellings_keep_their_meaning_and_stay_compiled(engine):
    name = engine.name
    half, flat, greatest, least_at, swapped, kept = engine.compile(Written().matching_names)(X)
    assert (half.tolist(), swapped.tolist()) == ((X / 2).tolist(), X.T.tolist())
    assert (flat, greatest.tolist(), least_at.tolist(), kept.tolist()) == (3, [4, 8], [0, 0, 1], [[4], [8]])
    np.testing.assert_allclose(engine.compile(Written().gradient)(X), 2 * np.exp(X) + 2, rtol=1e-5)
    assert engine.compile(Written().alias)(X).tolist() == (4 * X + 1).tolist()
    assert engine.name == name


@pytest.mark.parametrize("name", ["eager", "cpu", "mindspore"])
def test_gradients_that_eager_mindspore_gets_wrong(name):
    engine = installed_registry().find("engine", name).load()()
    # The sum is x02 x10 + x01 x11 + x12 x00 + x11 x01 + x02 + x12.
    assert engine.compile(Written().backwards_gradient)(X).tolist() == [[-1, 1, 9], [4, -4, 2]]
    assert engine.compile(Written().overwritten_gradient)(X).tolist() == (2 * X + 1).tolist()
    assert engine.compile(Written().curvature)(X).tolist() == (6 * X).tolist()
    assert name != "cpu" or engine.name == "cpu"


def test_a_copy_into_a_computed_tensor_keeps_the_gradient_of_its_earlier_views():
    _, gradient = EagerEngine().compile(Written().copies_gradient)(X)
    assert (gradient == 3 + 2).all()


def test_a_copy_into_a_column_or_a_later_row_is_written(engine):
    expected = [[X[0, 0], 10 * X[0, 0], X[0, 2]], X[0].tolist()]
    assert all(each.compile(Written().copies_into_views)(X).tolist() == expected for each in (engine, EagerEngine()))


def test_integers_are_as_wide_as_in_eager_mindspore(engine):
    compiled, eager = (each.compile(Written().widened)(X) for each in (engine, EagerEngine()))
    assert (compiled.tolist(), compiled.dtype) == ([2, 4], eager.dtype)


def test_what_the_compiler_gets_wrong_or_refuses_runs_eagerly(engine):
    assert engine.compile(Written().shared)(X).tolist() == (2 * X + 1).tolist()
    assert engine.compile(Written().masks)(X).tolist() == [[False, True, True], [True, False, True]]
    assert engine.compile(Written().renamed)(X).tolist() == X.tolist()
    branch = engine.compile(Written().branch)
    assert (branch(X)[0, 0], branch(X * 100)[0, 0]) == (1, 50)


def test_writes_to_parameters_happen_once_a_call_and_not_in_binding(engine):
    cell = Written()
    run, _ = engine.bind(cell.by_hand, X)
    assert cell.weight.asnumpy().tolist() == [1, 1, 1]
    run()
    assert cell.weight.asnumpy().tolist() == [0, 3, -3]
    assert engine.compile(cell.twice)(X).tolist() == [3, -3, 9]


@pytest.mark.parametrize("fault", ["output", "write"])
def test_a_small_fault_in_an_engine_is_found(monkeypatch, fault):
    class Step(nn.Cell):
        def __init__(self):
            super().__init__()
            self.weight = parameter(100, 100, 100)

        def construct(self, x):
            ops.assign(self.weight, self.weight + x[0])
            return ops.relu(x)

    def lower(*arguments):
        run, outputs = right(*arguments)

        def spoiled():
            run()
            (outputs[0] if fault == "output" else cell.weight.asnumpy())[..., 2] += 0.02

        return type(right(*arguments))(spoiled, outputs)

    cell, engine, right = Step(), CpuEngine(), cpu.lower
    monkeypatch.setattr(cpu, "lower", lower)
    assert engine.compile(cell)(X).tolist() == [[1, 0, 4], [8, 0.5, 0]]
    assert cell.weight.asnumpy().tolist() == [101, 98, 104]
    assert engine.name == "cpu+eager"


class Remembers(nn.Cell):
    shift = 0.0

    def __init__(self):
        super().__init__()
        self.calls, self.seen, self.generator = 0, [], np.random.default_rng(0)
        self.scale, self.power, self.table = 1.0, 1, {"scale": 1.0}
        self.settings, self.factors = types.SimpleNamespace(scale=1.0), [1.0]
        self.array, self.tensor, self.inner = np.ones(1, np.float32), ms.Tensor([1.0]), nn.LeakyReLU(0.5)
        self.unread = 0

    def counts(self, x):
        self.calls += 1
        return x * self.calls

    def appends(self, x):
        self.seen.append(1)
        return x * len(self.seen)

    def own_noise(self, x):
        return x * 0 + self.generator.random()

    def python_noise(self, x):
        return x * 0 + random.random()

    def numpy_noise(self, x):
        return x * 0 + ms.Tensor(np.random.rand(1).astype(np.float32))  # noqa: NPY002

    def construct(self, x):
        scale = self.scale * self.table["scale"] * self.settings.scale * self.factors[0] * GAIN
        array = 1 if self.array is None else ms.Tensor(self.array)
        return self.inner(x) * scale * array * self.tensor + self.shift

    def repeats(self, x):
        for _ in range(self.power):
            x = x * 2
        return x * math.sqrt(self.scale)


def test_a_cell_that_changes_python_state_sees_only_real_calls():
    def three(method):
        call = CpuEngine().compile(method)
        return [call(np.ones(1)).item() for _ in range(3)]

    assert three(Remembers().counts) == three(Remembers().appends) == [1, 2, 3]
    assert three(Remembers().own_noise) == pytest.approx(np.random.default_rng(0).random(3))
    random.seed(5)
    expected = random.Random(5)
    assert three(Remembers().python_noise) == pytest.approx([expected.random() for _ in range(3)])
    np.random.seed(5)  # noqa: NPY002
    assert three(Remembers().numpy_noise) == pytest.approx(np.random.RandomState(5).rand(3))


CHANGES = {
    "attribute": lambda cell, value: setattr(cell, "scale", value),
    "item": lambda cell, value: cell.table.update(scale=value),
    "object": lambda cell, value: setattr(cell.settings, "scale", value),
    "array": lambda cell, value: cell.array.fill(value),
    "tensor": lambda cell, value: setattr(cell, "tensor", ms.Tensor([value])),
    "global": lambda cell, value: globals().update(GAIN=2 * value),
    "list": lambda cell, value: cell.factors.__setitem__(0, value),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_bound_call_follows_a_value_that_keeps_changing(change, monkeypatch):
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    cell, engine = Remembers(), CpuEngine()
    cell.array = cell.array if change == "array" else None
    run, (result,) = engine.bind(cell, np.float32([1]))
    for value in np.arange(1, 12.0).tolist():
        CHANGES[change](cell, value)
        run()
        assert result == 2 * value
    assert engine.name == ("cpu+eager" if change in ("list", "array", "object") else "cpu")


def test_a_bound_call_follows_layers_defaults_and_loop_counts(engine):
    cell = Remembers()
    call, repeats = engine.compile(cell), engine.compile(cell.repeats)
    assert (call([-1.0]), repeats([1.0])) == (-1, 2)
    cell.inner.alpha, cell.shift = 0.25, 10.0
    assert call([-1.0]) == 9.5
    cell.inner = nn.ReLU()
    assert call([-1.0]) == 10
    for cell.power, cell.scale in ((3, 4.0), (2, 9.0)):
        assert repeats([1.0]) == 2**cell.power * math.sqrt(cell.scale)


def test_an_attribute_that_the_code_does_not_read_costs_nothing(monkeypatch):
    cell, engine = Remembers(), CpuEngine()
    run, (result,) = engine.bind(cell, np.float32([1]))
    monkeypatch.setattr(cpu, "lower", None)
    cell.unread, cell.calls, cell.scale = 1, 2, 1.0
    run()
    assert result == 2


def test_a_closure_is_followed():
    class Scaled(nn.Cell):
        def construct(self, x):
            return x * scale

    scale, call = 2.0, CpuEngine().compile(Scaled())
    assert call([1.0]) == 2
    scale = 3.0
    assert call([1.0]) == 3
