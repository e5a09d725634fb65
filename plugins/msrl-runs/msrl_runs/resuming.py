"""Finds where a run resumes, and checks what may change when it does."""

from collections.abc import Mapping
from typing import Any

import attrs

from msrl_core import InputError, Linear, Run, value_at
from msrl_core.discovery import installed_registry
from msrl_core.notices import log
from msrl_core.state import Checkpoint
from msrl_runs import unsaved
from msrl_runs.config.curriculum import keeping_pace
from msrl_runs.config.layers import BUDGETS, RECORDED, Table
from msrl_runs.config.run import RunConfig
from msrl_runs.config.settings import EvalSettings
from msrl_runs.recorder import sync_summary

_MAY_CHANGE = (*BUDGETS, "engine", "checkpoint", "callbacks", "deploy", "eval.stop_at", "env.num_proc", "env.timeout")


def resume_point(run: Run) -> Checkpoint | None:
    """Return the last checkpoint, or None if the run ended before its first and must start again."""
    if saved := run.checkpoints.all("step"):
        return trainable(saved[-1])
    if (run.directory / "summary.json").exists():
        raise InputError(
            f"The checkpoints of {run.directory} have been removed. Put one back, or remove summary.json to train "
            "from step 0 over this run's logs."
        )
    return None


def resumed_config(run: Run, changed: Table, start: Checkpoint | None) -> RunConfig:
    """Check `changed`, which may differ from the saved config in its budget but not in what is being trained."""
    saved, config = run.config, RunConfig.resolve(changed, installed_registry())
    given_again = {".".join(key.split(".")[:2]) for key in saved[RECORDED].get(unsaved.KEY, ())}
    former = {
        "algorithm": config.algorithm.upgrade(saved["algorithm"]),
        "eval": attrs.asdict(EvalSettings()) | saved["eval"],
    }
    may_change = _MAY_CHANGE if run.checkpoints.all("best") else (*_MAY_CHANGE, "eval.metric", "eval.mode")
    before = _flat(saved | former)
    after = _flat(config.to_json())
    for key, value in after.items():
        locates_data = key.startswith("data.") and key != "data.held_out"  # its fingerprint decides
        if value != before.get(key, value) and not (key.startswith(may_change) or key in given_again or locates_data):
            raise InputError(
                f"A resumed run cannot change {key} from {before[key]!r} to {value!r}. "
                f"To continue with other settings, start a new run with init_from={run.directory}."
            )
    if start and saved.get("deploy") and not config.deployment:
        raise InputError(
            "The run's environments were saved by workers, so it needs `deploy` to resume. To stay on this machine, "
            "give deploy.address=null."
        )
    unit = next(name for name in BUDGETS if saved.get(name))
    used, budget = start.manifest[unit] if start else 0, after[unit]
    if not budget:
        raise InputError(f"The run's budget is in {unit}. Give the new total as {unit}=N.")
    if budget <= used:
        if budget == saved[unit]:
            sync_summary(run)  # A kill may have come between the last checkpoint and its summary.
        raise InputError(f"The run has done {used:,} {unit} already. Give a higher total, such as {unit}={2 * used}.")
    if start and budget != saved[unit]:
        config.algorithm.config = _refit_schedules(config.algorithm.config, used, saved[unit], budget)
        if config.env:
            curriculum = keeping_pace(config.env.curriculum, saved[unit], budget)
            config = attrs.evolve(config, env=attrs.evolve(config.env, curriculum=curriculum))
    return config


def trainable(checkpoint: Checkpoint) -> Checkpoint:
    """Refuse a checkpoint whose weights a plugin has written in a form of its own."""
    if encoding := checkpoint.manifest.get("encoding"):
        raise InputError(
            f"{checkpoint.path} was written by {encoding.get('package')}, and can only act. "
            "Train from the original run."
        )
    return checkpoint


def _refit_schedules(settings: Any, used: int, old: int, new: int) -> Any:
    """Stretch a schedule that spans the whole run, so that no rate stays at zero. Others keep their pace."""
    for name, field in attrs.fields_dict(type(settings)).items():
        schedule, switch = getattr(settings, name), field.metadata.get("needs")
        if not isinstance(schedule, Linear) or (switch and not getattr(settings, switch)):
            continue
        if schedule.fraction == 1:
            change = value_at(schedule, used / new), value_at(schedule, used / old)
            log.info("algorithm.%s now spans the new total, so it continues from %.3g, not %.3g.", name, *change)
        else:
            refitted = attrs.evolve(schedule, fraction=min(schedule.fraction * old / new, 1))
            settings = attrs.evolve(settings, **{name: refitted})
            log.info("algorithm.%s keeps changing at the same rate, from %.3g.", name, value_at(refitted, used / new))
    return settings


def _flat(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flat(value, f"{key}.") if isinstance(value, Mapping) and not prefix else {prefix + key: value}
    return flat
