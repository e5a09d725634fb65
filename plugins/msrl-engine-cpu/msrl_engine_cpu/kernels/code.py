"""A small language for vector kernels. Running a Python function written in it emits LLVM instructions.

So a Python `for` or `if` is unrolled or decided while compiling, and `loop`, `repeat` and `when` act at run time.
Unlike Numba's own loops, it can keep a tile in registers and finish a row with one masked vector.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from msrl_engine_cpu.kernels.target import LANES

builder: contextvars.ContextVar[Any] = contextvars.ContextVar("builder")
"""The `IRBuilder` of the kernel that is being emitted."""

_I32 = ir.IntType(32)


def _llvm_type(dtype: str, lanes: int = 0) -> Any:
    """Types are named as in NumPy. A bool is one bit in a register, and `lanes` is 0 for a scalar."""
    bits = 1 if dtype == "bool" else 8 * np.dtype(dtype).itemsize
    element = {"float32": ir.FloatType(), "float64": ir.DoubleType()}.get(dtype) or ir.IntType(bits)
    return ir.VectorType(element, lanes) if lanes else element


def _arithmetic(integer: str, real: str = "", *, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        a, b = unify(other, self) if reflected else unify(self, other)
        if a.real:  # fusing a product with a sum is the only liberty taken, so NaN and infinity keep their meaning
            return Value(getattr(builder.get(), real)(a.ir, b.ir, flags=["contract"]), a.dtype)
        return Value(getattr(builder.get(), integer)(a.ir, b.ir), a.dtype)

    return method


def _comparison(symbol: str) -> Callable[["Value", Any], Any]:
    def method(self: "Value", other: Any) -> "Value":
        a, b = unify(self, other)
        real = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = real if a.real else "icmp_signed" if a.signed else "icmp_unsigned"
        return Value(getattr(builder.get(), name)(symbol, a.ir, b.ir), "bool")

    return method


class Value:
    """A scalar or a vector in a register. `//` and `%` round toward zero."""

    def __init__(self, value: Any, dtype: str) -> None:
        self.ir, self.dtype = value, dtype
        self.lanes: int = value.type.count if isinstance(value.type, ir.VectorType) else 0
        self.real, self.signed = dtype.startswith("float"), dtype.startswith("int")

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", reflected=True)
    __floordiv__, __mod__ = _arithmetic("sdiv"), _arithmetic("srem")
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __neg__(self) -> "Value":
        return self * -1

    def to(self, dtype: str) -> "Value":
        """Convert, as C does."""
        if dtype == self.dtype:
            return self
        if dtype == "bool":
            return self != 0
        if self.real and dtype in ("int8", "uint8", "int16"):
            return self.to("int64").to(dtype)
        if self.real and dtype.startswith("float"):
            name = "fpext" if dtype == "float64" else "fptrunc"
        elif self.real or dtype.startswith("float"):
            name = "fptosi" if self.real else "sitofp" if self.signed else "uitofp"
        elif _llvm_type(dtype).width < _llvm_type(self.dtype).width:
            name = "trunc"
        else:
            name = "sext" if self.signed else "zext"
        return Value(getattr(builder.get(), name)(self.ir, _llvm_type(dtype, self.lanes)), dtype)

    def bits_as(self, dtype: str) -> "Value":
        """Read the same bits as another type."""
        return Value(builder.get().bitcast(self.ir, _llvm_type(dtype, self.lanes)), dtype)

    def splat(self) -> "Value":
        """Return a scalar in every lane of a vector."""
        if self.lanes:
            return self
        empty = _llvm_type(self.dtype, LANES)(ir.Undefined)
        first = Value(builder.get().insert_element(empty, self.ir, _I32(0)), self.dtype)
        return shuffle(first, first, [0] * LANES)

    def first(self) -> "Value":
        """Return lane 0."""
        return Value(builder.get().extract_element(self.ir, _I32(0)), self.dtype)


def constant(number: float, dtype: str = "int64") -> Value:
    """Return a number as a scalar."""
    return Value(_llvm_type(dtype)(float(number) if dtype.startswith("float") else int(number)), dtype)


def unify(*operands: Any) -> list[Value]:
    """Give Python numbers the type of the first Value, and make all operands vectors if one is."""
    dtype = next((operand.dtype for operand in operands if isinstance(operand, Value)), "int64")
    values = [operand if isinstance(operand, Value) else constant(operand, dtype) for operand in operands]
    return [value.splat() for value in values] if any(value.lanes for value in values) else values


def where(condition: Value, yes: Any, no: Any) -> Value:
    """Choose lane by lane."""
    yes, no, condition = unify(*unify(yes, no), condition)
    return Value(builder.get().select(condition.ir, yes.ir, no.ir), yes.dtype)


def at_most(value: Value, limit: Any) -> Value:
    """Return the smaller, or `value` if either is NaN. It is one instruction."""
    return where(value > limit, limit, value)


def at_least(value: Value, limit: Any) -> Value:
    """Return the larger, or `value` if either is NaN."""
    return where(value < limit, limit, value)


def shuffle(a: Value, b: Value, lanes: Sequence[int]) -> Value:
    """Pick lanes from `a` followed by `b`."""
    return Value(builder.get().shuffle_vector(a.ir, b.ir, ir.VectorType(_I32, len(lanes))(list(lanes))), a.dtype)


def butterfly(a: Value, b: Value, step: int) -> tuple[Value, Value]:
    """Swap the odd groups of `step` lanes of `a` with the even groups of `b`: one stage of a transposition."""
    low = [LANES + lane - step if lane & step else lane for lane in range(LANES)]
    return shuffle(a, b, low), shuffle(a, b, [lane + step for lane in low])


STEPS = [1 << stage for stage in range(LANES.bit_length() - 1)]
"""The steps of the butterflies that together mix all lanes."""


def call(name: str, result: Any, *arguments: Any) -> Any:
    """Call a function of LLVM or of the C library on raw LLVM values."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.get().call(cgutils.get_or_insert_function(builder.get().module, signature, name), arguments)


