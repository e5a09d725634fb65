"""Makes an exported policy give a legal action whatever it is given, in the graph so that all formats act alike."""

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from msrl_core.environment import Space
from msrl_envs_common.packing import PackedSpace, unpacked
from msrl_evaluation.agents import BoundAgent

STATUSES = {
    "NOT_FINITE": "A number in the observation or the memory was NaN or infinite, and was read as 0.",
    "NO_SUCH_CATEGORY": "A category was outside its space, and was read as the nearest one.",
    "EMPTY_MASK": "The mask allowed no choice, so the first was taken.",
    "ACTION_REPLACED": "The network's own action was not finite or not legal, as after an overflow.",
}
_NOT_FINITE, _NO_SUCH_CATEGORY, _EMPTY_MASK, _ACTION_REPLACED = range(len(STATUSES))


class Guarded(nn.Cell):
    """An agent's policy, between repairs of the inputs that `predict` would refuse and of the action.

    It returns each leaf of the action, then the probabilities if the agent samples, then the memory if there is one.

    Args:
        status: Whether it ends with one more output, whose bits are the `STATUSES`.
    """

    def __init__(self, agent: BoundAgent, status: bool = False) -> None:
        super().__init__(auto_prefix=False)
        spaces, self.policy, self.status = agent.spaces, agent.policy(), status
        self.inputs = nn.CellList([_for_input(leaf) for leaf in spaces.observation.leaf_spaces], auto_prefix=False)
        self.memory = _Finite(np.zeros((), np.float32), _NOT_FINITE)
        self.distribution = agent.distribution() if agent.samples_in(agent.env_config) else None
        self.probabilities = _Finite(np.zeros((), np.float32), _ACTION_REPLACED)
        repairs, start = [], 0
        for leaf in unpacked(agent.spaces.action).leaf_spaces:
            if not leaf.is_discrete:
                repairs.append(_Finite(_middle(leaf), _ACTION_REPLACED))
            elif spaces.mask is None:
                repairs.append(_Within(leaf, _ACTION_REPLACED))
            else:
                repairs.append(_Legal(leaf, start, agent.scripted))
                start += sum(leaf.sizes)
        self.actions = nn.CellList(repairs, auto_prefix=False)
        self.unpack = _Leaves(spaces.action) if isinstance(spaces.action, PackedSpace) else None

    def construct(self, observation: tuple[Tensor, ...], mask: Any, memory: Any) -> tuple[Tensor, ...]:
        seen = tuple([self.inputs[i](observation[i], None) for i in range(len(self.inputs))])
        recalled = None if memory is None else self.memory(memory, None)
        results = self.policy(seen, mask, recalled)
        chosen = results[:1] if self.unpack is None else self.unpack(results[0])
        actions = tuple([self.actions[i](chosen[i], mask) for i in range(len(self.actions))])
        chances = (
            () if self.distribution is None else (self.probabilities(self.distribution(seen, mask, recalled), None),)
        )
        outputs = actions + chances + results[1:]
        if not self.status:
            return outputs
        faults = [] if memory is None else self.memory.faults(memory, memory, None)
        for i in range(len(self.inputs)):
            faults = faults + self.inputs[i].faults(observation[i], seen[i], None)
        for i in range(len(self.actions)):
            faults = faults + self.actions[i].faults(chosen[i], actions[i], mask)
        return (*outputs, _status(faults, observation[0].shape[0]))


class _Leaves(nn.Cell):
    """Splits a packed action into its leaves, each with its own shape and type."""

    def __init__(self, space: PackedSpace) -> None:
        super().__init__()
        pairs = zip(space.columns, space.tree.leaf_spaces, strict=True)
        self.parts = tuple((span.start, span.stop, leaf.feature_shape, leaf.ms_dtype) for span, leaf in pairs)

    def construct(self, action: Tensor) -> tuple[Tensor, ...]:
        rows = (-1, *action.shape[1:-1])
        return tuple([action[..., part[0] : part[1]].astype(part[3]).reshape(rows + part[2]) for part in self.parts])


class _Repair(nn.Cell):
    """Leaves a value as it is. A subclass repairs it, and reports that under the status `bit`."""

    bit = _NO_SUCH_CATEGORY

    def construct(self, value: Tensor, mask: Any) -> Tensor:
        return value

    def faults(self, value: Tensor, repaired: Tensor, mask: Any) -> list[tuple[int, Tensor]]:
        """Return bits of the status, each with booleans that are all true unless it is set."""
        return []


