"""ONNX. MindSpore exports it for one batch size, and this module frees that size."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]
from mindspore import nn
from onnx import helper, numpy_helper

from msrl_compress.formats.tracing import Flat, exportable
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.engine import Input, leaves

_TRACED = (2, 3)  # a batch of 1 takes other paths through MindSpore


def write(cell: nn.Cell, inputs: Sequence[Input], input_names: Sequence[str], output_names: Sequence[str]) -> bytes:
    """Return `cell` as a model that takes the leaves of `inputs`, with any batch size."""
    with exportable(cell):
        model, other = (_export(cell, inputs, batch) for batch in _TRACED)
    graph = model.graph
    if [node.op_type for node in graph.node] != [node.op_type for node in other.graph.node]:
        raise InputError("The network's operators depend on the batch size. Write it for any batch, or use mindir.")
    _free_batch(graph, other.graph)
    ends = zip((*graph.input, *graph.output), (*input_names, *output_names), strict=True)
    _rename(graph, {end.name: name for end, name in ends})
    for end in (*graph.input, *graph.output):
        end.type.tensor_type.shape.dim[0].dim_param = "batch"
    return model.SerializeToString()


def runner(content: bytes) -> Callable[[Sequence[Array]], list[Array]]:
    """Return a function from a model's inputs to its outputs, on one thread of ONNX Runtime."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    names = [end.name for end in session.get_inputs()]
    return lambda arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def _export(cell: nn.Cell, inputs: Sequence[Input], batch: int) -> onnx.ModelProto:
    """Return MindSpore's model, with every constant as an initializer."""
    tensors = [ms.Tensor(np.zeros((batch, *leaf.shape[1:]), leaf.dtype)) for leaf in leaves(inputs)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        ms.onnx.export(Flat(cell, inputs), *tensors, file_name=str(path))
        model = onnx.load(path)
    graph = model.graph
    for node in [node for node in graph.node if node.op_type == "Constant"]:
        graph.initializer.append(node.attribute[0].t)
        graph.initializer[-1].name = node.output[0]
        graph.node.remove(node)
    return model


def _free_batch(graph: Any, other: Any) -> None:
    """Compute from the batch size each constant that differs between the two traces.

    It is either sizes, which grow evenly with the batch, or a block of rows that is repeated for each member.
    """
    nodes = []

    def constant(name: str, value: Any) -> str:
        graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def step(op: str, inputs: list[str], output: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def sizes(base: Array, growth: Array, name: str) -> str:
        if not nodes:
            step("Gather", [step("Shape", [graph.input[0].name], "shape"), constant("first", np.int64(0))], "batch")
        grown = step("Mul", ["batch", constant(f"{name} growth", growth.astype(np.int64))], f"{name} grown")
        return step("Add", [grown, constant(f"{name} base", base.astype(np.int64))], f"{name} sizes")

    for ours, theirs in list(zip(graph.initializer, other.initializer, strict=True)):
        name, small, large = ours.name, numpy_helper.to_array(ours), numpy_helper.to_array(theirs)
        if small.shape != large.shape:
            axis = (np.array(small.shape) != large.shape).astype(np.int64)
            block, second = np.split(small, _TRACED[0], int(axis.argmax()))
            if not np.array_equal(block, second):
                raise InputError("The network numbers a batch's rows, as `x[:, [2, 0]]` does. Use `ops.gather` there.")
            step("Tile", [constant(f"{name} block", block), sizes(1 - axis, axis, name)], name)
        elif small.tobytes() != large.tobytes():
            growth = large - small
            step("Cast", [sizes(small - _TRACED[0] * growth, growth, name)], name, to=ours.data_type)
        else:
            continue
        graph.initializer.remove(ours)
    nodes += list(graph.node)
    del graph.node[:]
    graph.node.extend(nodes)


def _rename(graph: Any, names: dict[str, str]) -> None:
    """Give the inputs and outputs their `names`, and number the rest, whose own would outweigh a small network."""
    names[""] = ""  # an optional input that is left out

    def short(name: str) -> str:
        return names.setdefault(name, str(len(names)))

    for item in (*graph.input, *graph.output, *graph.initializer):
        item.name = short(item.name)
    for node in graph.node:
        node.input[:], node.output[:] = [*map(short, node.input)], [*map(short, node.output)]
        node.ClearField("name")
    graph.name = "policy"
    del graph.value_info[:]
