"""Deployments, which distribute a run over processes or machines. Its files stay where training was started."""

import contextlib
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from msrl_core.config.settings import setting
from msrl_core.config.structure import structure
from msrl_core.discovery import installed_registry
from msrl_core.errors import InputError

if TYPE_CHECKING:
    from msrl_core.environment import BatchedEnvironment

__all__ = ["DeploySettings", "Deployment", "resolve_deployment"]


@attrs.frozen(kw_only=True)
class DeploySettings:
    """The settings of every `deploy` table, besides `type`."""

    worker_num: int = setting(2, "The number of worker processes, besides the learner.", at_least=1, at_most=4096)


class Deployment:
    """Distributes an algorithm's work over workers. Its module is imported to check a config, so keep it light."""

    Config: ClassVar[type[DeploySettings]] = DeploySettings

    def __init__(self, name: str, settings: Mapping[str, Any]) -> None:
        self.name = name
        self.config: Any = structure(self.Config, settings, "deploy", others=("type",))

    def check(self, alg_config: Mapping[str, Any]) -> None:
        """Raise `InputError` if this deployment does not support `alg_config`. No worker is started."""

    def environment(self, alg_config: Mapping[str, Any]) -> "BatchedEnvironment":
        """Start the workers, and return a batched environment that steps their copies. Closing it stops them.

        The section `collect_environment` has a class as its `type`, and `name` and `seed` among its `params`.
        """
        raise NotImplementedError

    def actor(self, msrl: Any) -> Any:
        """Return the actor that the trainer should use. By default it is the one that `msrl` built."""
        return msrl.actors

    def run_iteration(self, trainer: Any) -> Mapping[str, float]:
        """Take one of the trainer's iterations, and return its metrics."""
        return trainer.train_one_iteration()

    def executor(self) -> contextlib.AbstractContextManager[Executor]:
        """Return a context whose executor runs importable functions on workers. Leaving it cancels the rest.

        They have our plugins, but maybe not our files. A lost one is replaced, and its future has a `TrainingError`.
        """
        raise InputError(f"The deployment {self.name} cannot run independent jobs. Choose another deploy.type.")


def resolve_deployment(given: Any) -> Deployment:
    """Check a `deploy` table, a `deploy_config` with MindSpore RL's keys, or a bare name."""
    if isinstance(given, Deployment):
        return given
    table = dict(given) if isinstance(given, Mapping) else {"type": given}
    if "type" in table and "distribution_policy" in table:
        raise InputError("deploy has both type and distribution_policy, which mean the same. Keep one.")
    name, registry = table.pop("type", table.pop("distribution_policy", None)), installed_registry()
    entry = registry.find("deployment", name) if isinstance(name, str | type) else None
    if not (entry and isinstance(cls := entry.load(), type) and issubclass(cls, Deployment)):
        names = ", ".join(each.name for each in registry.entries("deployment"))
        fix = f"Choose from: {names}." if names else "Install a plugin that provides one: see docs/clusters.md."
        raise InputError(f"deploy.type is {'missing' if name is None else f'{name!r}, not a deployment'}. {fix}")
    return cls(entry.name, table)
