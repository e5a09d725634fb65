"""Remote environments: the actor stays with the learner, and each step is a message to each worker."""

from collections.abc import Mapping, Sequence
from typing import Any

from msrl_core.seeding import derive_seed
from msrl_core.state import State
from msrl_deploy_ray.batch import RemoteBatch
from msrl_deploy_ray.crew import LOST
from msrl_deploy_ray.settings import RaySettings


class SteppedBatch(RemoteBatch):
    """A batch like any other. A step reaches `result` whole or not at all.

    The step in which a worker is lost ends its copies' episodes as truncated, where they stood and with no reward.
    """

    def __init__(self, settings: RaySettings, alg_config: Mapping[str, Any], shares: Sequence[range]) -> None:
        super().__init__(settings, alg_config, shares)
        self._unbegun: set[int] = set()

    def advance(self) -> None:
        with self.noting_failure():
            asked = [self._ask(index, share) for index, share in enumerate(self.shares)]
            answers = self.crew.gather("step", asked)
            self._unbegun |= {index for index, answer in enumerate(answers) if answer is LOST}
            views = {index: self.crew.insist(index, "restart", derive_seed(None, "")) for index in self._unbegun}
        self._unbegun.clear()
        for index, (share, answer) in enumerate(zip(self.shares, answers, strict=True)):
            if index in views:
                self._cut(share, views[index])
                continue
            step, finals, self.result.info[share.start : share.stop] = answer
            self.fields.step.write_share(share, step)
            for copy, final in finals.items():
                self.fields.final.write_share(share[copy : copy + 1], final)

    def show(self, views: Sequence[bytes]) -> None:
        super().show(views)
        self._unbegun.clear()

    def mourn(self, lost: list[int]) -> None:
        self._unbegun.update(lost)

    def save_state(self) -> State:
        return {} if self._unbegun else super().save_state()

    def _ask(self, index: int, share: range) -> Any:
        if index in self._unbegun:
            return self.crew.ask(index, "describe")  # its copies cannot step yet
        return self.crew.ask(index, "step", self.action[share.start : share.stop].tobytes())

    def _cut(self, share: range, view: bytes) -> None:
        result, rows = self.result, slice(share.start, share.stop)
        for copy in share:
            self.fields.final.write_share(range(copy, copy + 1), self.fields.view.read_copy(copy))
            result.info[copy] = {}
        self.fields.view.write_share(share, view)
        result.reward[rows], result.done[rows], result.terminated[rows], result.truncated[rows] = 0, True, False, True
