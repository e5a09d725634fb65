"""Collects the statements, the scratch arrays and the tables of a C function. `$` stands for the header's prefix."""

import itertools
import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array, Shape

_SCRATCH, _TABLE = re.compile(r"@\d+@"), re.compile(r"\$table\d+")


@attrs.frozen(eq=False)
class Tensor:
    """Elements of a C array. Reshaping, slicing and the like only rearrange `places`, and cost nothing to run.

    Attributes:
        places: The position of each element in the array.
        rectified: Whether it came out of a ReLU, so that about half of it is zero.
    """

    array: str
    dtype: np.dtype[Any]
    places: Array
    rectified: bool = False

    @property
    def shape(self) -> Shape:
        return self.places.shape

    def at(self, places: Any) -> "Tensor":
        """Return other elements of the same array."""
        return attrs.evolve(self, places=np.asarray(places))


Operand = Tensor | Array
"""An array is a constant."""


class Statement(NamedTuple):
    """Some C. Each element that it `writes` depends on one of each of `reads`, and on all of `reads_whole`."""

    text: str
    writes: Sequence[Tensor]
    reads: Sequence[Tensor] = ()
    reads_whole: Sequence[Tensor] = ()


def address(tensor: Tensor) -> str:
    """Return a pointer to the first element."""
    return f"({tensor.array} + {start})" if (start := tensor.places.flat[0]) else tensor.array


def in_order(shape: Shape) -> Array:
    """Return the places of elements that follow each other."""
    return np.arange(math.prod(shape)).reshape(shape)


def type_name(dtype: np.dtype[Any]) -> str:
    """Return C's name for a type."""
    if dtype == np.float16:
        raise InputError("C99 has no float16")
    return {"float32": "float", "float64": "double", "bool": "bool"}.get(dtype.name, f"{dtype.name}_t")


def literal(number: Any) -> str:
    """Return the shortest text that C reads as this NumPy scalar."""
    if number.dtype.kind == "f":
        suffix = "f" if number.dtype == np.float32 else ""
        return {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}.get(text := str(number), text + suffix)
    if number.dtype.kind == "i" and number == np.iinfo(np.int64).min:
        return "INT64_MIN"
    return f"{int(number)}{'u' if number.dtype.kind == 'u' and number.itemsize >= 4 else ''}"


