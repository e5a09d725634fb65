"""Joins tasks into one table of instructions, and binds the kernel that runs it."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from msrl_core.arrays import Array
from msrl_core.kernels import Call, bind, kernel
from msrl_engine_cpu.faults import FAULT
from msrl_engine_cpu.kernels import control
from msrl_engine_cpu.kernels.linking import address, compiled
from msrl_engine_cpu.tasks import Tasks
from msrl_engine_cpu.threads import fastest_of, pool, thread_count

# In cycles. Waking a worker, and passing data between cores, costs more than a smaller tape or stage would gain.
_SHARED_TAPE, _SHARED_STAGE, _PIECE = 100_000, 8_000, 2_000
_ALWAYS_SHARED = 4_000_000
_CALL, _SHARING = 20, 1_500

Phases = Sequence[Sequence[Sequence[Tasks]]]
"""Each is one list of stages, or two that may run side by side."""


class Motion(NamedTuple):
    """Makes a tape work on step `position[0]` of some sequences. `second` is what its phases are for step 1."""

    second: Phases
    position: Array


def assemble(phases: Phases, keep: Any = None, motion: Motion | None = None) -> Call:
    """Return the call that runs `phases` in order. It keeps alive `keep`, the owner of the memory that they name."""
    cycles = sum(stage.cycles for branches in phases for stages in branches for stage in stages)
    workers = pool() if len(phases) > 1 or cycles >= _SHARED_TAPE else None
    ways = [(workers, True)]
    if workers is not None and len(phases) > 1:  # a branch may cost more, in data passed between cores, than it gains
        ways.append((workers, False))
    if workers is not None and cycles < _ALWAYS_SHARED:
        ways.append((None, True))
    calls = []
    for way in ways:
        words = _words(phases, *way)
        run = bind(compiled(control.run), words.ctypes.data)
        vars(run)["keep"] = (words, keep)
        calls.append(_moving(run, words, _words(motion.second, *way) - words, motion.position) if motion else run)
    return fastest_of(*calls) if len(calls) > 1 else calls[0]


def shared_cycles(stage: Tasks, threads: int) -> float:
    """Return about how long a stage takes if it is cut up for this many threads."""
    count = min(threads, _pieces(stage))
    return stage.cycles + _CALL if count == 1 else stage.cycles * (1 / count + 0.1) + _SHARING


def _words(phases: Phases, workers: Array | None, branched: bool) -> Array:
    parts = [np.array([0, FAULT.ctypes.data], np.int64)]
    for branches in phases if branched else [[stages] for stages in itertools.chain(*phases)]:
        if workers is not None and len(branches) > 1:
            parts.append(_share(workers, [sum(stage.instructions.nbytes for stage in stages) for stages in branches]))
        for stage in itertools.chain(*branches):
            if workers is not None and len(branches) == 1 and _pieces(stage) > 1:
                parts.append(_share(workers, [count * stage.instructions[0].nbytes for count in _piece_sizes(stage)]))
            parts.append(stage.instructions.ravel())
    words = np.concatenate(parts)
    words[0] = words[2:].nbytes
    return words


def _moving(run: Call, words: Array, strides: Array, position: Array) -> Call:
    places = np.flatnonzero(strides)
    move = bind(_move, words, places, words[places], strides[places], position)
    return lambda: (move(), run())


@kernel
def _move(words: Array, places: Array, first: Array, strides: Array, position: Array) -> None:
    for index, place in enumerate(places):
        words[place] = first[index] + position[0] * strides[index]


def _pieces(stage: Tasks) -> int:
    return min(len(stage.instructions), int(stage.cycles / _PIECE)) if stage.cycles >= _SHARED_STAGE else 1


def _piece_sizes(stage: Tasks) -> list[int]:
    """Return the tasks in each piece.

    A claim passes a cache line between cores, so pieces are small only in the middle, where the threads meet.
    """
    left, front = len(stage.instructions), []
    least = left // _pieces(stage)
    while left >= 2 * least:
        front.append(max(least, left // (2 * thread_count())))
        left -= 2 * front[-1]
    return [*front, *[left] * bool(left), *front[::-1]]


def _share(workers: Array, sizes: Sequence[int]) -> Array:
    """Return the instruction that hands out the pieces that follow it, of these sizes in bytes, and then skips them."""
    bounds = np.cumsum([8 * (len(sizes) + 3), *sizes])  # they start after its own arguments
    return np.array([address(control.share), 16 + bounds[-1], workers.ctypes.data, len(sizes), *bounds])
