"""Compares a compiled program with eager MindSpore, and its gradients with finite differences."""

import importlib.util
import logging.handlers
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore.graph.api import _pynative_executor

from benchmarks.programs.generator import RATE, Program, draw
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.engine import Engine
from msrl_core.notices import log
from msrl_engine_mindspore.guard import NonFiniteError
from msrl_engine_mindspore.patches import EAGER_FIXES, patched

Values = dict[str, Array]
"""Inputs and Parameters before a call, or outputs and Parameters after it, by name."""

_TOLERANCE = 1e-3  # of a tensor's largest value; MindSpore's tanh alone is off by 1e-4
_ROOTS = r"\.(std|norm)\("
_CALLS = 2  # the second starts from what the first wrote


class Verdict(NamedTuple):
    """What became of a program.

    Attributes:
        outcome: The name of the engine that ran it, `refused`, `as differentiated eagerly`, or one of the failures
            `differs` and `raised`.
        detail: What differs, or the error, or the engine's notice.
        decided: How many of its gradients finite differences could check.
        undecided: How many of its results or gradients lie at a jump or a kink, where rounding decides.
    """

    outcome: str
    detail: str = ""
    decided: int = 0
    undecided: int = 0

    @property
    def failed(self) -> bool:
        return self.outcome in ("differs", "raised")


def check(program: Program, engine: Engine, path: Path, seed: int) -> Verdict:
    """Write a program to `path`, and run it on `engine` and eagerly from the same seeded weights and inputs."""
    generator, make = np.random.default_rng(seed), _load(program.source, path)
    cell, reference = make(), _Reference(make(), program, generator)
    for name, parameter in _parameters(cell).items():
        values = generator.normal(size=parameter.shape)
        parameter.asnumpy()[...] = np.abs(values) + 0.5 if "variance" in name else values
    compiled, notices = engine.compile(cell), logging.handlers.BufferingHandler(100)
    for _ in range(_CALLS):
        inputs = {name: draw(kind, generator) for name, kind in program.inputs.items()}
        cotangents, before = [draw(kind, generator) for kind in program.cotangents], inputs | _state(cell)
        handlers, log.handlers = log.handlers, [notices]
        try:
            results = compiled(*inputs.values(), *cotangents)
        except Exception as error:
            refused = isinstance(error, InputError | NonFiniteError) or reference.raises(
                [*inputs.values(), *cotangents]
            )
            return Verdict("refused" if refused else "raised", f"{type(error).__name__}: {str(error).strip()[:300]}")
        finally:
            log.handlers = handlers
        count = len(results) - len(program.wrt)
        after, gradients = _named(results[:count]) | _state(cell), dict(zip(program.wrt, results[count:], strict=True))
        for name in program.stepped:  # a gradient that is not finite is judged as a gradient
            undone = after[name] + np.float32(RATE) * gradients[name]
            after[name] = np.where(np.isfinite(gradients[name]), undone, before[name])
        faults = [*reference.wrong_values(before, after)]
        if faults and program.wrt and reference.returns(results, before, [*inputs.values(), *cotangents]):
            return Verdict("as differentiated eagerly", f"unlike a plain eager call, {'; '.join(faults)}")
        if faults := faults or [*reference.wrong_gradients(before, cotangents, gradients)]:
            return Verdict("differs", f"on {engine.name}, " + "; ".join(faults))
    said = " ".join(record.getMessage() for record in notices.buffer if record.levelno >= logging.WARNING)
    return Verdict(engine.name, said, reference.decided, reference.undecided)