class Program:
    """Statements in the order in which they run."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self._scratch: dict[str, tuple[np.dtype[Any], int]] = {}
        self._tables: dict[tuple[np.dtype[Any], bytes], str] = {}
        self._numbers = itertools.count()

    def empty(self, shape: Shape, dtype: Any) -> Tensor:
        """Return a new scratch array."""
        name = f"@{len(self._scratch)}@"
        kept = np.dtype(np.uint8 if dtype == np.bool_ else dtype)  # gcc does not vectorise a loop that reads bools
        self._scratch[name] = kept, max(math.prod(shape), 1)
        return Tensor(name, np.dtype(dtype), in_order(shape))

    def stored(self, value: Operand) -> Tensor:
        """Return `value` as a tensor. Equal constants share a table."""
        if isinstance(value, Tensor):
            return value
        name = self._tables.setdefault((value.dtype, value.tobytes()), f"$table{next(self._numbers)}")
        return Tensor(name, value.dtype, in_order(value.shape))

    def contiguous(self, value: Operand) -> Tensor:
        """Return `value` with its elements in order, copying them if they are not."""
        tensor = self.stored(value)
        ordered = np.array_equal(tensor.places - tensor.places.flat[0], in_order(tensor.shape))
        return tensor if ordered else self.compute("{0}", tensor.dtype, tensor)

    def compute(self, expression: str, dtype: Any, *operands: Operand, reads_whole: Sequence[Tensor] = ()) -> Tensor:
        """Return `expression` for each element of the operands, which it calls `{0}`, `{1}` and so on."""
        result = self.empty(np.broadcast_shapes(*(each.shape for each in operands)), dtype)
        text = self._loops(f"{{{len(operands)}}} = {expression};", *operands, result)
        self.statements.append(Statement(text, [result], _tensors(operands), reads_whole))
        return result

    def loop(self, statement: str, *operands: Operand, writes: int = 1) -> None:
        """Run `statement` for each element of the operands, broadcast together. It `writes` the first few."""
        text = self._loops(statement, *operands)
        self.statements.append(Statement(text, _tensors(operands[:writes]), _tensors(operands)))

    def keep(self, numbers: Collection[int]) -> None:
        """Drop the other statements, and their tables. What they wrote into an array that stays in use becomes 0."""
        text = "".join(self.statements[number].text for number in numbers)
        arrays, tables, kept = set(_SCRATCH.findall(text)), set(_TABLE.findall(text)), []
        self._tables = {content: name for content, name in self._tables.items() if name in tables}
        for number, statement in enumerate(self.statements):
            if number in numbers:
                kept.append(statement)
            else:
                gaps = [each for each in statement.writes if each.array in arrays]
                kept += [Statement(self._loops("{0} = 0;", each), [each]) for each in gaps]
        self.statements = kept

    def tables(self) -> str:
        """Return the definitions of the constants."""
        definitions = []
        for (dtype, content), name in self._tables.items():
            numbers = [*map(literal, np.frombuffer(content, dtype))]
            rows = ",\n    ".join(", ".join(numbers[start : start + 8]) for start in range(0, len(numbers), 8))
            definitions.append(f"$ALIGNED static const {type_name(dtype)} {name}[{len(numbers)}] = {{\n    {rows}\n}};")
        return "\n".join(definitions)

    def table_bytes(self) -> int:
        """Return the size of the constants."""
        return sum(len(content) for _, content in self._tables)

    def body(self) -> tuple[str, int]:
        """Return the statements and the bytes of their scratch arrays. One that is no longer needed is used again."""
        texts = [statement.text for statement in self.statements]
        uses = [dict.fromkeys(_SCRATCH.findall(statement)) for statement in texts]
        last = {name: position for position, names in enumerate(uses) for name in names}
        slots: dict[str, str] = {}
        kinds: dict[str, tuple[np.dtype[Any], int]] = {}
        free: dict[Any, list[str]] = defaultdict(list)
        for position, names in enumerate(uses):
            for name in names:
                if name not in slots:
                    kind = self._scratch[name]
                    slots[name] = free[kind].pop() if free[kind] else f"v{len(kinds)}"
                    kinds[slots[name]] = kind
            for name in names:
                if last[name] == position:
                    free[self._scratch[name]].append(slots[name])
        lines = [f"{type_name(dtype)} {slot}[{size}];" for slot, (dtype, size) in kinds.items()]
        lines += [_SCRATCH.sub(lambda found: slots[found[0]], statement) for statement in texts]
        return textwrap.indent("\n".join(lines), "    "), sum(dtype.itemsize * size for dtype, size in kinds.values())

    def _loops(self, statement: str, *operands: Operand) -> str:
        shape = np.broadcast_shapes(*(each.shape for each in operands))
        if not math.prod(shape):
            return ""
        forms, starts, strides = zip(*(self._element(each, shape) for each in operands), strict=True)
        axes: list[tuple[int, Array]] = []
        for size, steps in zip(shape, np.array(strides).T, strict=True):
            if axes and np.array_equal(axes[-1][1], steps * size):  # the two axes are one
                axes[-1] = axes[-1][0] * size, steps
            elif size > 1:
                axes.append((size, steps))
        elements = []
        for position, (form, start) in enumerate(zip(forms, starts, strict=True)):
            moving = [(axis, steps[position]) for axis, (_, steps) in enumerate(axes) if steps[position]]
            terms = [f"i{axis}" if step == 1 else f"{step} * i{axis}" for axis, step in moving]
            elements.append(form.format(" + ".join([str(start)] * (start > 0 or not terms) + terms)))
        heads = [f"for (int32_t i{axis} = 0; i{axis} < {size}; i{axis}++) " for axis, (size, _) in enumerate(axes)]
        return "".join(heads) + statement.format(*elements)

    def _element(self, value: Operand, shape: Shape) -> tuple[str, int, list[int]]:
        """Return the text of an element with `{}` for its position, the first position, and its step on each axis."""
        if not isinstance(value, Tensor) and value.tobytes() == value.flat[0].tobytes() * value.size:
            text = literal(value.flat[0])
            return f"({text})" if text[0] == "-" else text, 0, [0] * len(shape)
        tensor = self.stored(value)
        places = np.broadcast_to(tensor.places, shape)
        start = int(places.flat[0])
        steps = [int(places.take(min(size - 1, 1), axis).flat[0]) - start for axis, size in enumerate(shape)]
        if np.all(places == start + sum(map(np.multiply, steps, np.indices(shape, sparse=True)))):
            return f"{tensor.array}[{{}}]", start, steps
        form, start, steps = self._element(tensor.places.astype(np.int32), shape)  # uneven places are looked up
        return f"{tensor.array}[{form}]", start, steps


def _tensors(operands: Sequence[Operand]) -> list[Tensor]:
    return [each for each in operands if isinstance(each, Tensor)]
