import configparser
import dataclasses
import functools
import math
import os
import sys
import types
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn, ops

from msrl_algos_common import distributions
from msrl_core.environment import Space
from msrl_core.network import FullyConnectedNet
from msrl_core.policy import EpsilonGreedyPolicy
from msrl_engine_cpu.engine import CpuEngine
from msrl_engine_mindspore import graph, graph_cache
from msrl_engine_mindspore.fingerprint import Fingerprint, NoFingerprintError

SCALE = 1.0


TABLE = {"shift": np.float32([0.0])}
helpers = sys.modules["graph_cache_helpers"] = types.ModuleType("graph_cache_helpers")
helpers.gain = 1.0


@dataclasses.dataclass
class Options:
    power: int = 1


def scaled(x, by=1.0):
    return x * SCALE * by


class Users(nn.Cell):
    """Reads a value from each kind of place."""

    bias = 0.0

    def __init__(self):
        super().__init__()
        self.made_at, self.options, self.weights = os.sep, Options(), [np.float32([1.0])]
        self.inner = distributions.Categorical(Space((), np.int32, 0, 3))
        self.inner.extra = np.float32([0.0])

    def construct(self, x):
        y = scaled(ops.abs(x)) ** self.options.power * Tensor(self.weights[0]) * helpers.gain * math.sqrt(1)
        return y + self.bias + Tensor(TABLE["shift"]) + Tensor(self.inner.extra) + self.last(x)

    def last(self, x):
        return x * 0


@pytest.fixture
def exports(tmp_path, monkeypatch):
    """An empty cache, and the list of the exports made since."""
    made, compile_ = [], graph.write_mindir
    monkeypatch.setattr(graph_cache, "cache_directory", lambda: tmp_path)
    monkeypatch.setattr(graph, "write_mindir", lambda *arguments: made.append(1) or compile_(*arguments))
    return made


def assert_as_eager(cell, *inputs):
    expected = cell(*map(Tensor, inputs)).asnumpy()
    np.testing.assert_allclose(CpuEngine().compile(cell)(*inputs), expected, atol=1e-5)


def test_an_equal_cell_with_other_weights_is_not_exported_again(exports):
    for seed in (1, 2):
        ms.set_seed(seed)
        assert_as_eager(FullyConnectedNet(3, 4, 2), np.ones((5, 3), np.float32))
    assert len(exports) == 1


def test_a_graph_for_a_file_is_kept_too_but_no_engine_takes_it_unverified(exports):
    x, layers = np.ones((5, 3), np.float32), [nn.Dense(3, 2), nn.Dense(3, 2)]
    for layer in layers:
        assert {*map(id, graph.export(layer, [x]).parameters.values())} == {id(layer.weight), id(layer.bias)}
    assert len(exports) == 1
    assert_as_eager(layers[0], x)
    assert len(exports) == 2


def test_any_change_to_a_cell_or_its_inputs_is(exports):
    x, shared = np.linspace(-2, 2, 6, dtype=np.float32).reshape(2, 3), nn.Dense(3, 3)
    cells = [nn.LeakyReLU(0.1), nn.LeakyReLU(0.2), nn.Softmax(0), nn.Softmax(1)]
    cells += [nn.SequentialCell([shared, shared]), nn.SequentialCell([shared, nn.Dense(3, 3)])]
    for cell in cells:
        assert_as_eager(cell, x)
    assert_as_eager(cells[0], x[:1])
    noise = np.array([[0.5, 0.9]] * 2, np.float32)
    for epsilon in (0.4, 0.6):
        assert_as_eager(
            EpsilonGreedyPolicy(nn.Softmax(), 1, epsilon, epsilon, 1, 3), -x, np.zeros(1, np.float32), noise
        )
    assert len(exports) == len(cells) + 3


def test_an_attribute_that_graphs_do_not_read_may_change(exports, monkeypatch):
    monkeypatch.setattr(nn.Softmax, "unread_by_graphs", ("note",), raising=False)
    for note in (1, 2):
        cell = nn.Softmax()
        cell.note = note
        assert_as_eager(cell, np.ones((1, 2), np.float32))
    assert len(exports) == 1


