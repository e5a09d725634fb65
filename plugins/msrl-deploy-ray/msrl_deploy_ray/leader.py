"""The first of several learners: the process that was started. It alone evaluates, runs callbacks and writes."""

import contextlib
import functools
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core import TrainingError, state
from msrl_core.arrays import Array
from msrl_deploy_ray.cluster import node_address
from msrl_deploy_ray.follower import Follower, Limits, Snapshot
from msrl_deploy_ray.mesh import Mesh, PeerLostError
from msrl_deploy_ray.peers import Peer, SharedBatch
from msrl_deploy_ray.playback import PlaybackActor
from msrl_deploy_ray.private import variables
from msrl_deploy_ray.settings import LearnerSettings
from msrl_deploy_ray.workers import LOST, WorkerGroup, packed


class Leader(Peer):
    """Between iterations it asks the workers as a single learner would. It stands for worker 0 itself.

    It has all the data, so it finishes alone an update in which a learner fails, and no update is lost.
    """

    def __init__(
        self, settings: LearnerSettings, batch: type[SharedBatch], config: Mapping[str, Any], shares: Sequence[range]
    ) -> None:
        self._timeout, self._asked, self._timed_out = settings.step_timeout, list[Any](), False
        self._joined_at: tuple[Any, ...] = ()
        theirs = {**config, "eval_environment": None}
        jobs = [functools.partial(Follower, batch, theirs, shares, i, settings.threads) for i in range(len(shares))]
        with contextlib.ExitStack() as stack:
            stack.enter_context(variables(MSRL_THREADS=str(settings.threads)))
            super().__init__(0, len(shares), batch.job_for(config, shares, 0)())
            stack.callback(self.job.close)
            stack.callback(self.disconnect)
            self._workers = WorkerGroup(settings, jobs, first=1, cpus=settings.threads)
            stack.callback(self._workers.close)
            self.setup, self._stack = self._workers.setup, stack.pop_all()

    def add_up(self, total: Array, write_part: Callable[[int], None]) -> None:
        if self.together and not self.cut_off:
            with contextlib.suppress(PeerLostError):
                return super().add_up(total, write_part)
        summed = np.zeros_like(total)
        for index in range(self.count):
            write_part(index)
            summed += total
        total[...] = summed
        return None

    def ask(self, index: int, method: str, *arguments: Any) -> Any:
        """See `WorkerGroup.ask`."""
        return self._workers.ask(index, method, *arguments) if index else getattr(self.job, method)(*arguments)

    def gather(self, method: str, references: Sequence[Any]) -> list[Any]:
        """See `WorkerGroup.gather`."""
        return [references[0], *self._workers.gather(method, references[1:])]

    def call(self, method: str, *arguments: Any) -> list[Any]:
        if self.together:
            return super().call(method, *arguments)
        asked = [self.ask(index, method, *arguments) for index in range(1, self.count)]
        return self.gather(method, [self.ask(0, method, *arguments), *asked])

    def call_with_retry(self, index: int, method: str, *arguments: Any) -> Any:
        ask = self._workers.call_with_retry if index else super().call_with_retry
        return ask(index, method, *arguments)

    def close(self) -> None:
        self._stack.close()

    def iterate(self, trainer: Any) -> Mapping[str, float]:
        """Take one of the trainer's iterations together with the other learners."""
        msrl, results = trainer.msrl, dict[str, float]()
        env, progress = msrl.collect_environment, msrl.progress
        with env.marking_failure():
            while not env.in_sync or self._joined_at != self._position():
                self._join(trainer)
            self._asked = [self._workers.ask(index, "iterate") for index in range(1, self.count)]
        limits = Limits(progress.until, progress.episodes_until, (progress.max_steps, progress.max_episodes))
        self.together, progress.defers_stop, self._joined_at = True, True, ()
        try:
            self.exchange(b"begin", (limits, state.save(msrl.tracker.policy_parts())))
            progress.until = limits.until  # as the others do: a stop since then waits for the next exchange
            results = trainer.train_one_iteration()
            self.exchange(b"end", None)
            self._joined_at = self._position()
        except PeerLostError:
            env.in_sync = False  # the others' copies may be a step ahead
        finally:
            self.together = progress.defers_stop = False
            if not self._joined_at:
                self.disconnect()
        with env.marking_failure():
            if self._timed_out:
                raise self._workers.timeout_error()
            if LOST in self._workers.gather("iterate", self._asked):
                env.in_sync = False
            elif self.cut_off:
                raise TrainingError(
                    "The learners are running, but cannot reach each other. Allow TCP connections between their "
                    "machines, on any port."
                )
        return results

    def _position(self) -> tuple[Any, ...]:
        """The followers are copies of this learner for as long as nothing changes this but their own iterations."""
        return self.progress.counts, self._workers.replaced

    def _join(self, trainer: Any) -> None:
        """Connect the learners anew, and make each a copy of this one. That fails if one is lost meanwhile."""
        msrl = trainer.msrl
        env, actor, secret = msrl.collect_environment, msrl.actors, secrets.token_bytes(32)
        if not env.in_sync:
            (actor.own if isinstance(actor, PlaybackActor) else actor).restart_episodes()
        self.disconnect()
        self.mesh, self.cut_off = Mesh(0, node_address(), secret, self._watch), False
        addresses = [self.mesh.address, *self._workers.call("listen", secret)]
        if LOST not in addresses:
            self.mesh.connect(addresses)
            parts = {**msrl.tracker.training_parts(trainer), "environment": None}
            snapshot = functools.partial(Snapshot, (type(trainer), msrl.trainer_params), state.save(parts), env.shown())
            if LOST not in self._workers.call("join", addresses, packed(snapshot)):
                self._joined_at = self._position()
                return
        env.in_sync = False

    def _watch(self, waited: float) -> None:
        self._timed_out = waited > self._timeout
        if self._timed_out or self._workers.any_failed(self._asked):
            raise PeerLostError("A learner has failed.")
