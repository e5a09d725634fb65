"""ONNX, written from a Cell's exported graph. MindSpore's own exporter lacks many operators and a free batch size."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from mindspore import nn
from onnx import helper, numpy_helper

from msrl_compress.formats.onnx.batch import TRACED, free_batch
from msrl_compress.formats.onnx.builder import Builder, Value, code_of
from msrl_compress.formats.onnx.translation import translate
from msrl_compress.formats.tracing import exportable
from msrl_core.arrays import Array
from msrl_core.engine import Input, layout, leaves, regroup
from msrl_engine_mindspore.graph import export

_OPSET, _IR_VERSION = 17, 8


def write(cell: nn.Cell, inputs: Sequence[Input], input_names: Sequence[str], output_names: Sequence[str]) -> bytes:
    """Return `cell` as a model that takes the leaves of `inputs`, with any batch size."""
    with exportable(cell):
        (builder, given, results), (other, *_) = (_trace(cell, inputs, batch) for batch in TRACED)
    free_batch(builder, other, given[0])
    ends = [list(zip(given, input_names, strict=True)), list(zip(results, output_names, strict=True))]
    declared = [
        [helper.make_tensor_value_info(name, code_of(end.dtype), ["batch", *end.shape[1:]]) for end, name in side]
        for side in ends
    ]
    nodes, constants = _compact(builder, {end.name: name for side in ends for end, name in side})
    graph = helper.make_graph(nodes, "policy", declared[0], declared[1], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
    return model.SerializeToString()


def runner(content: bytes) -> Callable[[Sequence[Array]], list[Array]]:
    """Return a function from a model's inputs to its outputs, on one thread of ONNX Runtime."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    names = [end.name for end in session.get_inputs()]
    return lambda arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def _trace(cell: nn.Cell, inputs: Sequence[Input], batch: int) -> tuple[Builder, list[Value], list[Value]]:
    """Return the operators of `cell` for one batch size, and its inputs and outputs."""
    arrays = [np.zeros((batch, *leaf.shape[1:]), leaf.dtype) for leaf in leaves(inputs)]
    builder, given = Builder(), [Value(f"input{i}", array.shape, array.dtype) for i, array in enumerate(arrays)]
    returned = translate(export(cell, regroup(layout(inputs), arrays)), given, builder)
    results = returned if isinstance(returned, tuple) else (returned,)
    return builder, given, [Value(builder.add("Identity", each), each.shape, each.dtype) for each in results]


def _compact(builder: Builder, names: dict[str, str]) -> tuple[list[Any], list[Any]]:
    """Return the nodes that the named ends need, and their constants, each once. The rest of the names are numbers."""
    wanted, nodes = set(names), []
    for node in reversed(builder.nodes):
        if wanted.intersection(node.output):
            wanted.update(node.input)
            nodes.append(node)
    names[""] = ""  # an optional input that is left out
    constants: dict[Any, Any] = {}
    for name, array in builder.constants.items():
        if name in wanted:
            content = array.dtype, array.shape, array.tobytes()
            names[name] = constants.setdefault(content, numpy_helper.from_array(array, str(len(names)))).name
    for node in reversed(nodes):
        for side in (node.input, node.output):
            side[:] = [names.setdefault(name, str(len(names))) for name in side]
    return nodes[::-1], list(constants.values())