CHANGES = {
    "global": lambda cell, patch: patch.setitem(globals(), "SCALE", 3.0),
    "default": lambda cell, patch: patch.setattr(scaled, "__defaults__", (3.0,)),
    "item": lambda cell, patch: patch.setitem(TABLE, "shift", np.float32([3.0])),
    "module": lambda cell, patch: patch.setattr(helpers, "gain", 3.0),
    "class": lambda cell, patch: patch.setattr(Users, "bias", 3.0),
    "method": lambda cell, patch: patch.setattr(Users, "last", lambda self, x: x),
    "dataclass": lambda cell, patch: patch.setattr(cell.options, "power", 3),
    "array": lambda cell, patch: cell.weights[0].fill(3),
    "library's array": lambda cell, patch: cell.inner.extra.fill(3),
    "operator": lambda cell, patch: patch.setattr(ops, "abs", ops.square),
}


def test_a_users_cell_is_exported_once_and_again_after_any_change_to_what_it_reads(exports):
    x = np.float32([2.0])
    assert [CpuEngine().compile(Users())(x) for _ in range(2)] == [2, 2] and len(exports) == 1
    for name, change in CHANGES.items():
        with pytest.MonkeyPatch.context() as patch:
            change(cell := Users(), patch)
            assert CpuEngine().compile(cell)(x) == cell(Tensor(x)).asnumpy() != 2, name
    exports.clear()
    assert CpuEngine().compile(Users())(x) == 2 and not exports


def test_a_cached_graph_follows_a_later_change(exports, monkeypatch):
    call = [CpuEngine().compile(Users()) for _ in range(2)]
    assert [each(np.ones(1)) for each in call] == [1, 1] and len(exports) == 1
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert call[1](np.ones(1)) == 5


def test_a_value_from_a_config_parser_is_read_anew(exports):
    parser = configparser.ConfigParser()

    class Configured(nn.Cell):
        def construct(self, x):
            return x * parser.getfloat("net", "gain")

    for gain in (2, 3):
        parser.read_dict({"net": {"gain": gain}})
        assert CpuEngine().compile(Configured())(np.ones(1)) == gain


def imports_late(x):
    from os import environ

    return x * len(environ)


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x * float(os.environ["SCALE"]),
        lambda x: x * float(Path("scale").read_text()),
        lambda x: x * np.load("scale.npy"),
        lambda x: x * np.random.rand(),  # noqa: NPY002
        lambda x: x * len(open("scale").name),  # noqa: SIM115, PTH123
        lambda x, read=functools.cache(scaled): read(x),  # noqa: B008
        lambda x, name="gain": x * getattr(helpers, name),
        imports_late,
    ],
)
def test_code_that_reads_the_outside_world_has_no_fingerprint(read):
    with pytest.raises(NoFingerprintError):
        Fingerprint(read, ())


def test_a_damaged_entry_is_exported_again(exports, tmp_path):
    x = np.ones((1, 2), np.float32)
    assert_as_eager(nn.Softmax(), x)
    (entry,) = (tmp_path / "graphs").iterdir()
    entry.write_bytes(entry.read_bytes()[:-5])
    assert_as_eager(nn.Softmax(), x)
    assert len(exports) == 2


def doubled(x, *_):
    return 2 * x


PATCHES = {
    "function": (distributions, "_joined", lambda parts: doubled(parts[0])),
    "method": (distributions.Categorical, "choose", lambda self, logits, mask, noise: doubled(logits)),
    "constant": (distributions, "ILLEGAL", 1e30),
    "operator": (ops, "argmax", ops.argmin),
}


@pytest.mark.parametrize("patch", PATCHES)
def test_patched_code_neither_uses_the_cache_nor_spoils_it(exports, monkeypatch, patch):
    def choose():
        cell = distributions.Categorical(Space((), np.int32, 0, 3))
        return CpuEngine().compile(cell.choose)(np.float32([[1, 2, 3]]), np.array([[False, True, True]]), None).tolist()

    def patched():
        with monkeypatch.context() as patches:
            patches.setattr(*PATCHES[patch])
            return choose()

    wanted = {"function": [[4]], "method": [[2, 4, 6]]}.get(patch, [[0]])
    assert [patched(), choose(), patched(), choose()] == [wanted, [[2]], wanted, [[2]]]


def test_a_cell_that_has_run_eagerly_finds_the_graph_of_one_that_has_not(exports):
    cell, x = FullyConnectedNet(3, 4, 2), np.ones((5, 3), np.float32)
    for _ in range(2):
        CpuEngine().bind(cell, x)
    assert len(exports) == 1
