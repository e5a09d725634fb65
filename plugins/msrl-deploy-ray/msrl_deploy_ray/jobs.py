"""What runs on a worker. MindSpore is imported only by one that acts."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from msrl_cache.collector import collector_paused
from msrl_core import InputError
from msrl_core.environment import BatchedEnvironment
from msrl_core.environment.build import batched, build_environment
from msrl_core.environment.members import Description
from msrl_core.seeding import derive_seed
from msrl_core.state import State, Stateful
from msrl_deploy_ray.messages import End, Fields, Order, Recording, policy_rows


class Stepping(Stateful):
    """Steps the copies `share` of a batch of `total`, as the section `collect_environment` describes them."""

    def __init__(self, config: Mapping[str, Any], share: range, total: int) -> None:
        self.config, self.share, self.total = config, share, total
        self.env = _open_share(config["collect_environment"], share, total)
        if self.env.number != len(share) or self.env.result.idle is not None:
            self.env.close()
            raise InputError(
                "On a cluster, a vector environment must take `num_envs`, and have the autoreset mode SAME_STEP or "
                "DISABLED. Change it, or give the environment of one copy."
            )
        self.fields = Fields(self.env)

    def describe(self) -> Description:
        """Return what the learner must know of the environment."""
        return Description(self.env.spaces, dict(self.env.config), self.env.restorable)

    def restart(self, seed: int | None) -> bytes:
        """Begin an episode in every copy, from `seed` if there is one, and return the view."""
        if seed is not None:
            seed = derive_seed(seed, f"copy {self.share.start}")
            self.env.seed(seed)
        self.begin(seed)
        return self.fields.view.read()

    def set_attr(self, name: str, value: Any) -> None:
        """Set an attribute of every copy."""
        self.env.set_attr(name, value)

    def begin(self, seed: int | None) -> None:
        """Reset the copies."""
        self.env.restart()

    def step(self, action: bytes) -> tuple[bytes, dict[int, bytes], list[Any]]:
        """Return the step, the final views of the copies that ended, and the infos."""
        env = self.env
        env.action.data.cast("B")[:] = action
        env.advance()
        finals = {copy: self.fields.final.read_copy(copy) for copy in env.result.done.nonzero()[0].tolist()}
        return self.fields.step.read(), finals, env.result.info

    def map_method(self, name: str, *columns: Sequence[Any]) -> list[Any] | None:
        """See `Environment.map_method`."""
        return self.env.map_method(name, *columns)

    def restore_state(self, state: State) -> None:
        super().restore_state({name: array.copy() for name, array in state.items()})

    def state_parts(self) -> Mapping[str, Any]:
        """Name the live parts that a checkpoint holds."""
        return {"environment": self.env}

    def close(self) -> None:
        """Close the copies."""
        self.env.close()


class Acting(Stepping):
    """Also acts in them, with the algorithm's own networks and actor. It has no buffer, and learns nothing."""

    @collector_paused
    def begin(self, seed: int | None) -> None:
        """Build the actor, which resets the copies. With the run's own seed, it draws what the run's would."""
        from msrl_core.agent import Learner
        from msrl_core.core import MSRL

        actor, self._steps, self._ends = self.config["actor"], list[bytes](), list[End]()
        self._msrl = MSRL(
            {
                **self.config,
                "actor": {**actor, "params": {**actor["params"], "experience": None, "replay_buffer": {}}},
                "learner": {"type": lambda _: Learner()},
                "collect_environment": self.env,
                "eval_environment": None,
                **({} if seed is None else {"seed": seed}),
            }
        )
        self._msrl.actors.take_share(self.share, self.total, self._record)
        self.fields = Fields(self.env, self._msrl.actors.decided)

    def play(self, order: Order, weights: bytes) -> Recording:
        """Act with these weights, as `order` says."""
        msrl, first = self._msrl, self.fields.view.read()
        policy_rows(msrl.tracker.policy_parts()).write(memoryview(weights))
        msrl.progress.set_budget(*order.budget)
        msrl.progress.steps, msrl.progress.episodes = order.counts
        self._steps, self._ends = [], []
        for _ in range(order.steps):
            msrl.agent_act(order.phase)
        return Recording(first, b"".join(self._steps), self._ends)

    def state_parts(self) -> Mapping[str, Any]:
        return {"environment": self.env, "actor": self._msrl.actors}

    def _record(self) -> None:
        if finished := self._msrl.progress.finished:
            for copy, episode in zip(self.env.result.done.nonzero()[0].tolist(), finished, strict=True):
                self._ends.append(End(len(self._steps), copy, self.fields.final.read_copy(copy), episode.info))
            finished.clear()
        self._steps.append(self.fields.step.read())


def _open_share(section: Mapping[str, Any], share: range, total: int) -> BatchedEnvironment:
    """Build the very copies that a batch of `total` has in these rows."""
    cls, own = section["type"], {**section, "number": len(share)}
    if not share.start:
        return batched(build_environment(own))
    if not (isinstance(cls, type) and issubclass(cls, BatchedEnvironment)):
        return batched(build_environment(own, first_id=share.start))
    env = batched(build_environment(own, share.start))
    if env.restorable:
        # A batch cannot be told which rows it is. If all its state is kept by row, it can be given theirs.
        with contextlib.closing(build_environment({**section, "number": total})) as whole:
            rows = {name: array[share.start : share.stop] for name, array in whole.save_state().items() if array.ndim}
            if _shapes(rows) == _shapes(env.save_state()):
                env.restore_state(rows)
    return env


def _shapes(saved: State) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in saved.items()}
