"""A C99 header, written from the ONNX operators of a Cell's graph for a batch of one."""

from collections.abc import Sequence

from mindspore import nn

from msrl_compress.formats import Runner, Signature
from msrl_compress.formats.c.header import Interface
from msrl_compress.formats.c.operators import translate
from msrl_compress.formats.c.program import Program
from msrl_compress.formats.c.running import find_compiler, runner
from msrl_compress.formats.onnx.translation import trace
from msrl_compress.formats.tracing import exportable
from msrl_core.engine import Input


def build(cell: nn.Cell, inputs: Sequence[Input], signature: Signature) -> tuple[bytes, Runner]:
    """Return `cell` as a header that takes one row of the leaves of `inputs`."""
    compiler = find_compiler()
    with exportable(cell, packed=False):
        builder, given, results = trace(cell, inputs, batch=1)
    program, interface = Program(), Interface(signature, given, results)
    values = builder.constants | {
        value.name: field.tensor for value, field in zip(given, interface.inputs, strict=True)
    }
    translate(program, builder.needed(result.name for result in results), values)
    for result, field in zip(results, interface.outputs, strict=True):
        program.loop("{0} = {1};", field.tensor, values[result.name])
    text = interface.header(program)
    return text.encode(), runner(compiler, text, interface)
