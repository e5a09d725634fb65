"""The distribution policies, and what each can deploy. Ray is imported only when workers start."""

import contextlib
import functools
import pkgutil
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, ClassVar

from msrl_core import InputError
from msrl_core.arrays import even_shares
from msrl_core.deployment import Deployment
from msrl_core.discovery import installed_registry
from msrl_core.notices import log
from msrl_deploy_ray.settings import AsyncSettings, LearnerSettings, RaySettings

if TYPE_CHECKING:
    from msrl_core.core import MSRL
    from msrl_core.environment import BatchedEnvironment

_UNUSED = {
    "auto_distribution": "no source is generated",
    "algo_name": "every algorithm is deployed in the same way",
    "network": "all of policy_and_network is shared",
    "config": "the shapes and types of messages follow from the spaces",
}
"""MindSpore RL's keys that have no effect, and why."""


class RayDeployment(Deployment):
    """Shares the copies of `collect_environment` out among the workers, as evenly as they divide."""

    Config = RaySettings
    batch: ClassVar[str]
    """The import path of its `RemoteBatch`."""

    def __init__(self, name: str, settings: Mapping[str, Any]) -> None:
        if settings.get("fragment_file") or not settings.get("auto_distribution", True):
            raise InputError(
                "Hand-written fragments are not run: a deployment works with the algorithm as it is. "
                "Remove fragment_file and auto_distribution."
            )
        for key in filter(settings.__contains__, _UNUSED):
            log.info("deploy.%s has no effect, because %s. You can remove it.", key, _UNUSED[key])
        super().__init__(name, {key: settings[key] for key in settings if key not in (*_UNUSED, "fragment_file")})

    def check(self, alg_config: Mapping[str, Any]) -> None:
        if (alg_config["collect_environment"].get("num_parallel") or 1) != 1:
            raise InputError("With deploy, its workers step the copies. Leave env.num_proc (num_parallel) out.")
        self.shares(alg_config)

    def check_hooks(self, alg_config: Mapping[str, Any]) -> None:
        """For a policy whose workers act: refuse the actor's hooks that need each step as it is taken."""
        if names := _stepwise_hooks(alg_config):
            raise InputError(
                f"algorithm.{names[0]} needs every step in order, with its `info`, which {self.name} does not send. "
                "Use deploy.type=SingleActorLearnerMultiEnvDP, or env.num_proc."
            )

    def shares(self, alg_config: Mapping[str, Any]) -> list[range]:
        """Return the copies that each worker has."""
        number, workers = alg_config["collect_environment"].get("number", 1), self.config.worker_num
        if number < workers:
            raise InputError(
                f"deploy.worker_num is {workers}, but each worker needs a copy of the environment, and env.number is "
                f"{number}. Raise env.number, or lower deploy.worker_num."
            )
        return even_shares(number, workers)

    def environment(self, alg_config: Mapping[str, Any]) -> "BatchedEnvironment":
        return pkgutil.resolve_name(self.batch)(self.config, alg_config, self.shares(alg_config))

    def executor(self) -> contextlib.AbstractContextManager[Executor]:
        from msrl_deploy_ray.workers import RayExecutor

        return RayExecutor(self.config)


class SingleActorLearnerMultiEnvDP(RayDeployment):
    """Remote environments: workers only step their copies, without MindSpore, with one message per step."""

    batch = "msrl_deploy_ray.stepping:SteppedBatch"

    def actor(self, msrl: "MSRL") -> Any:
        from msrl_deploy_ray.stepping import act_with_retry

        if not isinstance(actor := msrl.actors, list):
            actor.act = functools.partial(act_with_retry, actor, actor.act, msrl.collect_environment)
        return actor


class SingleActorLearnerMultiEnvHeterDP(SingleActorLearnerMultiEnvDP):
    """Another name for `SingleActorLearnerMultiEnvDP`. The learner uses its engine's device, and workers need none."""


class MultiActorSingleLearnerDP(RayDeployment):
    """Synchronous actors: each worker collects a whole rollout, and the learner waits for all and sends new weights."""

    batch = "msrl_deploy_ray.lock_step:LockStepBatch"

    def check(self, alg_config: Mapping[str, Any]) -> None:
        if not (_declares(alg_config.get("trainer"), "trainer", "whole_rollouts") and _acts_remotely(alg_config)):
            fitting = "AsyncMultiActorSingleLearnerDP" if _feeds_replay(alg_config) else "SingleActorLearnerMultiEnvDP"
            raise InputError(
                f"{self.name} needs an algorithm that keeps its weights for a whole rollout, such as ppo or mappo. "
                f"Use deploy.type={fitting}."
            )
        self.check_hooks(alg_config)
        super().check(alg_config)

    def actor(self, msrl: "MSRL") -> Any:
        from msrl_deploy_ray.lock_step import LockStepActor

        return LockStepActor(msrl)