class _Finite(_Repair):
    def __init__(self, substitute: Any, bit: int) -> None:
        super().__init__()
        self.substitute, self.bit = Tensor(substitute), bit

    def construct(self, value: Tensor, mask: Any) -> Tensor:
        return ops.select(ops.isfinite(value.astype(ms.float32)), value, self.substitute.astype(value.dtype))

    def faults(self, value: Tensor, repaired: Tensor, mask: Any) -> list[tuple[int, Tensor]]:
        return [(self.bit, ops.isfinite(value.astype(ms.float32)))]


class _Within(_Repair):
    def __init__(self, space: Space, bit: int) -> None:
        super().__init__()
        fits = space.low.min() >= -(2**31) and space.high.max() <= 2**31
        self.low, self.high = (
            Tensor(end.astype(np.int32 if fits else np.int64)) for end in (space.low, space.high - 1)
        )
        self.bit = bit

    def construct(self, value: Tensor, mask: Any) -> Tensor:
        wide = value if value.dtype == self.low.dtype else value.astype(ms.int64)
        return ops.clamp(wide, self.low.astype(wide.dtype), self.high.astype(wide.dtype)).astype(value.dtype)

    def faults(self, value: Tensor, repaired: Tensor, mask: Any) -> list[tuple[int, Tensor]]:
        return [(self.bit, ops.equal(value.astype(ms.int64), repaired.astype(ms.int64)))]


class _Legal(_Repair):
    """Keeps each feature's choice if the mask allows it, and otherwise takes the first that it allows.

    The categories are a table with a row for each feature. A short row ends by repeating its first.
    """

    def __init__(self, space: Space, start: int, scripted: tuple[int, ...]) -> None:
        super().__init__()
        sizes = np.array(space.sizes)[:, None]
        choices = np.arange(sizes.max(), dtype=np.int32) * (np.arange(sizes.max()) < sizes)
        played = np.delete(np.arange(math.prod(space.batch_shape), dtype=np.int32), scripted)
        self.played = Tensor(played) if scripted else None
        self.columns = Tensor((start + space.starts[:, None] + choices).astype(np.int32))
        self.low, self.choices = Tensor(space.low.reshape(-1).astype(np.int32)), Tensor(choices)
        self.table, self.shape = choices.shape, (-1, *played.shape[: len(space.batch_shape)], *space.feature_shape)

    def construct(self, value: Tensor, mask: Any) -> Tensor:
        choice = value.astype(ms.int32).reshape(-1, self.table[0]) - self.low
        chosen = ops.equal(choice.reshape(-1, self.table[0], 1), self.choices).astype(ms.float32)
        best = ops.argmax(self._allowed(mask) * (chosen + 1), 2).astype(ms.int32)
        return (best + self.low).astype(value.dtype).reshape(self.shape)

    def faults(self, value: Tensor, repaired: Tensor, mask: Any) -> list[tuple[int, Tensor]]:
        return [(_EMPTY_MASK, self._allowed(mask).sum(2) > 0), (_ACTION_REPLACED, ops.equal(value, repaired))]

    def _allowed(self, mask: Tensor) -> Tensor:
        allowed = mask.astype(ms.float32)
        if self.played is not None:
            allowed = ops.gather(allowed, self.played, 1)
        return ops.gather(allowed.reshape(-1, mask.shape[-1]), self.columns, 1)


def _for_input(space: Space) -> _Repair:
    if space.np_dtype.kind == "f":
        return _Finite(np.zeros((), space.np_dtype), _NOT_FINITE)
    return _Within(space, _NO_SUCH_CATEGORY) if space.is_discrete and space.np_dtype.kind != "b" else _Repair()


def _middle(space: Space) -> Any:
    """Return the middle of each feature's range, or if that has no two ends, its number nearest to 0."""
    low, high = (bound.astype(np.float64) for bound in space.boundary)
    bounded = np.maximum(abs(low), abs(high)) < np.finfo(np.float32).max
    middle = np.where(bounded, low, 0) / 2 + np.where(bounded, high, 0) / 2
    return np.asarray(np.clip(middle, low, high), np.float32)


def _status(faults: list[tuple[int, Tensor]], batch: int) -> Tensor:
    status = ops.zeros((batch,), ms.int32)
    for bit in range(len(STATUSES)):
        fine = [fault[1].reshape(batch, -1) for fault in faults if fault[0] == bit]
        if fine:
            status = status + ops.logical_not(ops.concat(fine, 1).all(1)).astype(ms.int32) * 2**bit
    return status
