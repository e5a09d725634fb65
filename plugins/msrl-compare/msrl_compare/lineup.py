"""Decides who plays in which environment, before any episode is played."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from msrl_core import InputError, Run
from msrl_core.config.structure import structure
from msrl_core.discovery import installed_registry
from msrl_core.notices import log
from msrl_core.run import runs_in
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.config.layers import Table, overlay
from msrl_runs.config.plain import flattened, unstructure
from msrl_runs.config.settings import RunSettings
from msrl_runs.metric import check_metric
from msrl_runs.policies import Policy, PolicySource, find_policy
from msrl_runs.scoring import EvaluationPlan, evaluation_plan

_DEEPEST = 3
"""How many levels of folders may lie between a contestant's folder and its runs."""


class Contestant(NamedTuple):
    """A name with its runs, or with one rule or random play."""

    name: str
    policies: list[Policy]

    @property
    def runs(self) -> list[Run]:
        return [policy for policy in self.policies if isinstance(policy, Run)]


class Player(NamedTuple):
    """A policy with its environment, and the one to play instead if its spaces do not fit that."""

    policy: Policy
    env: EnvironmentChoice
    own_env: EnvironmentChoice


class Task(NamedTuple):
    """An environment, what to report of it, and the players of each contestant."""

    name: str
    plan: EvaluationPlan
    players: list[list[Player]]


def read_contestant(name: str, sources: PolicySource | Sequence[PolicySource]) -> Contestant:
    """Return a contestant, with each folder replaced by those of its runs that have a checkpoint."""
    policies = [find_policy(source) for source in (sources if isinstance(sources, list | tuple) else [sources])]  # type: ignore[arg-type]
    folders = [policy for policy in policies if isinstance(policy, Run)]
    if not folders and len(policies) == 1:
        return Contestant(name, policies)
    if not folders or len(folders) < len(policies):
        raise InputError(f"{name} is not a list of runs. Give each rule, and random, a name of its own.")
    return Contestant(name, [run for folder in folders for run in _trained_runs(folder)])


def line_up(contestants: Sequence[Contestant], changes: Table, episodes: int) -> list[Task]:
    """Return the tasks that the runs were trained for. Every contestant plays each of them."""
    plans = _plans([run for each in contestants for run in each.runs], changes, episodes)
    if not plans:
        plan = _plan_without_runs(changes, episodes)
        players = [[Player(each.policies[0], plan.env, plan.env)] for each in contestants]
        return [Task(_env_name(plan.env), plan, players)]
    names, tasks = _task_names(contestants, plans), []
    for name in dict.fromkeys(names.values()):
        plan = _shared_plan([plans[run] for run in plans if names[run] == name])
        players = []
        for each in contestants:
            runs = [run for run in each.runs if names[run] == name]
            if each.runs:
                _check_seeds(each.name, runs, name)
                _note_other_settings(each.name, plans[runs[0]].env, plan.env)
            own = [_player(run, plans[run], plan, changes) for run in runs]
            players.append(own or [Player(each.policies[0], plan.env, plan.env)])
        tasks.append(Task(name, plan, players))
    return tasks


def _trained_runs(folder: Run) -> list[Run]:
    runs = []
    for run in _runs_under(folder.directory, _DEEPEST):
        if run.checkpoints.all("step") or run.checkpoints.all("best"):
            runs.append(run)
        else:
            log.warning("%s has no checkpoint, and is left out.", run.directory)
    if not runs:
        raise InputError(f"{folder.directory} holds no run with a checkpoint. Give a folder that training made.")
    return runs


def _runs_under(folder: Path, depth: int) -> list[Run]:
    if (folder / "config.json").is_file():
        return [Run(folder)]
    runs = runs_in(folder)
    others = sorted(path for path in folder.glob("[!.]*") if path.is_dir() and Run(path) not in runs)
    return runs + [run for path in others if depth > 1 for run in _runs_under(path, depth - 1)]


def _plans(runs: Sequence[Run], changes: Table, episodes: int) -> dict[Run, EvaluationPlan]:
    """A run that learned from logs alone has no environment, and takes that of the others."""
    plans = {run: evaluation_plan(run, changes, episodes) for run in runs if run.config["env"]["type"]}
    if plans:
        changes = overlay({"env": _shared_plan([*plans.values()]).env.table()}, changes)
    return plans | {run: evaluation_plan(run, changes, episodes) for run in runs if run not in plans}


def _plan_without_runs(changes: Table, episodes: int) -> EvaluationPlan:
    if "type" not in changes.get("env", {}):
        raise InputError("No run is given, so nothing names the environment. Add it, as in env=CartPole-v1.")
    if unused := changes.keys() - {"env", "log_info", "eval"}:
        raise InputError(f"{min(unused)} has no effect on rules and random play. Leave it out.")
    table = overlay({key: changes[key] for key in changes.keys() - {"env"}}, {"eval": {"episodes": episodes}})
    settings = (given := structure(RunSettings, table)).recording(())
    env = EnvironmentChoice.resolve(overlay({"env": settings.eval.env or {}}, changes)["env"], installed_registry())
    check_metric(env, settings, given.log_info)
    return EvaluationPlan(env, settings.eval, settings.log_info, {})


