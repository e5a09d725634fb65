"""The `env` table of a config."""

from collections.abc import Mapping
from typing import Any

import attrs

from msrl_core import InputError, Registry, setting
from msrl_core.config.structure import structure
from msrl_core.discovery import find_backend
from msrl_core.environment.build import find_environment
from msrl_core.environment.multi import DEFAULT_TIMEOUT
from msrl_core.errors import suggest
from msrl_core.registry import Entry
from msrl_deploy_local.environments import EnvironmentWorkers
from msrl_runs.config.curriculum import plain_curriculum, read_curriculum, values_at
from msrl_runs.config.layers import Table, overlay
from msrl_runs.config.tables import NoSettings, refuse_local_paths, type_name, without

__all__ = ["EnvironmentChoice"]


@attrs.frozen(kw_only=True)
class Copies:
    """What every `env` table takes, beside `type` and the environment's own settings."""

    number: int = setting(
        1, "The number of parallel copies of the environment (SB3: n_envs).", at_least=1, at_most=1 << 20
    )
    num_proc: int = setting(
        1,
        "The number of worker processes that step the copies (SB3: SubprocVecEnv). With 1, they run in the training "
        "process.",
        at_least=1,
    )
    timeout: float = setting(
        DEFAULT_TIMEOUT,
        "The number of seconds that a worker may take for one step or reset before the run stops.",
        above=0,
    )
    curriculum: dict[str, Any] | None = setting(
        None,
        "A table from attributes of the environment to schedules or constants. Evaluation uses each schedule's final "
        "value.",
    )


@attrs.frozen
class EnvironmentChoice:
    """The validated settings of an environment that has not been built yet."""

    entry: Entry
    name: Any
    number: int
    settings: Table
    num_proc: int = 1
    timeout: float = DEFAULT_TIMEOUT
    curriculum: Table = attrs.Factory(dict)

    @classmethod
    def resolve(cls, table: Mapping[str, Any], registry: Registry) -> "EnvironmentChoice":
        """Check an `env` table."""
        refuse_local_paths(table)
        entry, name = find_entry(table, registry)
        shared = tuple(attrs.fields_dict(Copies))
        copies = structure(Copies, {key: table[key] for key in shared if key in table}, "env")
        own = without(table, "type", *shared)
        curriculum = read_curriculum(copies.curriculum)
        beyond = curriculum.keys() - attrs.fields_dict(entry.load_config() or NoSettings).keys()
        entry = _entry_taking(own | ({"kwargs": {}} if beyond else {}), entry, registry)
        settings = _read_settings(entry.load_config() or NoSettings, own, ("type", *shared))
        if copies.num_proc > 1:
            EnvironmentWorkers.check(entry.load(), copies.number, copies.num_proc)
        own = attrs.asdict(settings, recurse=False)
        return cls(entry, name, copies.number, own, copies.num_proc, copies.timeout, curriculum)

    def table(self) -> Table:
        """Return the `env` table that resolves to this choice."""
        copies = {key: getattr(self, key) for key in attrs.fields_dict(Copies)}
        return {"type": self.name, **copies, "curriculum": plain_curriculum(self.curriculum), **self.settings}

    def section(self, seed: int, number: int) -> Table:
        """Return this environment as a section of an `algorithm_config`, as it is at the curriculum's end."""
        params = {**self.settings, "name": self.name, "seed": seed}
        workers = {"num_parallel": min(self.num_proc, number), "timeout": self.timeout}
        attributes = {"attributes": values_at(self.curriculum, 1)} if self.curriculum else {}
        return {"type": self.entry.load(), "number": number, **workers, "params": params, **attributes}


def find_entry(table: Any, registry: Registry) -> tuple[Entry, Any]:
    """Return the entry that builds an `env` table, and its name. The backend `match_entry` may seat opponents in it."""
    name, matches = type_name(table, "env", "CartPole-v1"), find_backend("match_entry")
    return (matches and matches.load()(name, table, registry)) or find_environment(name, registry)


def laid_over(table: Mapping[str, Any], changes: Mapping[str, Any], registry: Registry) -> Table:
    """Return an `env` table with `changes`, for evaluation.

    Another kind of environment, such as a twin for Gymnasium's, is not given the switches of the first kind. A
    setting or an argument in `changes` takes the place of a curriculum for the attribute of its name.
    """
    if (curriculum := table.get("curriculum")) and isinstance(kwargs := changes.get("kwargs", {}), Mapping):
        table = {**table, "curriculum": without(curriculum, *changes, *kwargs)}
    table = overlay({"env": table}, {"env": changes})["env"]
    if changes.keys() & {"type", "number"}:
        table = {**table, "num_proc": changes.get("num_proc", 1)}
    if changes.get("type"):
        config = find_entry(changes, registry)[0].load_config()
        known = {"number", *changes, *(attrs.fields_dict(config) if config else ())}
        table = {key: value for key, value in table.items() if key in known or (value and value is not True)}
    return dict(table)


def _read_settings(config: type, table: Table, others: tuple[str, ...]) -> Any:
    """Check the environment's own settings. An unknown key may be an argument that belongs in `kwargs`."""
    fields = attrs.fields_dict(config)
    if "kwargs" in fields and (unknown := [key for key in table if key not in fields]):
        key = unknown[0]
        raise InputError(
            f"There is no setting env.{key}. {suggest(str(key), [*fields, *others])} "
            f"For an argument of the environment's constructor, write env.kwargs.{key}."
        )
    return structure(config, table, "env", others=others)


def _entry_taking(settings: Table, entry: Entry, registry: Registry) -> Entry:
    """An entry whose config `stands_in` for the default adapter gives way to it if only that has `settings`."""
    if not getattr(entry.load_config(), "stands_in", False):
        return entry
    candidates = (entry, *registry.defaults("env"))
    fitting = (
        each for each in candidates if settings.keys() <= attrs.fields_dict(each.load_config() or NoSettings).keys()
    )
    return next(fitting, entry)
