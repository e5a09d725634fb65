"""One learner's part in a run that has several, and the batches whose steps they exchange.

Every learner steps its share of the copies, and gets the steps of the others. So all have the same buffer, normalisers
and multipliers, take the same decisions, and need only split the arithmetic of each update.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.progress import Progress
from msrl_deploy_ray.batch import RemoteBatch
from msrl_deploy_ray.lock_step import LockStepBatch
from msrl_deploy_ray.mesh import Mesh, PeerLostError
from msrl_deploy_ray.messages import Rows
from msrl_deploy_ray.stepping import SteppedBatch


class Peer:
    """What a batch sees as its workers, and a learner as its peers. This base is a learner that follows the first.

    Attributes:
        job: Steps this learner's copies.
        mesh: Its sockets, once it has been joined to the others.
        together: Whether an iteration is under way, in which all learners make the same calls.
        cut_off: Whether a learner has failed since they were last joined.
        shown: On a follower, what the first learner's batch showed as they were joined.
        progress: Its run's counters. If the first learner's are `stopped`, all stop at the next exchange.
    """

    walked_attributes = ()  # none of it belongs in a checkpoint

    def __init__(self, index: int, count: int, job: Any) -> None:
        self.index, self.count, self.job = index, count, job
        self.mesh: Mesh | None = None
        self.together = self.cut_off = False
        self.progress = Progress()
        self.shown: Any = None
        self.setup: dict[str, tuple[Any, ...]] = {}

    def exchange(self, kind: bytes, item: Any) -> list[Any]:
        """Return every learner's `item`."""
        with self._sockets() as mesh:
            items, stops = zip(*mesh.all_gather(kind, (item, self.progress.stopped)), strict=True)
        if stops[0]:
            self.progress.until = 0
        return list(items)

    def add_up(self, total: Array, write_part: Callable[[int], None]) -> None:
        """Leave in `total` the sum of what `write_part(index)` writes there for each learner."""
        write_part(self.index)
        with self._sockets() as mesh:
            mesh.all_reduce(total.reshape(-1))

    def call(self, method: str, *arguments: Any) -> list[Any]:
        """Return what this method of each learner's job returns. Between iterations, only the first learner asks."""
        answer = getattr(self.job, method)(*arguments)
        return self.exchange(method.encode()[:8], answer) if self.together else [answer] * self.count

    def call_with_retry(self, index: int, method: str, *arguments: Any) -> Any:
        """Ask its own job something that any can answer."""
        return getattr(self.job, method)(*arguments)

    def close(self) -> None:
        """Leave the other learners."""
        self.disconnect()

    def disconnect(self) -> None:
        """Close the sockets, which ends the other learners' waits."""
        if self.mesh:
            self.mesh.close()
            self.mesh = None

    @contextlib.contextmanager
    def _sockets(self) -> Iterator[Mesh]:
        if self.cut_off or not self.mesh:
            raise PeerLostError("Another learner has failed.")
        try:
            yield self.mesh
        except PeerLostError:
            self.cut_off = True
            raise


class SharedBatch(RemoteBatch):
    """All the learners' copies. Its `workers` are a `Peer`."""

    def __init__(self, peer: Peer, alg_config: Mapping[str, Any], shares: Sequence[range]) -> None:
        self.open(peer, alg_config, shares)

    def restart(self) -> None:
        if self.workers.together or not self.workers.index:
            super().restart()
        else:  # a follower is being built, and its copies are the first learner's to reset
            self.show_as(self.workers.shown)

    def restore_state(self, state: Any) -> None:
        if self.workers.index:
            self.restorable = True  # the first learner has seen to the copies
        else:
            super().restore_state(state)

    def share_choices(self, decided: Sequence[Array]) -> None:
        """Take the arrays that the actor writes as it chooses."""

    def shown(self) -> Any:
        """Return what `show_as` needs to make another learner's batch like this one."""
        return self.fields.view.read()

    def show_as(self, shown: Any) -> None:
        """Take what another learner's `shown` gave."""
        self.fields.view.write(shown)


class SharedSteps(SharedBatch, SteppedBatch):
    """Every learner chooses for all the copies, and they exchange each step.

    A copy's own learner also says what it chose, since another machine may round differently.
    """

    def share_choices(self, decided: Sequence[Array]) -> None:
        self._decided = Rows(decided, self.number)

    def _step(self) -> list[Any]:
        if not self.workers.together:
            return super()._step()
        own = self.shares[self.workers.index]
        step = self.workers.job.step(self.action[own.start : own.stop].tobytes())
        steps = self.workers.exchange(b"step", (step, self._decided.read_share(own)))
        for share, (_, decided) in zip(self.shares, steps, strict=True):
            self._decided.write_share(share, decided)
        return [step for step, _ in steps]


class SharedRollouts(SharedBatch, LockStepBatch):
    """Each learner acts in its own copies for a whole rollout, which they then exchange."""

    def shown(self) -> Any:
        return super().shown(), list(self.steps)

    def show_as(self, shown: Any) -> None:
        view, steps = shown
        super().show_as(view)
        self.steps.clear()
        self.steps.extend((np.array(step), ends) for step, ends in steps)
