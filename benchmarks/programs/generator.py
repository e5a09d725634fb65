"""Writes a seeded program. Each statement is tried in eager MindSpore, and kept if it runs and gives modest values."""

import random
import textwrap
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np

from benchmarks.programs.grammar import CONSTANTS, HEADER, STATEMENTS, SUBSCRIPTS
from msrl_core.arrays import Array
from msrl_engine_mindspore.outputs import TensorType
from msrl_engine_mindspore.patches import EAGER_FIXES, patched

RATE = 0.5
"""The step size of a program that descends its gradients."""


class Program(NamedTuple):
    """The source of a Cell named `Program`, whose method `forward` takes `inputs` and returns a tuple of tensors.

    Without `wrt`, `construct` is `forward`. With it, `construct` also takes one of `cotangents` for each float output,
    and appends the gradients of the outputs' weighted sum.

    Attributes:
        wrt: The inputs, and then the Parameters (as `self.NAME`), that have gradients.
        stepped: The Parameters from which `construct` then subtracts `RATE` times their gradient.
    """

    source: str
    inputs: dict[str, TensorType]
    cotangents: list[TensorType]
    wrt: list[str]
    stepped: list[str]


def draw(kind: TensorType, generator: np.random.Generator) -> Array:
    """Return random values of a shape and type."""
    if kind.dtype.kind == "f":
        return np.asarray(generator.normal(size=kind.shape), kind.dtype)
    return np.asarray(generator.integers(*((0, 2) if kind.dtype == bool else (-4, 9)), kind.shape)).astype(kind.dtype)


def generate(seed: int) -> Program:
    """Return the program of this seed."""
    writer = Writer(seed)
    length = writer.random.randint(2, 7)
    while len(writer.body) < length or not writer.variables("f"):
        writer.try_statement()
    return writer.finish()


class Writer:
    """A program being written, with the values that its variables have so far."""

    def __init__(self, seed: int) -> None:
        self.random, values = random.Random(seed), np.random.default_rng(seed)
        self.differentiated = self.random.random() < 0.5
        rows, columns = (self.random.choice([1, 2, 3, 3, 4, 5, 17]) for _ in range(2))
        shapes = [(rows, columns), (rows, columns), (columns,), (rows, 1), (), (1,), (2, rows, columns)]
        self.inputs = {
            "x": TensorType((rows, columns), np.dtype("f4")),
            "y": TensorType(self.random.choice(shapes), np.dtype("f4")),
            "i": TensorType((rows,), np.dtype(self.random.choice(["i4", "i8"]))),
            "z": TensorType(self.random.choice(shapes), np.dtype(self.random.choice(["?", "?", "u1", "i1", "i4"]))),
        }
        self.body: list[str] = []
        self.setup = [f"self.set_train({self.random.random() < 0.7 or self.differentiated})"]  # as an engine sets it
        self.parts: dict[tuple[str, Any], list[str]] = {}
        self.weights: list[str] = []
        self.written: set[str] = set()
        self.names = list(self.inputs)
        self.scope: dict[str, Any] = {name: ms.Tensor(draw(kind, values)) for name, kind in self.inputs.items()}
        self.run(f"{HEADER}\nself = Program()")

    def run(self, text: str) -> None:
        """Execute generated code in the program's scope."""
        with patched(EAGER_FIXES):
            exec(text, self.scope)  # noqa: S102

    def variables(self, kinds: str) -> list[str]:
        """Return the variables whose type is of one of NumPy's `kinds`, oldest first."""
        return [name for name in self.names if self.scope[name].asnumpy().dtype.kind in kinds]

    def try_statement(self) -> None:
        """Add a random statement, unless it fails or gives values that cannot be compared well."""
        weights, groups = zip(*STATEMENTS, strict=True)
        fields = _Fields(self)
        before = {name: self.scope[name] for name in self.names}
        try:
            text = self.random.choice(self.random.choices(groups, weights)[0]).format_map(fields)
            self.run(fields.preamble + text)
            names = self.names + ([fields["new"]] if "new" in fields else [])
            values = [self.scope[name] for name in names]
            aliased = self.differentiated and any(isinstance(value, ms.Parameter) for value in values)  # see `part`
            usable = all(map(_is_modest, values)) and not aliased
        except Exception:  # MindSpore raises every kind
            usable = False
        if usable:
            self.names = names
            self.body.append(fields.preamble + text)
            if "state" in fields and not text.startswith(f"{fields['new']} = {fields.get('a')} "):
                self.written.add(fields["state"])
        else:
            self.scope.update(before)

    def part(self, kind: str, key: Any, constructor: str) -> str:
        """Return a layer or a Parameter: often one that is already in use, or else a new one, kept somewhere."""
        known = self.parts.setdefault((kind, key), [])
        # A value read back from a Parameter has a finite difference and no gradient, so the two would disagree.
        usable = [name for name in known if not (self.differentiated and name in self.written)]
        if usable and self.random.random() < 0.7:
            return self.random.choice(usable)
        label, cell = f"{kind}{len(self.setup)}", self.scope["self"]
        places = [(f"self.{label}", f"self.{label} = {constructor}")] * 2
        if constructor.startswith("nn."):
            places += [
                (f"self.listed[{len(cell.listed)}]", f"self.listed.append({constructor})"),
                (f"self.cell_list[{len(cell.cell_list)}]", f"self.cell_list.append({constructor})"),
                (f"self.named['{label}']", f"self.named['{label}'] = {constructor}"),
            ]
        name, line = self.random.choice(places)
        self.run(line)
        self.setup.insert(-1, line)
        known.append(name)
        trained = {"weight": [""], "dense": [".weight", ".bias"], "norm": [".gamma", ".beta"], "conv": [".weight"]}
        self.weights += [name + member for member in trained.get(kind, ())]
        return name

    def finish(self) -> Program:
        """Choose the outputs, and write the Cell around the statements."""
        others = self.random.sample(self.names, 2)
        outputs = list(dict.fromkeys([*self.names[len(self.inputs) :][-3:], self.variables("f")[-1], *others]))
        arguments, cotangents, wrt, stepped = ", ".join(self.inputs), [], [], []
        methods = {f"forward(self, {arguments})": [*self.body, f"return ({', '.join(outputs)},)"]}
        construct = [f"return self.forward({arguments})"]
        if self.differentiated:
            real = {f"d{at}": at for at, name in enumerate(outputs) if name in self.variables("f")}
            cotangents = [TensorType(self.scope[outputs[at]].shape, np.dtype("f4")) for at in real.values()]
            weights = [name for name in self.weights if name.partition("].")[0].split(".")[1] in "".join(self.body)]
            total = " + ".join(f"(out[{at}] * {name}).sum()" for name, at in real.items())
            # Eager MindSpore has no gradient for a function that assigns to a slice of its own argument.
            passed = arguments.replace("x, y", self.random.choice(["x, y", "x * 1, y * 1", "x * 1, y * 1"]))
            loss = [f"out = self.forward({passed})", f"return ({total},) + out"]
            arguments, wrt = ", ".join([arguments, *real]), ["x", "y", *weights]
            methods[f"loss(self, {arguments})"] = loss
            stepped = [name for name in weights if name.startswith("self.weight")]
            construct = self._descend(arguments, weights, stepped)
        methods[f"construct(self, {arguments})"] = construct
        source = HEADER + _indent(self.setup)
        source += "".join(f"\n    def {signature}:\n{_indent(lines)}" for signature, lines in methods.items())
        return Program(source, self.inputs, cotangents, wrt, stepped)

    def _descend(self, arguments: str, weights: list[str], stepped: list[str]) -> list[str]:
        listed = f"({', '.join(weights)},)" if weights else None
        lines = [f"out, found = ms.value_and_grad(self.loss, (0, 1), {listed}, has_aux=True)({arguments})"]
        gradients = [f"found[1][{weights.index(name)}]" for name in stepped]
        if stepped and self.random.random() < 0.4:
            self.setup.append(f"self.optimizer = nn.SGD([{', '.join(stepped)}], {RATE})")
            lines.append(f"self.optimizer(({', '.join(gradients)},))")
        else:
            form = self.random.choice(["ops.assign_sub({}, {} * {})", "{} -= {} * {}"])
            lines += [form.format(name, RATE, gradient) for name, gradient in zip(stepped, gradients, strict=True)]
        if weights and self.random.random() < 0.3:
            lines.append(f"unused = ops.exp({self.random.choice(weights)})")
        return [*lines, "return out[1:] + found[0] + found[1]" if weights else "return out[1:] + found"]


