"""Presents a Cell to MindSpore's exporters: with flat inputs, packed weights, and operators that they get right."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

from mindspore import Tensor, nn, ops
from mindspore.ops.auto_generate import gen_ops_def

from msrl_compress.layers import layers_in, weight_names
from msrl_compress.packing import Unpack, pack
from msrl_core.engine import Input, layout, regroup
from msrl_engine_mindspore.parameters import numbered
from msrl_engine_mindspore.patches import compiler_fixes
from msrl_engine_mindspore.settings import using_mindspore


class Flat(nn.Cell):
    """Takes the leaves of `inputs`. Make a new one for each export, since MindSpore keeps a Cell's first graph."""

    def __init__(self, cell: nn.Cell, inputs: Sequence[Input]) -> None:
        super().__init__(auto_prefix=False)
        self.cell, self.slots = cell, layout(inputs)

    def construct(self, *flat: Tensor) -> Any:
        return self.cell(*regroup(self.slots, flat))


@contextlib.contextmanager
def exportable(cell: nn.Cell, packed: bool = True) -> Iterator[None]:
    """For a while, put the Cell in evaluation mode and, if `packed`, let each layer unpack its own weights."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(using_mindspore())
        stack.callback(cell.set_train, cell.training)
        cell.set_train(False)
        for layer in layers_in(cell) if packed else ():
            stack.enter_context(_unpacking(layer))
        stack.enter_context(numbered(list(cell.get_parameters())))
        stack.enter_context(compiler_fixes())
        yield


@contextlib.contextmanager
def exact_tanh() -> Iterator[None]:
    """Write tanh through the sigmoid. MindSpore's own is wrong by up to 1e-4, which a few layers make much more."""
    with (
        mock.patch.object(gen_ops_def, "tanh_op", _tanh),
        mock.patch.object(nn.Tanh, "construct", _tanh_layer),
        mock.patch.object(ops, "Tanh", _tanh_operator),
    ):
        yield


@contextlib.contextmanager
def _unpacking(layer: nn.Cell) -> Iterator[None]:
    kind, properties = type(layer), {}
    for name in weight_names(layer):
        weight = getattr(layer, name)
        if parts := pack(weight.asnumpy()):
            setattr(layer, f"packed_{name}", Unpack(parts, weight.shape))
            properties[name] = _PROPERTIES[name]
    object.__setattr__(layer, "__class__", type(kind.__name__, (kind,), properties) if properties else kind)
    try:
        yield
    finally:
        object.__setattr__(layer, "__class__", kind)
        for name in properties:
            delattr(layer, f"packed_{name}")


def _weight(self: Any) -> Tensor:
    return self.packed_weight()


def _weight_ih(self: Any) -> Tensor:
    return self.packed_weight_ih()


def _weight_hh(self: Any) -> Tensor:
    return self.packed_weight_hh()


_PROPERTIES = {"weight": property(_weight), "weight_ih": property(_weight_ih), "weight_hh": property(_weight_hh)}


def _tanh(x: Tensor) -> Tensor:
    return 2.0 * ops.sigmoid(2.0 * x) - 1.0


def _tanh_layer(self: Any, x: Tensor) -> Tensor:
    return _tanh(x)


def _tanh_operator() -> Any:
    return _tanh
