"""The vector unit that Numba compiles for. `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` can choose a lesser one."""

import numba
from numba.core.codegen import get_host_cpu_features

_chosen = numba.config.CPU_FEATURES
_features = (get_host_cpu_features() if _chosen is None else _chosen).split(",")

X86 = "+sse2" in _features

LANES = 16 if "+avx512f" in _features else 8 if "+avx" in _features else 4
"""The number of float32 values in a vector register."""

REGISTERS = 16 if X86 and LANES < 16 else 32
"""The number of vector registers."""
