"""MindIR, MindSpore's own format."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mindspore as ms
from mindspore import nn

from msrl_compress.formats import Draft, Runner, Signature
from msrl_compress.formats.tracing import Flat, exact_tanh, exportable
from msrl_core.arrays import Array
from msrl_core.engine import Input, leaves
from msrl_engine_mindspore.graph import write_mindir


def build(cell: nn.Cell, inputs: Sequence[Input], signature: Signature) -> Draft:
    """Return `cell` as a model that takes the leaves of `inputs`, with any batch size. It takes them by position."""
    tensors = [ms.Tensor(shape=[None, *leaf.shape[1:]], dtype=ms.Tensor(leaf[:1]).dtype) for leaf in leaves(inputs)]
    with tempfile.TemporaryDirectory() as folder, exportable(cell), exact_tanh():
        path = Path(folder, "model.mindir")
        write_mindir(Flat(cell, inputs), tensors, str(path), _shorten)
        content = path.read_bytes()
    return Draft(content, _runner(content))


def _runner(content: bytes) -> Runner:
    """Return a function from a model's inputs to its outputs."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.mindir")
        path.write_bytes(content)
        graph = nn.GraphCell(ms.load(str(path)))

    def run(arrays: Sequence[Array]) -> list[Array]:
        results = graph(*map(ms.Tensor, arrays))
        return [result.asnumpy() for result in (results if isinstance(results, tuple | list) else (results,))]

    return run


def _shorten(model: Any) -> None:
    """Number the values and drop the notes on where each came from, which take 300 bytes an operator."""
    if model.functions:  # these refer to each other by name
        return
    graph, names = model.graph, dict[str, str]()
    graph.name = "g"
    for parameter in graph.parameter:  # MindSpore finds its value by what follows the colon
        names[parameter.name] = f"g:{parameter.name.partition(':')[2]}"

    def short(name: str) -> str:
        return names.setdefault(name, f"g:{len(names)}")

    for item in (*graph.input, *graph.output, *graph.parameter):
        item.name = short(item.name)
    for node in graph.node:
        node.input[:], node.output[:] = [*map(short, node.input)], [*map(short, node.output)]
        for field in ("name", "domain", "node_attr"):
            node.ClearField(field)