class _Reference:
    """The program's forward pass, called directly. Without `EAGER_FIXES`, `h.add_(x)` would do nothing on a CPU."""

    def __init__(self, cell: Any, program: Program, generator: np.random.Generator) -> None:
        self._cell, self._program, self._generator = cell, program, generator
        self._parameters = _parameters(cell)
        self.decided = self.undecided = 0

    def raises(self, arguments: list[Array]) -> bool:
        """Return whether eager MindSpore rejects the whole program too, as it does some in-place gradients."""
        try:
            with patched(EAGER_FIXES):
                _named(self._cell(*map(ms.Tensor, arguments)))
        except Exception:
            _pynative_executor.clear_res()  # or it goes on recording for the abandoned gradient
            return True
        return False

    def returns(self, results: tuple[Array, ...], before: Values, arguments: list[Array]) -> bool:
        """Return whether the whole program gives `results` eagerly. There a write to a view leaves its base alone."""
        for name, parameter in self._parameters.items():
            parameter.asnumpy()[...] = before[name]
        with patched(EAGER_FIXES):
            eager = self._cell(*map(ms.Tensor, arguments))
        return not any(_apart(got, want.asnumpy()).any() for got, want in zip(results, eager, strict=True))

    def wrong_values(self, before: Values, after: Values) -> Iterator[str]:
        """Describe each output or Parameter that differs by more than a slight change of the inputs explains."""
        wanted = self._run(before)
        for name, want in wanted.items():
            got = after[name]
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                yield f"{name} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
            elif (wrong := _apart(got, want)).any():
                for _ in range(30):
                    wrong &= ~_apart(self._run(self._nudged(before))[name], want)
                if wrong.any():
                    yield f"{name} has {got[wrong][:3]}, not {want[wrong][:3]}"
                self.undecided += 1

    def wrong_gradients(self, before: Values, cotangents: list[Array], gradients: Values) -> Iterator[str]:
        """Describe each gradient whose slope in a random direction is not that of the forward pass."""

        def loss(values: Values) -> float:
            real = (value for name, value in self._run(values).items() if name[0] == "o" and value.dtype.kind == "f")
            return sum(
                float((value.astype(float) * weight).sum()) for value, weight in zip(real, cotangents, strict=True)
            )

        centre = loss(before) if gradients else 0
        for name, gradient in gradients.items():
            direction = self._generator.choice([-1, 1], gradient.shape) * self._generator.uniform(
                0.5, 1, gradient.shape
            )
            slope, size = (gradient * direction).sum(), np.nan_to_num(np.linalg.norm(gradient))
            slopes = []
            for step in (4e-3, 1e-3):
                moved = ({name: np.asarray(before[name] + way * direction, np.float32)} for way in (step, -step))
                ahead, behind = (loss(before | change) for change in moved)
                slopes += [(ahead - centre) / step, (centre - behind) / step]
                allowed = 0.01 * (size + abs(slopes[-1]) + 1)
                if abs(slope - np.mean(slopes[-2:])) <= allowed:
                    self.decided += 1
                    break
            else:
                # Smooth though the function is, the chain rule can meet 0 / 0 inside it, as in the std of equal values.
                if np.ptp(slopes) <= allowed and (np.isfinite(slope) or not re.search(_ROOTS, self._program.source)):
                    yield f"the gradient of {name} has the slope {slope:.4g}, not {np.mean(slopes):.4g}"
                self.undecided += 1

    def _nudged(self, values: Values) -> Values:
        return {
            name: np.asarray(value * self._generator.normal(1, 1e-4, value.shape), np.float32)
            if value.dtype.kind == "f"
            else value
            for name, value in values.items()
        }

    def _run(self, values: Values) -> Values:
        for name, parameter in self._parameters.items():
            parameter.asnumpy()[...] = values[name]
        with patched(EAGER_FIXES):
            outputs = _named(self._cell.forward(*(ms.Tensor(values[name].copy()) for name in self._program.inputs)))
        return outputs | {name: parameter.asnumpy().copy() for name, parameter in self._parameters.items()}


def _apart(got: Array, wanted: Array) -> Array:
    if wanted.dtype.kind != "f":
        return np.asarray(got != wanted)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
    return np.asarray(~np.isclose(got, wanted, rtol=0, atol=_TOLERANCE * scale, equal_nan=True))


def _named(outputs: Any) -> Values:
    return {
        f"output {at}": np.array(item.asnumpy() if isinstance(item, ms.Tensor) else item)
        for at, item in enumerate(outputs)
    }


def _parameters(cell: Any) -> dict[str, Any]:
    """Return the program's Parameters, but not its optimiser's, under the names that its source gives them."""
    layers = {
        f"self.{name}": layer for name, layer in cell.name_cells().items() if name not in ("cell_list", "optimizer")
    }
    layers |= {
        f"self.{name}[{at}]": layer for name in ("listed", "cell_list") for at, layer in enumerate(getattr(cell, name))
    }
    layers |= {f"self.named['{name}']": layer for name, layer in cell.named.items()}
    return {
        f"{prefix}.{name}": parameter
        for prefix, layer in {"self": cell, **layers}.items()
        for name, parameter in layer._params.items()
        if parameter is not None
    }


def _state(cell: Any) -> Values:
    return {name: parameter.asnumpy().copy() for name, parameter in _parameters(cell).items()}


def _load(source: str, path: Path) -> Any:
    path.write_text(source)  # MindSpore compiles from source text, which it finds through the module
    spec: Any = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Program
