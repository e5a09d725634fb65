"""Remote environments: the actor stays with the learner, and each step is a message to each worker."""

from collections.abc import Callable
from typing import Any

from msrl_core import TrainingError
from msrl_deploy_ray.batch import RemoteBatch
from msrl_deploy_ray.workers import LOST


class StepLostError(TrainingError):
    """A worker was lost with its copies, so the step has no result. The batch can go on after a reset."""


class SteppedBatch(RemoteBatch):
    """A batch like any other. A step reaches `result` whole or not at all."""

    def advance(self) -> None:
        with self.marking_failure():
            answers = self._step() if self.in_sync else [LOST]
            if any(answer is LOST for answer in answers):
                self.in_sync = False
                raise StepLostError("A worker was lost, and with it the episodes under way. Reset the environment.")
        for share, answer in zip(self.shares, answers, strict=True):
            step, finals, self.result.info[share.start : share.stop] = answer
            self.fields.step.write_share(share, step)
            for copy, final in finals.items():
                self.fields.final.write_share(share[copy : copy + 1], final)

    def _step(self) -> list[Any]:
        actions = (self.action[share.start : share.stop].tobytes() for share in self.shares)
        asked = [self.workers.ask(index, "step", each) for index, each in enumerate(actions)]
        return self.workers.gather("step", asked)


def act_with_retry(actor: Any, act: Callable[..., Any], env: SteppedBatch, *arguments: Any, **keywords: Any) -> Any:
    """Call `act`, and after a lost step call it again in new episodes.

    The actor is restored to its own state, as in a resumed run whose environment could not be saved: it then ends the
    episodes at their last recorded step, and begins others. With an actor that does not, the run saves and stops.
    """
    while True:
        try:
            return act(*arguments, **keywords)
        except StepLostError:
            if hasattr(actor, "save_state"):
                actor.restore_state(actor.save_state())
            if env.failed:
                raise
