"""Numba kernels that cost a few dozen nanoseconds to call, and random numbers for use inside them."""

from msrl_core.kernels.compiler import Call, bind, helper, kernel
from msrl_core.kernels.generator import below, bits, normal, streams, uniform

__all__ = ["Call", "below", "bind", "bits", "helper", "kernel", "normal", "streams", "uniform"]