class AsyncMultiActorSingleLearnerDP(RayDeployment):
    """Asynchronous actors: each worker runs `env.number` copies, and the learner takes whichever steps arrive first."""

    Config = AsyncSettings
    batch = "msrl_deploy_ray.asynchronous:AsyncBatch"
    _takes_rollouts = False

    def check(self, alg_config: Mapping[str, Any]) -> None:
        self._takes_rollouts = _corrects_stale_rollouts(alg_config)
        if not (self._takes_rollouts or _feeds_replay(alg_config)):
            raise InputError(
                f"{self.name} needs impala, or an algorithm that replays single transitions, such as dqn or sac. "
                "For ppo and other rollouts use deploy.type=MultiActorSingleLearnerDP, and otherwise "
                "SingleActorLearnerMultiEnvDP."
            )
        if self._takes_rollouts and self.config.chunk != AsyncSettings().chunk:
            raise InputError("This algorithm's actors send whole rollouts. Set algorithm.rollout, not deploy.chunk.")
        self.check_hooks(alg_config)
        super().check(alg_config)

    def shares(self, alg_config: Mapping[str, Any]) -> list[range]:
        number = alg_config["collect_environment"].get("number", 1)
        return [range(i * number, (i + 1) * number) for i in range(self.config.worker_num)]

    def actor(self, msrl: "MSRL") -> Any:
        from msrl_deploy_ray.asynchronous import AsyncActor

        return AsyncActor(msrl, None if self._takes_rollouts else self.config.chunk)


class MultiLearnerDP(RayDeployment):
    """Data-parallel learners: each steps its share of the copies, and computes the gradient of its share of a batch."""

    Config = LearnerSettings

    def check(self, alg_config: Mapping[str, Any]) -> None:
        config = (alg_config["learner"].get("params") or {}).get("config")
        if not (_acts_remotely(alg_config) and _declares(alg_config["learner"], "learner", "share_updates")):
            raise InputError(
                f"{self.name} needs the built-in actor, and a learner of msrl-algos-common, such as that of ppo, dqn "
                "or sac. Use deploy.type=SingleActorLearnerMultiEnvDP."
            )
        if getattr(config, "memory", None):
            raise InputError(
                f"{self.name} cannot split the update of a recurrent network. Leave algorithm.memory out, or use "
                "another deploy.type."
            )
        super().check(alg_config)

    def environment(self, alg_config: Mapping[str, Any]) -> "BatchedEnvironment":
        from msrl_deploy_ray.leader import Leader
        from msrl_deploy_ray.peers import SharedRollouts, SharedSteps

        whole = _declares(alg_config.get("trainer"), "trainer", "whole_rollouts") and not _stepwise_hooks(alg_config)
        batch, shares = SharedRollouts if whole else SharedSteps, self.shares(alg_config)
        return batch(Leader(self.config, batch, alg_config, shares), alg_config, shares)

    def actor(self, msrl: "MSRL") -> Any:
        from msrl_deploy_ray.follower import connect_parts

        return connect_parts(msrl)

    def run_iteration(self, trainer: Any) -> Mapping[str, float]:
        return trainer.msrl.collect_environment.workers.iterate(trainer)


def _stepwise_hooks(alg_config: Mapping[str, Any]) -> list[str]:
    """Name the actor's hooks that need each step as it is taken."""
    hooks = (alg_config["actor"].get("params") or {}).get("hooks", {})
    return [name for name, hook in hooks.items() if not _declares(hook, "hook", "acts_remotely")]


def _feeds_replay(alg_config: Mapping[str, Any]) -> bool:
    experience = (alg_config["actor"].get("params") or {}).get("experience")
    return _acts_remotely(alg_config) and _declares(experience and {"type": experience}, "buffer", "single_transitions")


def _corrects_stale_rollouts(alg_config: Mapping[str, Any]) -> bool:
    """A learner that is told how likely each choice was can correct for the weights that have changed since."""
    recorded = (alg_config["actor"].get("params") or {}).get("records_log_probs", False)
    return recorded and _acts_remotely(alg_config) and _declares(alg_config.get("trainer"), "trainer", "whole_rollouts")


def _acts_remotely(alg_config: Mapping[str, Any]) -> bool:
    alone = alg_config["actor"].get("number", 1) == 1 and not alg_config.get("agent")
    return alone and _declares(alg_config["actor"], "actor", "acts_remotely")


def _declares(section: Mapping[str, Any] | None, kind: str, capability: str) -> bool:
    """Return whether the class that a section names has set this flag."""
    return bool(section and getattr(installed_registry().find(kind, section["type"]).load(), capability, False))