def _task_names(contestants: Iterable[Contestant], plans: Mapping[Run, EvaluationPlan]) -> dict[Run, str]:
    """Name each run's task: its environment, and any settings in which one contestant's own runs differ."""
    telling: dict[str, set[str]] = defaultdict(set)
    for each in contestants:
        first: dict[str, Table] = {}
        for env in (plans[run].env for run in each.runs):
            settings = _flat(_task_table(env))
            telling[_env_name(env)].update(_differing(first.setdefault(_env_name(env), settings), settings))
    names = {}
    for run, plan in plans.items():
        name, settings = _env_name(plan.env), _flat(_task_table(plan.env))
        names[run] = " ".join([name, *(f"{key}={settings.get(key)}" for key in sorted(telling[name]))])
    return names


def _shared_plan(plans: Sequence[EvaluationPlan]) -> EvaluationPlan:
    """Take the first plan with held-out data, or else the first, and report all that any of them does."""
    lead = next((plan for plan in plans if plan.settings.env), plans[0])
    keys = dict.fromkeys(key for plan in plans for key in plan.info_keys)
    limits = {key: limit for plan in (*reversed(plans), lead) for key, limit in plan.limits.items()}
    return lead._replace(info_keys=tuple(keys), limits=limits)


def _player(run: Run, own: EvaluationPlan, shared: EvaluationPlan, changes: Table) -> Player:
    if shared.settings.env and not own.settings.env and run.config["env"]["type"]:
        own = evaluation_plan(run, overlay({"eval": {"env": shared.settings.env}}, changes))
    table = shared.env.table()
    for key in _agent_side(shared.env):
        del table[key]
    try:
        return Player(run, EnvironmentChoice.resolve(table | _agent_side(own.env), installed_registry()), own.env)
    except InputError:  # another kind of environment, which does not take this run's own settings
        return Player(run, own.env, own.env)


def _check_seeds(name: str, runs: Sequence[Run], task: str) -> None:
    if not runs:
        raise InputError(
            f"{name} has no run on {task}, so it cannot be compared with those that do. Give each contestant runs "
            "on the same tasks, or name one environment for all as env=NAME."
        )
    tables = [_flat(run.config["algorithm"]) for run in runs]
    if len(kinds := sorted({str(table["type"]) for table in tables})) > 1:
        raise InputError(
            f"{name} holds runs of {' and '.join(kinds)}, which are not seeds of one agent. List them separately, as "
            f"in {Path(name, '*')}."
        )
    if keys := sorted({key for table in tables for key in _differing(tables[0], table)}):
        log.warning("The runs of %s count as seeds, though they differ in algorithm.%s.", name, ", ".join(keys))


def _note_other_settings(name: str, own: EnvironmentChoice, shared: EnvironmentChoice) -> None:
    played = _flat(_task_table(shared))
    if keys := _differing(_flat(_task_table(own)), played):
        settings = ", ".join(f"env.{key}={played.get(key, '(its default)')}" for key in keys)
        log.info("%s plays with %s, like the others.", name, settings)
    if keys := _differing(*(_flat(_changed(env, _agent_side(env))) for env in (own, shared))):
        log.warning(
            "%s keeps its own env.%s. If that changes rewards, the returns are not comparable.", name, ", ".join(keys)
        )


def _env_name(env: EnvironmentChoice) -> str:
    """Return the name without an adapter's prefix, so that gym:CartPole-v1 and CartPole-v1 are one task."""
    name, adapters = str(unstructure(env.name)), installed_registry().defaults("env")
    return name.removeprefix(adapters[0].name) if adapters else name


def _agent_side(env: EnvironmentChoice) -> Table:
    """Return the settings that the config lists as `agent_side`: how an agent sees the task, and not what it is."""
    return {key: env.settings[key] for key in getattr(env.entry.load_config(), "agent_side", ())}


def _task_table(env: EnvironmentChoice) -> Table:
    """Return the settings that make the task."""
    return _changed(env, [key for key in env.settings if key not in _agent_side(env)])


def _changed(env: EnvironmentChoice, keys: Iterable[str]) -> Table:
    """Return those settings that are not at their defaults. Another adapter of the same task may lack the rest."""
    config: Any = env.entry.load_config()
    return {
        key: env.settings[key] for key in keys if not _is_default(attrs.fields_dict(config)[key], env.settings[key])
    }


def _is_default(field: "attrs.Attribute[Any]", value: Any) -> bool:
    default: Any = field.default
    return bool(unstructure(default.factory() if hasattr(default, "factory") else default) == unstructure(value))


def _flat(table: Table) -> Table:
    return flattened(unstructure(table))


def _differing(one: Table, other: Table) -> list[str]:
    return [key for key in one | other if one.get(key) != other.get(key)]
