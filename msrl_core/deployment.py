"""A deployment moves collection to other processes and machines. Learning stays where training was started."""

import contextlib
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from msrl_core.config.settings import setting
from msrl_core.config.structure import structure, unstructure
from msrl_core.discovery import installed_registry
from msrl_core.errors import InputError
from msrl_core.notices import log
from msrl_core.registry import Entry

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


@attrs.frozen(kw_only=True)
class DeploySettings:
    """What every `deploy` table takes, beside `type`."""

    worker_num: int = setting(2, "Worker processes, beside the one that learns.", at_least=1, at_most=4096)


class Deployment:
    """Where an algorithm's collection runs. Keep its module light: it is imported to check a config."""

    Config: ClassVar[type[DeploySettings]] = DeploySettings

    def __init__(self, name: str, config: Any) -> None:
        self.name, self.config = name, config

    def check(self, alg_config: Mapping[str, Any]) -> None:
        """Raise `InputError` if this `algorithm_config` cannot be deployed so. It starts nothing."""

    def environment(self, alg_config: Mapping[str, Any]) -> "BatchedEnvironment":
        """Start the workers, and return the batch that stands for their copies. Closing it ends them.

        The section `collect_environment` has a class as its `type`, and `name` and `seed` among its `params`.
        """
        raise NotImplementedError

    def actor(self, msrl: "MSRL") -> Any:
        """Return what the trainer is to act through, given the parts as built. By default their own actor."""
        return msrl.actors

    def executor(self) -> contextlib.AbstractContextManager[Executor]:
        """Start the workers for independent jobs. See `open_executor`."""
        raise InputError(f"The deployment {self.name} cannot run independent jobs. Choose another deploy.type.")

    def to_json(self) -> dict[str, Any]:
        """Return the table that `resolve_deployment` turns into the same deployment."""
        return {"type": self.name, **unstructure(self.config)}


def resolve_deployment(given: Any) -> Deployment:
    """Check a `deploy` table, a `deploy_config` with MindSpore RL's keys, or a bare name."""
    if isinstance(given, Deployment):
        return given
    name, table = _read(given)
    if not isinstance(name, str | type):
        raise InputError(f"deploy.type is {'missing' if name is None else repr(name)}. {_choices()}")
    registry = installed_registry()
    if isinstance(name, str) and ":" not in name and not registry.entries("deployment"):
        raise InputError(f"There is no deployment named {name!r}. {_choices()}")
    return _build(registry.find("deployment", name), table)


@contextlib.contextmanager
def open_executor(table: Mapping[str, Any]) -> Iterator[tuple[Executor, int]]:
    """Start the workers of a `deploy` table, and give `(executor, worker_num)`.

    `executor.submit(function, *args)` runs an importable function on one of the workers, which live until the block
    ends and have the plugins that this process has. They may share no files with it. A worker that is lost is
    replaced, and its future fails with a `TrainingError`. Leaving the block abandons unfinished jobs.

    `type` may be left out if all installed deployments come from one package.
    """
    name, settings = _read(table)
    entries = installed_registry().entries("deployment")
    if name is None and len({entry.package for entry in entries}) == 1:
        name = entries[0].name
    deployment = resolve_deployment({"type": name, **settings})
    with deployment.executor() as executor:
        yield executor, deployment.config.worker_num


def _read(given: Any) -> tuple[Any, dict[str, Any]]:
    """Return the deployment's name or class, and its settings."""
    table = dict(given) if isinstance(given, Mapping) else {"type": given}
    if "type" in table and "distribution_policy" in table:
        raise InputError("deploy has both type and distribution_policy, which mean the same. Keep one.")
    if table.pop("fragment_file", None) or not table.get("auto_distribution", True):
        raise InputError(
            "Hand-written fragments are not run: a deployment works with the algorithm as it is. "
            "Remove fragment_file and auto_distribution."
        )
    for key in [key for key in _UNUSED if key in table]:
        del table[key]
        log.info("deploy.%s has no effect, because %s. You can remove it.", key, _UNUSED[key])
    return table.pop("type", table.pop("distribution_policy", None)), table


def _build(entry: Entry, table: Mapping[str, Any]) -> Deployment:
    cls = entry.load()
    if not (isinstance(cls, type) and issubclass(cls, Deployment)):
        raise InputError(f"{entry.name} is not a deployment. {_choices()}")
    return cls(entry.name, structure(entry.load_config(), table, "deploy", others=("type",)))


def _choices() -> str:
    names = [entry.name for entry in installed_registry().entries("deployment")]
    return f"Choose from: {', '.join(names)}." if names else "Install a plugin that provides one: see docs/clusters.md."
