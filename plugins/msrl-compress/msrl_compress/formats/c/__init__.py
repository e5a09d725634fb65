"""A C99 header, written from the ONNX operators of a Cell's graph for a batch of one."""

from collections.abc import Sequence

from mindspore import nn

from msrl_compress.formats import Draft, Signature
from msrl_compress.formats.c.header import Interface
from msrl_compress.formats.c.liveness import needed
from msrl_compress.formats.c.operators import translate
from msrl_compress.formats.c.program import Program
from msrl_compress.formats.c.running import find_compiler, runner
from msrl_compress.formats.onnx.translation import trace
from msrl_compress.formats.tracing import exportable
from msrl_core.engine import Input


def build(cell: nn.Cell, inputs: Sequence[Input], signature: Signature) -> Draft:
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
    unused = _drop_unused_memory(program, interface) if interface.memory else []
    text = interface.header(program, len(unused))
    return Draft(text.encode(), runner(compiler, text, interface), unused)


def _drop_unused_memory(program: Program, interface: Interface) -> list[int]:
    """Keep what this action and all later ones need, and this call's status. Return the other columns of the memory."""
    (*actions, memory, status), statements = interface.outputs, dict(enumerate(program.statements))
    kept, live = needed(statements, [field.tensor for field in actions])
    this_call = {number: each for number, each in statements.items() if each.writes[0].array != memory.tensor.array}
    program.keep(kept | needed(this_call, [status.tensor])[0])
    return sorted({*range(memory.tensor.places.size)} - live[memory.tensor.array])
