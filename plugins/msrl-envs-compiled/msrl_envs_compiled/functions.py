"""Compiles a user's plain functions, with those that they call, and refuses what would silently change meaning."""

import random
import sys
import types
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import errors, ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.typed_passes import NopythonTypeInference
from numba.core.untyped_passes import IRProcessing
from numba.extending import intrinsic, overload

from msrl_cache.fingerprint import read_code
from msrl_core import InputError
from msrl_core.kernels import kernel
from msrl_envs_compiled.dicts import ReturnedDicts

Function = Callable[..., Any]

_LIBRARIES = {*sys.stdlib_module_names, "numba", "numpy", "scipy"} - {"__main__"}
_GLOBAL_GENERATORS = (random._inst, np.random.mtrand._rand)
_USE_RNG = "Draw from the argument `rng`, which a run seeds and saves."


def compile_function(function: Function) -> Any:
    """Return `function` as Numba compiles it here. It may allocate, and a user's indices are checked."""
    options = {"_nrt": True, "error_model": "numpy", "forceinline": True, "pipeline_class": _Compiler}
    return numba.njit(function, boundscheck=not str(function.__module__).startswith(__package__), **options)


def as_kernel(play: Any) -> Any:
    """Return a kernel that calls the compiled `play(fields, restart)`."""

    def compiled_environment(fields: tuple[Any, ...], restart: bool) -> None:
        play(_borrowed(fields), restart)

    return kernel(compiled_environment)


@intrinsic
def _borrowed(_: Any, fields: Any) -> Any:
    """Tell LLVM that the arrays have no owner, so that it drops their reference counting, which would double a step."""

    def strip(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, numba.types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        if isinstance(kind, numba.types.BaseTuple):
            members = [strip(context, builder, each, builder.extract_value(value, i)) for i, each in enumerate(kind)]
            return context.make_tuple(builder, kind, members)
        return value

    return fields(fields), lambda context, builder, signature, values: strip(context, builder, fields, values[0])


def rebuilt(function: Function, wrap: Callable[[Function], Any]) -> Any:
    """Return `wrap` of a copy of `function`. Each of the user's functions that it calls is treated likewise."""
    made: dict[int, Any] = {}

    def convert(value: Any, names: tuple[str, ...]) -> Any:
        value = value.py_func if isinstance(value, numba.core.dispatcher.Dispatcher) else value
        if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
            raise InputError(f"{function.__name__} draws from a generator of its own. {_USE_RNG}")
        if wrap is compile_function and type(value) is list and all(isinstance(each, int | float) for each in value):
            return np.array(value)  # Numba takes no list as a constant
        if isinstance(value, types.ModuleType) and value.__name__.partition(".")[0] not in _LIBRARIES:
            module, inner = types.ModuleType(value.__name__), tuple(name for name in names if name in vars(value))
            for name in inner:
                setattr(module, name, convert(getattr(value, name), tuple(set(names) - {name})))
            return module
        if not isinstance(value, types.FunctionType) or str(value.__module__).partition(".")[0] in _LIBRARIES:
            return value
        if id(value) not in made:
            scope, cells = dict(value.__globals__), tuple(types.CellType() for _ in value.__closure__ or ())
            made[id(value)] = wrap(types.FunctionType(value.__code__, scope, value.__name__, value.__defaults__, cells))
            own = read_code(value.__code__)[1]
            scope |= {name: convert(scope[name], own) for name in own if name in scope}
            for cell, original in zip(cells, value.__closure__ or (), strict=True):
                cell.cell_contents = convert(original.cell_contents, own)
        return made[id(value)]

    return convert(function, ())


@overload(np.clip, strict=False)
def _clip_number(a: Any, a_min: Any, a_max: Any) -> Any:
    """Numba's own takes only arrays."""
    is_number = all(isinstance(each, numba.types.Number) for each in (a, a_min, a_max))
    return (lambda a, a_min, a_max: np.minimum(np.maximum(a, a_min), a_max)) if is_number else None


@register_pass(mutates_CFG=False, analysis_only=True)
class _Checks(AnalysisPass):
    """Refuses what Numba would take, and get wrong.

    It would round a float into an integer variable, copy an array without comparing sizes, and give the global
    generators a state of their own, which no run seeds or saves.
    """

    _name = "msrl_checks"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        if isinstance(state.return_type, numba.types.Optional):
            raise errors.TypingError("This function returns nothing on one of its branches.", state.func_ir.loc)
        for block in state.func_ir.blocks.values():
            for call in block.find_exprs("call"):
                called = getattr(state.typemap[call.func.name], "typing_key", None)
                if called is np.random.seed or any(
                    getattr(called, "__self__", None) is each for each in _GLOBAL_GENERATORS
                ):
                    raise errors.TypingError(f"Compiled code cannot use a global generator. {_USE_RNG}", call.loc)
            for statement in block.find_insts(ir.SetAttr):
                target, name = state.typemap[statement.target.name], statement.attr
                if not isinstance(target, numba.types.Record):
                    continue
                declared, given = target.typeof(name), state.typemap[statement.value.name]
                if isinstance(declared, numba.types.Array):
                    if getattr(state.func_ir.get_definition(statement.value), "op", "") != "inplace_binop":
                        raise errors.TypingError(whole_array(name), statement.loc)
                elif isinstance(given, numba.types.Float) and not isinstance(declared, numba.types.Float):
                    raise errors.TypingError(rounding(name), statement.loc)
        return False


class _Compiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(ReturnedDicts, IRProcessing)
        pipeline.add_pass_after(_Checks, NopythonTypeInference)
        pipeline.finalize()
        return [pipeline]


def whole_array(name: str) -> str:
    """Return the message for `state.name = array`."""
    return (
        f"The array `{name}` cannot be reassigned. Write `.{name}[:] = ...`, after a `.copy()` if you need the old "
        "values."
    )


def rounding(name: str) -> str:
    """Return the message for a float that is assigned to a variable of another kind."""
    return f"`{name}` is given a float, which it cannot hold. Declare it as float in `variables`, or convert the value."
