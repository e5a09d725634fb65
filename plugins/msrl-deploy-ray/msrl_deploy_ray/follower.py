"""A learner on a worker. It holds a copy of the whole run, and takes each iteration together with the first learner."""

import os
import pickle
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msrl_cache.collector import collector_paused
from msrl_core import state
from msrl_core.core import MSRL
from msrl_core.deployment import Deployment
from msrl_deploy_ray.cluster import node_address
from msrl_deploy_ray.lock_step import LockStepActor
from msrl_deploy_ray.mesh import Mesh, PeerLostError
from msrl_deploy_ray.peers import Peer, SharedBatch, SharedRollouts


class Snapshot(NamedTuple):
    """What brings a follower to where the first learner is, but for the weights, which come with each iteration."""

    trainer: tuple[type, Mapping[str, Any]]
    training: state.State
    shown: Any


class Limits(NamedTuple):
    """Where an iteration must end, and the run's budget in steps and episodes."""

    until: float
    episodes_until: int | None
    budget: tuple[int | None, int | None]


def connect_parts(msrl: MSRL) -> Any:
    """Let the parts of any one learner share their work with the others, and return what it is to act through."""
    env, peer = msrl.collect_environment, msrl.collect_environment.workers
    peer.progress = msrl.progress
    env.share_choices(msrl.actors.decided)
    if peer.count > 1:
        msrl.learner.share_updates(peer)
    return LockStepActor(msrl) if isinstance(env, SharedRollouts) else msrl.actors


class Follower(Deployment):
    """The job of a worker, and the deployment of the run that it builds. It also has the methods of its copies' job."""

    def __init__(
        self, batch: type[SharedBatch], config: Mapping[str, Any], shares: Sequence[range], index: int, threads: int
    ) -> None:
        os.environ["MSRL_THREADS"] = str(threads)
        self._batch, self._config, self._shares = batch, config, shares
        self._peer: Any = Peer(index, len(shares), batch.job_for(config, shares, index)())
        self._trainer: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._peer.job, name)

    def environment(self, alg_config: Mapping[str, Any]) -> SharedBatch:
        return self._batch(self._peer, alg_config, self._shares)

    def actor(self, msrl: MSRL) -> Any:
        return connect_parts(msrl)

    def listen(self, secret: bytes) -> str:
        """Open new sockets, and return their address."""
        self._peer.disconnect()
        self._peer.mesh, self._peer.cut_off = Mesh(self._peer.index, node_address(), secret), False
        return self._peer.mesh.address

    @collector_paused
    def join(self, addresses: Sequence[str], snapshot: bytes) -> None:
        """Connect to the other learners, and become a copy of the first."""
        self._peer.mesh.connect(addresses)
        trainer, training, self._peer.shown = pickle.loads(snapshot)()  # noqa: S301 (from the first learner)
        if not self._trainer:
            msrl = MSRL(self._config, self)
            self._trainer = msrl.build_trainer(*trainer)
            msrl.tracker.add_trainer(self._trainer)
        msrl = self._trainer.msrl
        msrl.collect_environment.recover()
        msrl.collect_environment.show_as(self._peer.shown)
        msrl.tracker.restore_training(self._trainer, training)

    def iterate(self) -> None:
        """Take an iteration, or as much of it as comes before another learner fails."""
        peer, msrl = self._peer, self._trainer.msrl
        peer.together = msrl.progress.defers_stop = True
        try:
            (limits, weights), *_ = peer.exchange(b"begin", None)
            state.restore(msrl.tracker.policy_parts(), weights)
            msrl.progress.set_budget(*limits.budget)
            msrl.progress.until, msrl.progress.episodes_until = limits.until, limits.episodes_until
            msrl.progress.finished.clear()
            with msrl.engine_context():
                self._trainer.train_one_iteration()
            peer.exchange(b"end", None)
        except PeerLostError:
            peer.disconnect()
        finally:
            peer.together = False

    def close(self) -> None:
        """Close the sockets and the copies."""
        self._peer.close()
        self._peer.job.close()
