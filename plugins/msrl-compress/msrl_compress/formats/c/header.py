"""The text of a header: its types, its one function, and the comments that tell a user how to call it."""

import hashlib
import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from msrl_compress.formats import Signature
from msrl_compress.formats.c.functions import definitions_for
from msrl_compress.formats.c.program import Program, Tensor, in_order, type_name
from msrl_compress.formats.onnx.builder import Value

_IN_PLACE = ("memory", "next_memory", "status")
_MATH = re.compile(r"(?<![\w$])(?:(?:sin|cos|pow|floor|ceil|rint)f?\(|INFINITY|NAN)")


class Field(NamedTuple):
    """An input or an output. It is a `member` of a struct, but for the memory and the status."""

    name: str
    member: str | None
    tensor: Tensor


class Interface:
    """What the header's function is called, takes and gives."""

    def __init__(self, signature: Signature, given: Sequence[Value], results: Sequence[Value]) -> None:
        name = _identifier(signature.name)
        self._signature, self.prefix = signature, name if name[:1].isalpha() else _identifier(f"policy {name}")
        self.inputs = _fields("input", signature.inputs, given)
        self.outputs = _fields("output", (*signature.outputs, *["status"] * bool(signature.statuses)), results)
        self.memory = next((field for field in self.inputs if field.member is None), None)
        self.function = f"{self.prefix}_{'act' if signature.statuses else 'run'}"

    def header(self, program: Program, unused: int) -> str:
        """Return the header whose function runs `program`, and leaves out `unused` numbers of the memory."""
        (body, scratch), tables, statuses = program.body(), program.tables(), self._signature.statuses
        constants = [
            f"#define {self.prefix.upper()}_{name} {1 << bit} /* {meaning} */"
            for bit, (name, meaning) in enumerate(statuses.items())
        ]
        parameters = "const $input *input, $output *output"
        if self.memory:
            constants.append(f"#define {self.prefix.upper()}_MEMORY_SIZE {self.memory.tensor.places.size}")
            parameters += f", float memory[{self.prefix.upper()}_MEMORY_SIZE]"
        declaration = f"static inline {'int' if statuses else 'void'} {self.function}({parameters})"
        body = f"    int32_t status[1];\n{body}\n    return (int)status[0];" if statuses else body
        libraries = ["stdbool", "stdint", *["math"] * bool(_MATH.search(body) or "N" in tables.replace("$ALIGNED", ""))]
        sections = [
            "\n".join(f"#include <{library}.h>" for library in libraries),
            self._struct("input", self.inputs),
            self._struct("output", self.outputs),
            "\n".join(constants),
            f"{self._usage(program.table_bytes(), scratch, unused)}\n{declaration};",
            "/* The rest is the implementation. */",
            definitions_for(f"{'$ALIGNED' * bool(tables)}\n{body}"),
            tables,
            f"{declaration} {{\n    (void)input;\n{body}\n}}",
        ]
        code = "\n\n".join(filter(None, sections)).replace("$", f"{self.prefix}_")
        # Two policies of one name must clash loudly, where a shared guard would drop the second in silence.
        guard = f"{self.prefix.upper()}_H_{hashlib.sha256(code.encode()).hexdigest()[:8].upper()}"
        return f"/* Written by msrl export, for C99 and C++. */\n#ifndef {guard}\n#define {guard}\n\n{code}\n\n#endif\n"

    def _struct(self, side: str, fields: Sequence[Field]) -> str:
        lines = ["typedef struct {"]
        for name, member, tensor in fields:
            if member is not None:
                shape, note = tensor.shape[1:], self._signature.notes.get(name)
                words = [quote(name, " ", errors="replace"), len(shape) > 1 and f"shape {shape}, row by row", note]
                declaration = f"{type_name(tensor.dtype)} {member}{f'[{tensor.places.size}]' if shape else ''};"
                lines.append(f"    {declaration} /* {': '.join(word for word in words if word)} */")
        return "\n".join([*lines, f"}} ${side};"])

    def _usage(self, constants: int, scratch: int, unused: int) -> str:
        text = "Computes the output for one input."
        if self._signature.statuses:
            text = (
                "Writes the action for one raw observation. It returns 0, or the sum of the statuses above that apply, "
                "and the action is legal either way."
            )
        if self.memory:
            text += " It advances the memory in place: set that to zeros at the start of each episode."
        if unused:
            text += f" No action depends on {unused} of its numbers, such as a critic's, so they are not computed."
        text += f" It keeps no state, has {constants:,} bytes of constants, and uses about {scratch:,} bytes of stack."
        return textwrap.fill(text, 110, initial_indent="/* ", subsequent_indent="   ") + " */"


def members(fields: Sequence[Field]) -> np.dtype[Any]:
    """Return the NumPy type that is laid out as the struct of these fields."""
    layout = [(member, tensor.dtype, tensor.shape[1:]) for _, member, tensor in fields if member is not None]
    return np.dtype(layout, align=True)


def _identifier(name: str) -> str:
    return "_".join(re.findall(r"[A-Za-z0-9]+", name))


def _fields(side: str, names: Sequence[str], values: Sequence[Value]) -> list[Field]:
    """A name starts with a word of ours, such as `observation`, so no key of a user's can become a keyword."""
    fields: list[Field] = []
    for name, value in zip(names, values, strict=True):
        member, array = None, name.removeprefix("next_")
        if name not in _IN_PLACE:
            taken, member, count = {field.member for field in fields}, _identifier(name), 1
            while member in taken:
                member = f"{_identifier(name)}_{(count := count + 1)}"
            array = f"{side}->{member}" if value.shape[1:] else f"(&{side}->{member})"
        fields.append(Field(name, member, Tensor(array, value.dtype, in_order(value.shape))))
    return fields
