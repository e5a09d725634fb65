"""Compiled functions that copy rows between several pairs of arrays, of any dtype, in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from msrl_core.arrays import Array
from msrl_core.kernels.compiler import Call, bind, helper, kernel

__all__ = ["bind_append", "bind_gather", "copy_bytes", "keeping", "prefetch", "row_table"]


def bind_append(storage: Sequence[Array], rows: Sequence[Array], cursor: Array, advance: bool) -> Call:
    """Return a call that copies each of `rows` into its ring in `storage`, starting at `cursor[0]`.

    With `advance` it then moves `cursor`, which is the next slot and the count of rows held.
    """
    call = bind(_append, row_table(storage, rows), cursor, len(rows[0]), len(storage[0]), advance)
    return keeping(call, storage, rows)


def bind_gather(into: Sequence[Array], storage: Sequence[Array], indices: Array) -> Call:
    """Return a call that does `into[f][...] = storage[f][indices]` for each field. It trusts `indices`."""
    return keeping(bind(_gather, row_table(into, storage), indices), into, storage)


def keeping(call: Call, *arrays: Any) -> Call:
    """Make `call` hold references to the arrays that it uses by address, so that they are not freed."""
    call.arrays = arrays  # type: ignore[attr-defined]
    return call


def row_table(targets: Sequence[Array], sources: Sequence[Array]) -> Array:
    """Return, for each pair of like arrays, their two addresses and the bytes in a row."""
    table = []
    for target, source in zip(targets, sources, strict=True):
        same = target.dtype == source.dtype and target.shape[1:] == source.shape[1:]
        if not (same and target.flags.c_contiguous and source.flags.c_contiguous):
            raise ValueError(
                f"Cannot copy rows of {source.dtype} {source.shape[1:]} to rows of {target.dtype} {target.shape[1:]}. "
                "Give contiguous arrays of the field's type and shape."
            )
        table.append((target.ctypes.data, source.ctypes.data, target[0:1].nbytes))
    return np.array(table, np.int64)


@intrinsic
def _memcpy(_: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = [builder.inttoptr(address, ir.IntType(8).as_pointer()) for address in arguments[:2]]
        cgutils.raw_memcpy(builder, *pointers, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Inside a kernel, start loading the cache line at an address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        declared = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(3), word(1)])  # to read, as data

    return types.void(types.int64), generate


@helper
def copy_bytes(target: int, source: int, size: int) -> None:
    """Copy between addresses, inside a kernel. Short rows, the usual case, take no library call."""
    if size == 4:
        _memcpy(target, source, 4)
    elif 8 <= size <= 16:  # two moves that may overlap
        _memcpy(target, source, 8)
        _memcpy(target + size - 8, source + size - 8, 8)
    elif size == 1:
        _memcpy(target, source, 1)
    else:
        _memcpy(target, source, size)


@kernel
def _append(table: Array, cursor: Array, count: int, capacity: int, advance: bool) -> None:
    slot = cursor[0]
    before_end = min(count, capacity - slot)
    for field in range(len(table)):
        ring, rows, size = table[field, 0], table[field, 1], table[field, 2]
        copy_bytes(ring + slot * size, rows, before_end * size)
        if before_end < count:
            copy_bytes(ring, rows + before_end * size, (count - before_end) * size)
    if advance:
        cursor[0] = slot + count if slot + count < capacity else slot + count - capacity
        cursor[1] = min(cursor[1] + count, capacity)


@kernel
def _gather(table: Array, indices: Array) -> None:
    for field in range(len(table)):
        into, ring, size = table[field, 0], table[field, 1], table[field, 2]
        for row in range(len(indices)):
            copy_bytes(into + row * size, ring + indices[row] * size, size)
