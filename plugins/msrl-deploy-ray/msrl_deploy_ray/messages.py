"""What workers and learner send each other. Arrays travel as one run of bytes, which costs least to serialise."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from msrl_core import state
from msrl_core.arrays import Array
from msrl_core.environment import BatchedEnvironment


class End(NamedTuple):
    """An episode ended at this step of a recording, in this copy. `final` holds its last view."""

    step: int
    copy: int
    final: bytes
    info: Mapping[str, Any]


class Recording(NamedTuple):
    """What an actor saw first, and the steps that it then took, one after another."""

    first: bytes
    steps: bytes
    ends: list[End]


class Order(NamedTuple):
    """Act for `steps` steps in each copy. `counts` and `budget` are the run's steps and episodes, for schedules."""

    phase: int
    steps: int
    counts: tuple[int, int]
    budget: tuple[int | None, int | None]


class Rows:
    """Reads and writes several live arrays, in each of which every one of `copies` copies has an equal part."""

    def __init__(self, arrays: Iterable[Array | None], copies: int) -> None:
        self._views = [array.reshape(-1).view(np.uint8).data for array in arrays if array is not None]
        self._widths = [len(view) // copies for view in self._views]
        self._places = list(zip(self._views, self._slices(copies), strict=True))

    def read(self) -> bytes:
        """Return all that the arrays hold."""
        return b"".join(self._views)

    def write(self, data: bytes | memoryview) -> None:
        """Take back what `read` gave."""
        for view, place in self._places:
            view[:] = data[place]

    def read_copy(self, copy: int) -> bytes:
        """Return one copy's part."""
        return self.read_share(range(copy, copy + 1))

    def read_share(self, share: range) -> bytes:
        """Return the parts of these copies."""
        pairs = zip(self._views, self._widths, strict=True)
        return b"".join(view[share.start * width : share.stop * width] for view, width in pairs)

    def write_share(self, share: range, data: bytes) -> None:
        """Write what `read` gave in a batch of only these copies, or `read_copy` for one."""
        for view, width, place in zip(self._views, self._widths, self._slices(len(share)), strict=True):
            view[share.start * width : share.stop * width] = data[place]

    def merge(self, shares: Sequence[range], steps: Sequence[bytes]) -> Array:
        """Join the steps that each share has `read`, and return a row for `write` for each step."""
        columns = []
        for share, data in zip(shares, steps, strict=True):
            table = np.frombuffer(data, np.uint8).reshape(-1, len(share) * sum(self._widths))
            columns.append([table[:, place] for place in self._slices(len(share))])
        return np.concatenate([part for parts in zip(*columns, strict=True) for part in parts], axis=1)

    def _slices(self, copies: int) -> list[slice]:
        edges = itertools.accumulate((width * copies for width in self._widths), initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(edges)))


def policy_rows(parts: Mapping[str, Any]) -> Rows:
    """Return the weights and normalisers in `parts`. Ask anew for each use: binding a Cell moves its Parameters."""
    return Rows((array for array in state.save(parts).values() if array.flags.writeable), 1)


class Fields:
    """The parts of a batch that messages hold.

    Args:
        decided: What an actor writes as it chooses, which is recorded with each step.

    Attributes:
        view: What a policy sees.
        final: The same, of an episode that has ended.
        step: The action and its result, but for `final`.
    """

    def __init__(self, env: BatchedEnvironment, decided: Sequence[Array] = ()) -> None:
        result, leaves = env.result, env.observation_space.leaves
        view = [*leaves(result.state), result.mask, result.global_state]
        outcome = [result.reward, result.done, result.terminated, result.truncated]
        self.view = Rows(view, env.number)
        self.final = Rows([*leaves(result.final_state), result.final_mask, result.final_global_state], env.number)
        self.step = Rows([env.action, *view, *outcome, *decided], env.number)
