"""A bound call that follows changes to the Python values which were compiled into it."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np

from msrl_core.arrays import Array, as_array, is_parameter, is_tensor
from msrl_core.engine import Bound, Input
from msrl_engine_mindspore.guard import NonFiniteError
from msrl_engine_mindspore.parameters import owner
from msrl_engine_mindspore.randomness import Noise
from msrl_engine_mindspore.settings import using_mindspore
from msrl_engine_mindspore.watch import Variable, Watch

_MOST_COMPILATIONS = 8


class Passes(NamedTuple):
    """The forward and backward passes of a `Loop`. Each takes the time steps to run."""

    forward: Callable[[range], None]
    backward: Callable[[range], None]


class Compiled(NamedTuple):
    """A bound call, and the functions that were compiled into it. If it runs eagerly, `functions` is None.

    `noise` holds what its random operators drew in the last run. `as_loop` binds it to sequences instead, if it can.
    """

    bound: Bound
    functions: Sequence[Any] | None = ()
    noise: Sequence[tuple[Noise, Array]] = ()
    as_loop: Callable[[Sequence[Array], Sequence[Array]], Passes | None] = lambda inputs, into: None


Compiler = Callable[[Sequence[Array | None], str | None], Compiled]
"""Binds a Cell as it now is to these outputs. Given a reason why it cannot be compiled, it binds it eagerly."""
Attempt = Callable[[Sequence[Array | None]], Compiled | None]
"""As a `Compiler`, but returns None rather than fall back on a slower engine."""


class Binding:
    """Compiles a Cell again when a value that it reads has changed.

    A number or a tensor that has changed once is likely to go on changing, so it is compiled as a Parameter, and later
    values cost one copy. A Cell that still needs compiling again and again runs eagerly.
    """

    walked_attributes = ("cell",)  # the rest is scratch memory

    failure: Callable[["Binding"], Exception]
    """Returns the error to raise for an update that is not finite."""

    def __init__(self, cell: Any, inputs: Sequence[Input], compile_: Compiler, attempt: Attempt | None = None) -> None:
        self.cell, self.inputs, self._compile, self._attempt = cell, inputs, compile_, attempt
        self.outputs: tuple[Array, ...] = ()
        self._variables: dict[Any, tuple[Variable, Any]] = {}
        self._compilations = 0

    def start(self, into: Sequence[Array | None]) -> Bound:
        """Compile for the first time."""
        return self._adopt(self._compile(into, None))

    def run(self) -> None:
        """Read the inputs and overwrite the outputs."""
        try:
            (self.current_call() if self._watch.suspect else self._run)()
        except NonFiniteError:
            raise self.failure(self) from None

    def current_call(self) -> Callable[[], Any]:
        """Return what `run` would call now. It stays right for as long as no Python code runs."""
        if self._watch.suspect and (changes := self._watch.changes()):
            with using_mindspore():
                self._follow(changes)
        return self._run

    def _adopt(self, compiled: Compiled) -> Bound:
        (self._run, self.outputs), self._compilations = compiled.bound, self._compilations + 1
        self.noise, self.as_loop = compiled.noise, compiled.as_loop
        self._watch = Watch(None) if compiled.functions is None else Watch(self.cell, compiled.functions)
        if self._watch.has_modes:
            self._watch.poll("the training flag", functools.partial(vars(owner(self.cell)).get, "training"))
        return Bound(self.run, self.outputs)

    def _follow(self, changes: list[Variable]) -> None:
        assert self._attempt
        if all(self._feed(variable) for variable in changes):
            for variable in changes:
                variable.accept()
            return
        if self._compilations >= _MOST_COMPILATIONS:
            self._adopt(self._compile(self.outputs, f"{changes[0].name} keeps changing"))
            return
        variables = {each.key: each for each in (*(variable for variable, _ in self._variables.values()), *changes)}
        self._variables = {
            key: (variable, ms.Parameter(ms.Tensor(value), name=f"input{index}", requires_grad=False))
            for index, (key, variable) in enumerate(variables.items())
            if variable.set and (value := _as_numbers(variable.get())) is not None
        }
        with self._substituted():
            compiled = self._attempt(self.outputs) if self._variables else None
        if compiled is None:
            self._variables = {}
        self._adopt(compiled or self._compile(self.outputs, None))

    def _feed(self, variable: Variable) -> bool:
        """Copy a new value into the Parameter that stands for it, if there is one and the value fits."""
        value = _as_numbers(variable.get()) if variable.key in self._variables else None
        if value is None:
            return False
        memory = self._variables[variable.key][1].asnumpy()
        if fits := value.shape == memory.shape and np.can_cast(value.dtype, memory.dtype, "same_kind"):
            memory[...] = value
        return fits

    @contextlib.contextmanager
    def _substituted(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for variable, parameter in self._variables.values():
                assert variable.set
                stack.callback(variable.set, variable.get())
                variable.set(parameter)
            yield


def _as_numbers(value: Any) -> Array | None:
    """Return a number, an array or a constant Tensor as a Parameter would hold it. A switch stays a constant."""
    if isinstance(value, bool) or is_parameter(value):
        return None
    if is_tensor(value):
        return as_array(value)
    array = np.asarray(value if isinstance(value, int | float | np.number | np.ndarray) else None)
    if array.dtype.kind not in "biuf":
        return None
    return array.astype(np.float32) if array.dtype == np.float64 else array
