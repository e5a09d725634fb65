"""This machine's peak float32 rate: fused multiply-adds on its widest registers, with no memory traffic."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from msrl_deploy_local.cgroups import usable_cpus
from msrl_engine_cpu.kernels.target import LANES

_CHAINS = 12  # independent sums: more than the latency of an instruction times the units that run it
_ROUNDS, _REPEATS = 10_000_000, 20


def peak_flops(cpus: int | None = None) -> float:
    """Return the most operations a second that `cpus` CPUs, or all, reach, in the best of several short bursts."""
    cpus, seconds = cpus or usable_cpus(), []
    with ThreadPoolExecutor(cpus) as pool:
        for _ in range(_REPEATS):
            began = time.perf_counter()
            list(pool.map(_burn, [_ROUNDS] * cpus, [0.5] * cpus))
            seconds.append(time.perf_counter() - began)
    return 2 * LANES * _CHAINS * _ROUNDS * cpus / min(seconds)


@intrinsic
def _multiply_add(_: Any, rounds: Any, factor: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), LANES)
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{LANES}f32"
        )
        factors = vector(None)
        for lane in range(LANES):
            factors = builder.insert_element(factors, arguments[1], cgutils.int32_t(lane))
        sums = [cgutils.alloca_once_value(builder, vector(list(range(i, i + LANES)))) for i in range(_CHAINS)]
        with cgutils.for_range(builder, arguments[0]):
            for each in sums:
                builder.store(builder.call(fused, [builder.load(each), factors, factors]), each)
        total = ir.FloatType()(0)  # of every lane, so that the compiler can drop none
        for each in sums:
            for lane in range(LANES):
                total = builder.fadd(total, builder.extract_element(builder.load(each), cgutils.int32_t(lane)))
        return total

    return numba.float32(numba.int64, numba.float32), emit


@numba.njit(nogil=True)
def _burn(rounds: int, factor: float) -> float:
    return _multiply_add(rounds, factor)
