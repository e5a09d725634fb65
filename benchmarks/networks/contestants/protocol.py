"""What every contestant does: build each network that the command line names, time it, and print a line of JSON."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.networks.cases import ACTIONS, CASES

_WINDOWS, _WINDOW = 5, 0.15  # seconds


class Calls(NamedTuple):
    """One network, ready to time.

    Attributes:
        update: Takes one step of Adam on the squared error of a batch, and returns the loss as a number.
        act: Returns, as a NumPy array, the best action for an observation that comes as one.
        weights: The number of weights in its products and convolutions, which must agree between libraries.
    """

    update: Callable[[], float]
    act: Callable[[], Any]
    weights: int


def measure(build: Callable[[str, Any, Any], Calls], name: str) -> dict[str, float]:
    """Return the seconds of each task. `build` is given the case's name, and a batch of observations and targets."""
    case, generator = CASES[name], np.random.default_rng(0)
    x, y = (generator.standard_normal((case.batch, *shape), np.float32) for shape in (case.shape, (ACTIONS,)))
    update, act, weights = build(name, x, y)
    first = update()
    seconds = {"update": _seconds(update), "act": _seconds(act)}
    if not update() < first:
        raise RuntimeError(f"The loss of {name} did not fall.")
    return {**seconds, "weights": weights}


def serve(build: Callable[[str, Any, Any], Calls]) -> None:
    """Measure the cases that the command line names."""
    print(json.dumps({name: measure(build, name) for name in sys.argv[1:]}))


def _seconds(call: Callable[[], Any]) -> float:
    """Return the median over some windows of the time of one call, after a window that warms up."""
    means = []
    for _ in range(_WINDOWS + 1):
        began, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < _WINDOW or not count:
            call()
            count += 1
        means.append(elapsed / count)
    return statistics.median(means[1:])
