"""Kernels that run instructions, on the calling thread or on several.

An instruction is a row of 64-bit words: the address of a kernel, its own length in bytes, and the kernel's arguments.
"""

import contextlib
from collections.abc import Iterator

from llvmlite import ir

from msrl_engine_cpu.faults import NOT_FINITE, OutOfRangeError
from msrl_engine_cpu.kernels.code import Arguments, Pointer, Value, Variable, builder, call, constant, repeat, when
from msrl_engine_cpu.kernels.target import X86
from msrl_engine_mindspore.guard import NonFiniteError

# The words of the pool that threads share. Those that different threads write are on different cache lines.
UNCLAIMED, JOB, DONE, SLEEPERS, STOP, READ_END, WRITE_END, FAULT_AT, POOL_WORDS = 0, 1, 8, 16, 17, 18, 19, 24, 64

_HEADER = 16  # bytes of an instruction before its arguments
_PATIENCE = 20_000  # spins before an idle worker sleeps: about half a millisecond
_I64, _VOID = ir.IntType(64), ir.VoidType()


def run(arguments: Arguments) -> dict[type, Value]:
    """Run the instructions that follow their length in bytes and the fault word's address, and raise any fault."""
    (size,), fault = arguments.integers(1), arguments.pointer("int64")
    with when(_read(fault) != 0):  # a store on every run would take the line from the workers' caches
        fault[0] = 0
    with _without_denormals():
        _execute(arguments.address + 16, size, fault)
    return {OutOfRangeError: _read(fault) < 0, NonFiniteError: _read(fault) == NOT_FINITE}


def share(arguments: Arguments) -> None:
    """Run the independent instructions that follow, in pieces, with whichever workers turn up.

    The caller claims pieces from the front and workers from the back, so a core tends to meet the rows that it wrote
    last time. The caller waits only for pieces that have been claimed, never for a worker to wake.
    """
    pool, (pieces,) = arguments.pointer("int64"), arguments.integers(1)
    pool[JOB], pool[DONE] = arguments.address, 0
    _atomic("xchg", pool + UNCLAIMED, pieces << 32)
    with when(_read(pool + SLEEPERS) > 0):
        call("write", _I64, pool[WRITE_END].to("int32").ir, pool.ir, _atomic("xchg", pool + SLEEPERS, constant(0)).ir)
    _claim_all(pool, from_front=True)
    spins = Variable(constant(0))
    with repeat() as leave_if:
        leave_if(_read(pool + DONE) == pieces)
        _spin(spins)


def work(arguments: Arguments) -> None:
    """Be a worker of the pool at this address until it is stopped. A worker sleeps by reading from a pipe."""
    pool, spins, byte = Pointer(arguments.address, "int64"), Variable(constant(0)), Variable(constant(0))
    with _without_denormals(), repeat() as leave_if:
        leave_if(_read(pool + STOP) != 0)
        with when(_claim_all(pool, from_front=False)):
            spins.value = constant(0)
        _spin(spins)
        with when(spins.value > _PATIENCE):
            _atomic("add", pool + SLEEPERS, constant(1))
            call("read", _I64, pool[READ_END].to("int32").ir, byte.slot, _I64(1))
            spins.value = constant(0)


vars(work)["nogil"] = True


def _execute(start: Value, size: Value, fault: Pointer) -> None:
    position = Variable(start)
    with repeat() as leave_if:
        leave_if((position.value >= start + size) | (_read(fault) != 0))
        words = Pointer(position.value, "int64")
        kernel = builder.get().inttoptr(words[0].ir, ir.FunctionType(_VOID, [_I64]).as_pointer())
        builder.get().call(kernel, [(position.value + _HEADER).ir])
        position.value += words[1]


def _claim_all(pool: Pointer, *, from_front: bool) -> Value:
    """Run pieces until none is unclaimed, and return whether there were any.

    One word holds both ends of the unclaimed range. The job is read only after a claim, when it cannot change.
    """
    finished = Variable(constant(0))
    with repeat() as leave_if:
        word = _read(pool + UNCLAIMED)
        front, back = word & 0xFFFFFFFF, word >> 32
        leave_if(front >= back)
        piece, claimed = (front, word + 1) if from_front else (back - 1, word - (1 << 32))
        exchange = builder.get().cmpxchg((pool + UNCLAIMED).ir, word.ir, claimed.ir, "seq_cst", "seq_cst")
        with when(Value(builder.get().extract_value(exchange, 1), "bool")):
            job = pool[JOB]
            bounds = Pointer(job, "int64") + 2  # offsets from the job, in bytes
            _execute(job + bounds[piece], bounds[piece + 1] - bounds[piece], Pointer(pool[FAULT_AT], "int64"))
            finished.value += 1
    with when(finished.value > 0):
        _atomic("add", pool + DONE, finished.value)
    return finished.value > 0


def _spin(spins: Variable) -> None:
    if X86:
        call("llvm.x86.sse2.pause", _VOID)
    spins.value += 1
    with when((spins.value & 255) == 0):  # the thread that is waited for may need this very core
        call("sched_yield", ir.IntType(32))


def _read(word: Pointer) -> Value:
    return Value(builder.get().load_atomic(word.ir, "acquire", 8), "int64")


def _atomic(operation: str, word: Pointer, value: Value) -> Value:
    return Value(builder.get().atomic_rmw(operation, word.ir, value.ir, "seq_cst"), "int64")


@contextlib.contextmanager
def _without_denormals() -> Iterator[None]:
    """Treat numbers below 1e-38 as zero in the block. Adam's moments decay into them, and x86 is slow on them."""
    if not X86:
        yield
        return
    saved = Variable(constant(0, "int32"))
    call("llvm.x86.sse.stmxcsr", _VOID, saved.slot)
    call("llvm.x86.sse.ldmxcsr", _VOID, Variable(saved.value | 0x8040).slot)
    yield
    call("llvm.x86.sse.ldmxcsr", _VOID, saved.slot)
