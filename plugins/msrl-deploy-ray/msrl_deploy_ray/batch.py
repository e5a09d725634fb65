"""The learner's stand-in for the copies that workers hold."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from msrl_core.environment.multi import JoinedBatch
from msrl_core.state import State, pack, section, unpack
from msrl_deploy_ray.jobs import Stepping
from msrl_deploy_ray.messages import Fields
from msrl_deploy_ray.settings import RaySettings
from msrl_deploy_ray.workers import LOST, WorkerGroup


class RemoteBatch(JoinedBatch):
    """Starts, resets, saves and ends the workers. A subclass says how steps arrive.

    Args:
        shares: The copies that each worker has.
    """

    _seed: int | None = None
    job: ClassVar[type[Stepping]] = Stepping
    sent: ClassVar[tuple[str, ...]] = ("collect_environment",)
    """The sections of the `algorithm_config` that the job needs."""
    in_sync = True
    """Whether every worker's copies go on from the last step taken. A lost worker's do not, until the next reset."""

    def __init__(self, settings: RaySettings, alg_config: Mapping[str, Any], shares: Sequence[range]) -> None:
        jobs = [self.job_for(alg_config, shares, index) for index in range(len(shares))]
        self.open(WorkerGroup(settings, jobs), alg_config, shares)

    @classmethod
    def job_for(cls, alg_config: Mapping[str, Any], shares: Sequence[range], index: int) -> Callable[[], Stepping]:
        """Return what builds the job of one worker."""
        config = {name: alg_config[name] for name in cls.sent if name in alg_config}
        return functools.partial(cls.job, config, shares[index], shares[-1].stop)

    def open(self, workers: Any, alg_config: Mapping[str, Any], shares: Sequence[range]) -> None:
        """Take on these workers, and the spaces of their copies."""
        self.workers, self.shares, self._kind = workers, shares, [self.job.__name__, len(shares)]
        with contextlib.ExitStack() as unless_built:
            unless_built.callback(self.workers.close)
            self.describe_as(self.ask_all("describe"), alg_config["collect_environment"].get("number", 1), "worker")
            self.fields = Fields(self)
            unless_built.pop_all()

    def seed(self, seed: int) -> None:
        self._seed = seed

    def set_attr(self, name: str, value: Any) -> None:
        with self.marking_failure():
            self.workers.setup[name] = ("set_attr", name, value)
            self.in_sync &= not any(answer is LOST for answer in self.workers.call("set_attr", name, value))

    def restart(self) -> None:
        seed, self._seed = self._seed, None
        with self.marking_failure():
            self.show(self.ask_all("restart", seed))
        self.failed, self.restorable, self.in_sync = False, self.all_restorable, True

    def show(self, views: Sequence[bytes]) -> None:
        """Take in what each worker sees after a reset."""
        for share, view in zip(self.shares, views, strict=True):
            self.fields.view.write_share(share, view)
        for flags in (self.result.done, self.result.terminated, self.result.truncated):
            flags[...] = False

    def ask_all(self, method: str, *arguments: Any) -> list[Any]:
        """Return every worker's answer to something that a new one can answer too."""
        answers = enumerate(self.workers.call(method, *arguments))
        return [
            self.workers.call_with_retry(index, method, *arguments) if answer is LOST else answer
            for index, answer in answers
        ]

    def map_method(self, name: str, *columns: Sequence[Any]) -> list[Any] | None:
        return self.workers.call_with_retry(0, "map_method", name, *columns)

    def close(self) -> None:
        self.workers.close()

    def save_state(self) -> State:
        """Nothing unless `restorable`: old observations must not be paired with copies that start anew."""
        if not (self.restorable and self.in_sync):
            return {}
        with self.marking_failure():
            saved = self.workers.call("save_state")
        if any(each is LOST for each in saved):
            self.in_sync = False
            return {}
        own = {f"worker{index}/{name}": array for index, each in enumerate(saved) for name, array in each.items()}
        return super().save_state() | own | {"saved_by": pack(self._kind)}

    def restore_state(self, state: State) -> None:
        """If it was not saved, or by other workers than these, the batch is not `restorable` until it is reset."""
        count = len(self.shares)
        self.restorable = self.all_restorable and "saved_by" in state and unpack(state["saved_by"]) == self._kind
        if self.restorable:
            super().restore_state(state)
            asked = [
                self.workers.ask(index, "restore_state", section(state, f"worker{index}")) for index in range(count)
            ]
            self.restorable = LOST not in self.workers.gather("restore_state", asked)
