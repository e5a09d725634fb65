"""Numba kernels that cost a few dozen nanoseconds to call, and random numbers for use inside them."""

from msrl_core.kernels.cache import cache_directory
from msrl_core.kernels.compiler import Call, bind, helper, kernel
from msrl_core.kernels.generator import below, normal, streams, uniform

__all__ = ["Call", "below", "bind", "cache_directory", "helper", "kernel", "normal", "streams", "uniform"]
