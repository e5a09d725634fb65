"""ONNX, written from a Cell's exported graph. MindSpore's own exporter lacks many operators and a free batch size."""

from collections.abc import Sequence
from typing import Any

import onnxruntime  # type: ignore[import-untyped]
from mindspore import nn
from onnx import helper, numpy_helper

from msrl_compress.formats import Draft, Runner, Signature
from msrl_compress.formats.onnx.batch import TRACED, free_batch
from msrl_compress.formats.onnx.builder import OPSET, Builder, code_of
from msrl_compress.formats.onnx.translation import trace
from msrl_compress.formats.tracing import exportable
from msrl_core.engine import Input

_IR_VERSION = 8


def build(cell: nn.Cell, inputs: Sequence[Input], signature: Signature) -> Draft:
    """Return `cell` as a model that takes the leaves of `inputs`, with any batch size."""
    with exportable(cell):
        (builder, given, results), (other, *_) = (trace(cell, inputs, batch) for batch in TRACED)
    free_batch(builder, other, given[0])
    ends = [list(zip(given, signature.inputs, strict=True)), list(zip(results, signature.outputs, strict=True))]
    declared = [
        [helper.make_tensor_value_info(name, code_of(end.dtype), ["batch", *end.shape[1:]]) for end, name in side]
        for side in ends
    ]
    nodes, constants = _compact(builder, {end.name: name for side in ends for end, name in side})
    graph = helper.make_graph(nodes, "policy", declared[0], declared[1], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION)
    content = model.SerializeToString()
    return Draft(content, _runner(content))


def _runner(content: bytes) -> Runner:
    """Return a function from a model's inputs to its outputs, on one thread of ONNX Runtime."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    names = [end.name for end in session.get_inputs()]
    return lambda arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def _compact(builder: Builder, names: dict[str, str]) -> tuple[list[Any], list[Any]]:
    """Return the nodes that the named ends need, and their constants, each once. The rest of the names are numbers."""
    nodes = builder.needed(names)
    wanted = {name for node in nodes for name in node.input}
    names[""] = ""  # an optional input that is left out
    constants: dict[Any, Any] = {}
    for name, array in builder.constants.items():
        if name in wanted:
            content = array.dtype, array.shape, array.tobytes()
            names[name] = constants.setdefault(content, numpy_helper.from_array(array, str(len(names)))).name
    for node in nodes:
        for side in (node.input, node.output):
            side[:] = [names.setdefault(name, str(len(names))) for name in side]
    return nodes, list(constants.values())