class _Fields(dict[str, Any]):
    """Fills each field of one template when it is first named."""

    def __init__(self, writer: Writer) -> None:
        self.writer, self.preamble = writer, ""

    def __missing__(self, field: str) -> Any:
        self[field] = self._choose(field)
        return self[field]

    def _choose(self, field: str) -> Any:
        writer, choice = self.writer, self.writer.random.choice
        if kinds := {"a": "f", "b": "f", "k": "iu", "m": "b", "t": "fiub", "u": "fiub"}.get(field):
            names = writer.variables(kinds)
            return choice(names + names[-2:] * 2)  # recent ones more often, so that statements form chains
        if field in ("new", "c"):
            return f"v{len(writer.body)}" if field == "new" else choice(CONSTANTS)
        shape = writer.scope[self["a"]].shape
        match field:
            case "ax" | "ax2":
                return choice(range(-len(shape), len(shape)))
            case "axis":
                value = choice([self["ax"]] * 3 + ["along"])
                self.preamble = f"along = {self['ax']}\n" if value == "along" else ""
                return choice(["", "", "axis=", "dim="]) + str(value)
            case "n" | "width":
                return shape[self["ax"] if field == "n" else -1]
            case "index":
                return f"i % {self['n']} - {choice([0, 1, self['n']])}"
            case "key":
                items = [choice([*SUBSCRIPTS, "None"]) for _ in range(choice(range(max(1, len(shape)))) + 1)]
                return choice(["", "", "", "..., "]) + ", ".join(items)
            case "weight" | "state":
                size = choice([shape[-1:], shape[-1:], ()])
                value = f"ms.Tensor(np.ones({size}, np.float32)), name='p{len(writer.setup)}'"
                return writer.part(field, size, f"ms.Parameter({value}, requires_grad={field == 'weight'})")
            case "dense":
                return writer.part(field, shape[-1], f"nn.Dense({shape[-1]}, {choice([shape[-1], shape[-1], 1, 3])})")
            case "conv":
                return writer.part(field, None, f"nn.Conv2d(1, 1, {choice([2, 3])}, stride={choice([1, 2, 3])})")
        if len(shape) == 2 and shape[0] > 2 and choice([False, True, True]):
            return writer.part("norm", shape[1:], f"nn.BatchNorm1d({shape[1]}, eps=0.01)")
        return writer.part("norm", shape[-1], f"nn.LayerNorm(({shape[-1]},), epsilon=0.01)")


def _is_modest(value: Any) -> bool:
    array = value.asnumpy()
    return 0 < array.size < 2000 and array.dtype != np.float64 and bool((np.abs(array.astype(float)) < 1000).all())


def _indent(lines: list[str]) -> str:
    return textwrap.indent("\n".join(lines), " " * 8) + "\n"
