import collections
import copy
import dataclasses
import subprocess
import sys
import types

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

from msrl_core import state
from msrl_state import adoption, walk

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(slots=True)
class Box:
    layer: object


@pytest.fixture(autouse=True)
def _installed():
    adoption.install()


class Holder(nn.Cell):
    def __init__(self, wrap):
        super().__init__()
        self.head, self.held = nn.Dense(1, 1), wrap(nn.Dense(1, 1), nn.Dense(1, 1))


CONTAINERS = {
    "held.1": lambda a, b: [a, b],
    "held.b": lambda a, b: {"a": a, "b": b},
    "held.7.0": lambda a, b: {3: a, 7: (b, a)},
    "held.0.1": lambda a, b: [collections.deque([a, b])],
    "held.0.0.1": lambda a, b: [[{b, a}]],
    "held.second": Pair,
    "held.1.layer": lambda a, b: (Box(a), Box(b)),
    "held.y": lambda a, b: types.SimpleNamespace(x=a, y=b),
    "held.last": lambda first, last: lambda x: last(first(x)),
}


@pytest.mark.parametrize("path", CONTAINERS)
def test_layers_in_any_container_are_trained_copied_and_saved(path):
    network, other = Holder(CONTAINERS[path]), Holder(CONTAINERS[path])
    named = dict(network.parameters_and_names())
    assert list(named)[:2] == ["head.weight", "head.bias"] and len(named) == 6 and f"{path}.weight" in named
    assert len(nn.SGD(network.trainable_params()).parameters) == 6  # it refuses names that clash
    assert all(cell.training for cell in walk.cells(network.set_train()).values())
    state.restore({"net": other}, state.save({"net": network}))
    assert walk.parameters(other)[f"{path}.weight"].item() == named[f"{path}.weight"].item()
    if not callable(network.held):  # Python does not copy functions
        assert not set(map(id, copy.deepcopy(network).get_parameters())) & set(map(id, named.values()))


def test_a_layer_that_refers_to_its_parent_does_not_own_it():
    class Child(nn.Cell):
        def __init__(self, parent):
            super().__init__()
            self.layer, self.parent = nn.Dense(1, 1), [parent]

    class Parent(nn.Cell):
        def __init__(self):
            super().__init__()
            self.layer, self.children_ = nn.Dense(1, 1), [Child(self)]

    parent = Parent()
    assert (len(parent.trainable_params()), len(parent.children_[0].trainable_params())) == (4, 2)


def test_a_cell_that_refers_to_the_networks_of_an_algorithm_does_not_own_them():
    @adoption.declare_part
    class Networks:
        actor = None

    networks = Networks()
    networks.actor = nn.Dense(1, 1)
    assert len(Holder(lambda *_: networks).trainable_params()) == 2


def test_an_optimiser_keeps_the_keys_that_it_had_before_contained_layers_were_trained():
    network = Holder(lambda a, b: [a, b])
    before = adoption.optimizer_parts(nn.Adam(network.head.trainable_params()))
    after = adoption.optimizer_parts(nn.Adam(network.trainable_params()))
    assert {key: after[key].name for key in before} == {key: part.name for key, part in before.items()}
    state.restore(after, state.save(before))


def test_a_named_optimiser_takes_a_checkpoint_without_contained_layers():
    network = Holder(lambda a, b: [a, b])
    before, after = nn.Adam(network.head.trainable_params()), nn.Adam(network.trainable_params())
    before.moment1[0].asnumpy()[...] = 3
    state.restore({"adam": after}, state.save({"adam": before}))
    assert [moment.item() for moment in after.moment1] == [3, 0, 0, 0, 0, 0]


def test_buffers_are_saved_even_if_they_are_infinite_or_strided():
    def build(top):
        cell = Holder(lambda *_: None)
        cell.register_buffer("mask", ms.Tensor(np.array([[top, -np.inf], [0, 0]], np.float32)).T)
        return cell

    saved, other = state.save({"net": build(5)}), build(0)
    state.restore({"net": other}, saved)
    assert other.mask.asnumpy().tolist() == [[5, 0], [-np.inf, 0]]
    assert all(np.isfinite(array).all() for array in saved.values())


def test_walking_imports_no_mindspore():
    script = "import sys; from msrl_state import walk; x = [[]]; x.append(x); print(len(list(walk.walk(x))), 'mindspore' in sys.modules)"  # noqa: E501
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["2", "False"]
