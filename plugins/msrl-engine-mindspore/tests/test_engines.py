"""What every engine promises, and a guard for each thing that MindSpore gets wrong without an error."""

import copy
import random

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from msrl_core import InputError
from msrl_core.discovery import installed_registry
from msrl_core.engine import seed_weights
from msrl_engine_cpu.engine import CpuEngine
from msrl_engine_mindspore import graph
from msrl_engine_mindspore.eager import EagerEngine
from msrl_evaluation.agents import padded_size


@pytest.fixture(params=[entry.name for entry in installed_registry().entries("engine")])
def engine(request):
    return installed_registry().find("engine", request.param).load()()


def floats(*values):
    return np.array(values, np.float32)


def parameter(*values, name="weight"):
    return ms.Parameter(ms.Tensor(floats(*values)), name=name)


class Scale(nn.Cell):
    def __init__(self, *weight):
        super().__init__()
        self.weight, self.offset = parameter(*weight), 0.0

    def construct(self, x):
        return x * self.weight + self.offset

    def mixed(self, pair, absent, number):
        assert absent is None
        return pair[0] * self.weight, pair[1], number * 2

    def bump(self, x, y):
        x += y
        return x

    def swap(self, x, y):
        return y, x

    def nested(self, x):
        return x, (x, x)


class Descent(nn.Cell):
    def __init__(self):
        super().__init__()
        self.net, self.idle = Scale(1, 2), parameter(3, name="idle")
        self.optimizer = nn.Adam(self.net.trainable_params(), 0.5)

    def construct(self, gradient):
        self.optimizer((gradient,))
        ops.exp(self.idle)  # unused, after the last write: MindSpore's compiler then drops the step
        return self.idle * 2

    def rate_only(self, x):
        ops.assign(self.optimizer.learning_rate, x[0])
        return self.optimizer.parameters[0] * self.optimizer.global_step


class Counter(nn.Cell):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = (parameter(value, name=name) for value, name in zip((1, 2, 4), "abc", strict=True))

    def construct(self, x):
        total = self.a + self.b
        ops.assign(self.a, total + self.b)
        result = total + self.a
        ops.assign(self.b, self.a + x)
        self.c + self.a  # unused: MindSpore's compiler then drops the write to b
        return self.c + result


class Pair(nn.Cell):
    def __init__(self):
        super().__init__(auto_prefix=False)
        self.first, self.second = Scale(2), Scale(3)

    def construct(self, x):
        return self.first(x), self.second(x)


