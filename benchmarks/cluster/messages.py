"""What messages between the learner and its workers cost, and what follows from that."""

import time
from typing import NamedTuple

from msrl_deploy_ray.settings import RaySettings
from msrl_deploy_ray.workers import WorkerGroup

WORKERS = 4
SIZES = {"a step": 100, "64-64 networks": 40_000, "large networks or images": 4_000_000}


class Cost(NamedTuple):
    """Seconds for a message and its answer: from end to end, and of the learner's CPU when it asks several at once."""

    trip: float
    learner: float


class Echo:
    """Answers with as much as it is sent."""

    def echo(self, data: bytes) -> bytes:
        return data

    def close(self) -> None:
        """It holds nothing."""


def measure(seconds: float) -> dict[int, Cost]:
    """Return the cost of each size, from two timings of about `seconds`."""
    workers = WorkerGroup(RaySettings(worker_num=WORKERS), [Echo] * WORKERS)
    try:
        return {size: _cost(workers, bytes(size), seconds) for size in SIZES.values()}
    finally:
        workers.close()


def speedup(step: float, learning: float, workers: int, steps_a_message: int, cost: Cost) -> float:
    """Project how many times faster workers with a copy each are than one process with all the copies.

    Args:
        step: Seconds for a step of one copy, which the workers take side by side.
        learning: The learner's seconds for each step, which stay in one process.
    """
    apart = steps_a_message * (step + workers * learning) + cost.trip + (workers - 1) * cost.learner
    return steps_a_message * workers * (step + learning) / apart


def _cost(workers: WorkerGroup, data: bytes, seconds: float) -> Cost:
    for _ in range(10):
        workers.call("echo", data)
    trips, began = 0, time.perf_counter()
    while (passed := time.perf_counter() - began) < seconds:
        workers.call_with_retry(0, "echo", data)
        trips += 1
    rounds, began, cpu = 0, time.perf_counter(), time.process_time()
    while time.perf_counter() - began < seconds:
        workers.call("echo", data)
        rounds += 1
    return Cost(passed / trips, (time.process_time() - cpu) / (rounds * WORKERS))