def math(name: str, *operands: Value) -> Value:
    """Apply one of LLVM's functions of floats, such as `sqrt`."""
    values = unify(*operands)
    dtype = values[0].dtype
    suffix = (f"v{LANES}" if values[0].lanes else "") + _llvm_type(dtype).intrinsic_name
    return Value(call(f"llvm.{name}.{suffix}", values[0].ir.type, *(value.ir for value in values)), dtype)


def first_lanes(count: Value) -> Value:
    """Return the mask of the first `count` lanes."""
    return Value(_llvm_type("int32", LANES)(list(range(LANES))), "int32") < at_most(count, LANES).to("int32")


class Pointer:
    """The address of elements of one type. `pointer[i]` is a scalar; `load` and `store` move vectors."""

    def __init__(self, address: Value, dtype: str) -> None:
        self.dtype, self._stored = dtype, "uint8" if dtype == "bool" else dtype
        self.ir = builder.get().inttoptr(address.ir, _llvm_type(self._stored).as_pointer())

    def __add__(self, count: Any) -> "Pointer":
        moved = object.__new__(Pointer)
        vars(moved).update(vars(self), ir=builder.get().gep(self.ir, [unify(count)[0].ir]))
        return moved

    def __getitem__(self, index: Any) -> Value:
        return Value(builder.get().load((self + index).ir), self._stored).to(self.dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        value = value if isinstance(value, Value) else constant(value, self.dtype)
        builder.get().store(value.to(self.dtype).to(self._stored).ir, (self + index).ir)

    def load(self, index: Any, mask: Value | None = None, fill: float = 0) -> Value:
        """Read a vector. The memory of lanes outside `mask` is not touched, and they get `fill`."""
        pointer, suffix = self._vector(index)
        if mask is None:
            loaded = builder.get().load(pointer, align=1)
        else:
            rest = constant(fill, self._stored).splat().ir
            loaded = call(f"llvm.masked.load.{suffix}", rest.type, pointer, _I32(1), mask.ir, rest)
        return Value(loaded, self._stored).to(self.dtype)

    def store(self, index: Any, value: Value, mask: Value | None = None) -> None:
        """Write a vector, or its lanes in `mask`."""
        pointer, suffix = self._vector(index)
        stored = value.to(self.dtype).to(self._stored).splat().ir
        if mask is None:
            builder.get().store(stored, pointer, align=1)
        else:
            call(f"llvm.masked.store.{suffix}", ir.VoidType(), stored, pointer, _I32(1), mask.ir)

    def prefetch(self, index: Any) -> None:
        """Start to fetch an element's cache line. Any address is safe."""
        address = builder.get().bitcast((self + index).ir, _llvm_type("uint8").as_pointer())
        call("llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))  # to read, to keep, data

    def _vector(self, index: Any) -> tuple[Any, str]:
        vector = _llvm_type(self._stored, LANES)
        return builder.get().bitcast(
            (self + index).ir, vector.as_pointer()
        ), f"v{LANES}{vector.element.intrinsic_name}.p0"


class Arguments:
    """Reads the words of an instruction in order."""

    def __init__(self, address: Value) -> None:
        self.address, self._words, self._count = address, Pointer(address, "int64"), 0

    def integers(self, count: int) -> list[Value]:
        """Read `count` integers."""
        self._count += count
        return [self._words[index] for index in range(self._count - count, self._count)]

    def pointer(self, dtype: str) -> Pointer:
        """Read an address."""
        return Pointer(self.integers(1)[0], dtype)

    def matrix(self, dtype: str) -> Callable[[Any], Pointer]:
        """Read an address and a stride, and return the function from a row's number to its start."""
        start, (stride,) = self.pointer(dtype), self.integers(1)
        return lambda row: start + stride * row


class Variable:
    """A value that changes at run time. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self._dtype, self.slot = initial.dtype, cgutils.alloca_once_value(builder.get(), initial.ir)

    @property
    def value(self) -> Value:
        return Value(builder.get().load(self.slot), self._dtype)

    @value.setter
    def value(self, new: Value) -> None:
        builder.get().store(new.ir, self.slot)


def when(condition: Value) -> contextlib.AbstractContextManager[Any]:
    """Run the block if the scalar `condition` holds."""
    return builder.get().if_then(condition.ir)


@contextlib.contextmanager
def repeat() -> Iterator[Callable[[Value], None]]:
    """Run the block for ever. It receives a function that leaves the loop if a condition holds."""
    emit = builder.get()
    start, end = emit.append_basic_block(), emit.append_basic_block()

    def leave_if(condition: Value) -> None:
        rest = emit.append_basic_block()
        emit.cbranch(condition.ir, end, rest)
        emit.position_at_end(rest)

    emit.branch(start)
    emit.position_at_end(start)
    yield leave_if
    # Kernels are unrolled and vectorised by hand. LLVM's own attempts only add code and seconds of compiling.
    module = emit.module
    hints = [
        module.add_metadata(["llvm.loop.unroll.disable"]),
        module.add_metadata(["llvm.loop.isvectorized", _I32(1)]),
    ]
    identity = ir.MDValue(module, hints, name=str(len(module.metadata)))
    identity.operands = (identity, *hints)
    emit.branch(start).set_metadata("llvm.loop", identity)
    emit.position_at_end(end)


@contextlib.contextmanager
def loop(stop: Value, step: int = 1, start: Any = 0) -> Iterator[Value]:
    """Run the block for each index in `range(start, stop, step)`."""
    counter = Variable(unify(start)[0])
    with repeat() as leave_if:
        index = counter.value
        leave_if(index >= stop)
        yield index
        counter.value = index + step


def vectors(count: Value, start: Any = 0) -> Iterator[tuple[Value, Value | None]]:
    """Yield an index and a mask twice: in a loop over whole vectors, with no mask, and for the rest."""
    whole = count & -LANES
    with loop(whole, LANES, start) as index:
        yield index, None
    with when(whole < count):
        yield whole, first_lanes(count - whole)