class Squash(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layer = nn.Tanh()

    def construct(self, x):
        return ops.tanh(x), self.layer(x)


def test_compile_converts_arguments_and_returns_new_arrays(engine):
    cell = Scale(2, 3)
    call = engine.compile(cell)
    first = call(np.array([1.0, 1.0]))
    assert call(ms.Tensor(floats(2, 2))).tolist() == [4, 6]
    assert (first.tolist(), first.dtype) == ([2, 3], np.float32)
    assert call(np.ones((3, 2))).shape == (3, 2)
    scaled, pixels, number = engine.compile(cell.mixed)((floats(1, 2), np.uint8([7])), None, 0.25)
    assert (scaled.tolist(), pixels.tolist(), pixels.dtype) == ([2, 6], [7], np.uint8)
    assert (number, number.dtype, number.shape) == (0.5, np.float32, ())


def test_an_output_may_be_an_input_and_is_written_last(engine):
    x, y = floats(1, 2), floats(3, 4)
    bound = engine.bind(Scale(1).swap, x, y, into=(x, y))
    bound.run()
    assert (x.tolist(), y.tolist()) == ([3, 4], [1, 2])
    assert bound.outputs[0] is x


def test_inputs_are_not_overwritten(engine):
    x = floats(1, 2)
    run, (result,) = engine.bind(Scale(1).bump, x, floats(10, 10))
    run()
    run()
    assert (x.tolist(), result.tolist()) == ([1, 2], [11, 12])


def test_an_optimizer_step_survives_an_unused_read_and_binding_takes_none(engine):
    cell = Descent()
    run, (result,) = engine.bind(cell, floats(1, 4))
    view = cell.net.weight.asnumpy()
    assert (view.tolist(), cell.optimizer.global_step.asnumpy()[0]) == ([1, 2], 0)
    run()
    assert result == 6
    np.testing.assert_allclose(view, [0.5, 1.5], atol=1e-5)  # Adam's first step is its learning rate


def test_a_plain_write_survives_an_unused_read(engine):
    cell = Counter()
    assert engine.compile(cell)(floats(10)) == 12
    assert [part.asnumpy()[0] for part in (cell.a, cell.b)] == [5, 15]


def test_a_graph_that_has_lost_a_step_is_not_used(monkeypatch):
    def without_anchor(cell, inputs):
        def call(x):
            return cell(x)

        return call, parameter(0, name="anchor")

    monkeypatch.setattr(graph, "entry_point", without_anchor)
    cell, engine = Descent(), CpuEngine()
    engine.compile(cell)(floats(1, 4))
    assert engine.name == "cpu+eager"
    np.testing.assert_allclose(cell.net.weight.asnumpy(), [0.5, 1.5], atol=1e-5)


def test_an_optimizer_may_be_read_without_being_called(engine):
    cell = Descent()
    assert engine.compile(cell.rate_only)(floats(7, 0)).tolist() == [0, 0]
    assert cell.optimizer.learning_rate.asnumpy() == 7


def test_a_read_is_moved_before_a_write_that_it_must_not_see():
    nodes = [
        graph.Node("UpdateState", ("start",), "early", None, {}),
        graph.Node("Assign", ("weight", "x", "early"), "written", None, {}),
        graph.Node("Load", ("weight", "early"), "old", None, {}),
    ]
    assert [node.output for node in graph._loads_first(nodes)] == ["early", "old", "written"]


LOADERS = {
    "set_data": lambda cell, source: cell.weight.set_data(source.weight),
    "assign_value": lambda cell, source: cell.weight.assign_value(source.weight),
    "load_param_into_net": lambda cell, source: ms.load_param_into_net(cell, source.parameters_dict()),
    "load_state_dict": lambda cell, source: cell.load_state_dict(source.state_dict()),
    "assign": lambda cell, source: ops.assign(cell.weight, source.weight),
}


def test_loading_weights_reaches_a_bound_call_and_shares_no_memory(engine):
    cell = Scale(0)
    run, (result,) = engine.bind(cell, floats(1))
    for value, (name, load) in enumerate(LOADERS.items(), 1):
        source = Scale(value)
        load(cell, source)
        source.weight.asnumpy()[...] = -1
        run()
        assert result == value, name
    with pytest.raises(InputError, match="bound with shape"):
        cell.weight.set_data(ms.Tensor(floats(1, 2)))


def test_copies_of_a_bound_cell_are_separate(engine):
    cell, loaded = Scale(5), Scale(0)
    engine.bind(cell, floats(1))
    copied = copy.deepcopy(cell)
    ms.load_param_into_net(loaded, cell.parameters_dict())
    cell.weight.asnumpy()[...] = 6
    assert [engine.compile(each)(floats(1)) for each in (cell, copied, loaded)] == [6, 5, 5]


def test_a_view_of_a_bound_parameter_is_never_stale():
    cell = Scale(*[0] * 10_000)
    EagerEngine().bind(cell, floats(1))
    view = cell.weight.asnumpy()
    for step in range(1, 200):
        ops.assign(cell.weight, cell.weight + 1)
        assert view[-1] == step


def test_a_new_binding_sees_changed_attributes(engine):
    cell = Scale(1)
    assert engine.compile(cell)(floats(1)) == 1
    cell.offset = 5.0
    assert engine.compile(cell)(floats(1)) == 6


def test_parameters_may_share_a_name_and_keep_it(engine):
    cell = Pair()
    assert engine.compile(cell)(floats(1)) == (2, 3)
    if engine.name != "eager":  # there MindSpore itself renames them
        assert [cell.first.weight.name, cell.second.weight.name] == ["weight", "weight"]


def test_tanh_stays_within_one(engine):
    x = np.linspace(-12, 12, 20_001)
    for result in engine.compile(Squash())(x):
        assert np.abs(result).max() <= 1
        np.testing.assert_allclose(result, np.tanh(x), atol=1e-6)


class Saturated(nn.Cell):
    def construct(self, x):
        return ms.grad(self.total)(x)

    def total(self, x):
        return 1e4 * (ops.tanh(5 + 0.1 * x) + ops.Tanh()(6 + 0.1 * x)).sum()


def test_the_reference_has_the_gradient_of_a_saturated_tanh():
    x = np.float32([-1, 0, 2])
    expected = 1e3 * (np.cosh(5 + 0.1 * x) ** -2 + np.cosh(6 + 0.1 * x) ** -2)
    np.testing.assert_allclose(EagerEngine().compile(Saturated())(x), expected, rtol=1e-4)


class Doubling(nn.Cell):
    def construct(self, x):
        return 2 * x


class Child(Doubling):
    def construct(self, x):
        return super().construct(x) + 1


class Grandchild(Child):
    pass


def test_an_inherited_call_of_super_is_compiled(engine):
    name = engine.name
    assert engine.compile(Grandchild())(np.float32([3])).tolist() == [7] and engine.name == name


class Terse(Doubling):
    def __init__(s):
        super().__init__()
        s.step = 1

    def construct(s, x):
        return super().construct(x) + s.step


def test_a_method_is_compiled_whatever_it_calls_self(engine):
    name = engine.name
    assert engine.compile(Terse())(np.float32([3])).tolist() == [7] and engine.name == name


def test_export_leaves_mindspore_as_it_was():
    level = ms.get_context("jit_syntax_level")
    assert "Mul" in {node.op for node in graph.export(Scale(2), [floats(1)]).nodes}
    assert ms.get_context("jit_syntax_level") == level


def test_bad_bindings_name_their_fix(engine):
    cell, x = Scale(1), floats(1, 2)
    for message, bind in {
        "C-contiguous": lambda: engine.bind(cell, np.zeros((2, 2), np.float32)[:, 0]),
        "NumPy arrays": lambda: engine.bind(cell, 1.0),
        "nn.Cell": lambda: engine.bind(ops.relu, x),
        "flat tuple": lambda: engine.bind(cell.nested, x),
        "same type and size": lambda: engine.bind(cell, x, into=[np.zeros(2)]),
        "2 arrays": lambda: engine.bind(cell, x, into=[x, x]),
    }.items():
        with pytest.raises(InputError, match=message):
            bind()


def test_seeding_weights_repeats_and_leaves_the_global_generators_alone():
    def weights(seed, seeder=seed_weights):
        seeder(seed)
        return nn.Dense(3, 2).weight.asnumpy().tolist()

    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]  # noqa: NPY002

    before = states()
    assert weights(1) == weights(1) != weights(2)
    assert states() == before
    assert weights(2, ms.set_seed) == weights(2, ms.set_seed)


def test_a_batch_is_padded_to_a_power_of_four():
    assert [padded_size(rows) for rows in (1, 2, 4, 5, 16, 17, 64, 65, 257)] == [1, 4, 4, 16, 16, 64, 64, 256, 1024]
