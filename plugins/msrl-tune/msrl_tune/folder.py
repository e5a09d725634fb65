"""The directory of a study, and the rule that it holds one search only."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

import attrs

from msrl_core import InputError, Run
from msrl_core.run import RunPath
from msrl_runs.building import title
from msrl_runs.config.files import read_file
from msrl_runs.config.layers import Table
from msrl_runs.config.settings import EvalSettings
from msrl_runs.directory import check_unused, creating, explain_disk_full, locked, new_directory, write_json
from msrl_tune.plan import MAY_CHANGE, Plan

PLAN = "study.json"


def saved_plan(folder: RunPath) -> Table:
    """Return what `Plan.to_json` gave for the study in `folder`."""
    path = Path(folder, PLAN)
    if not path.is_file():
        raise InputError(f"{folder} is not a study: it has no {PLAN}. Give the folder that `msrl tune` made.")
    saved = read_file(path)
    if not all(isinstance(saved.get(part), dict) for part in ("config", "fixed")):
        raise InputError(f"`msrl tune` did not write {path}. Restore it from a copy, or choose another --out.")
    return saved


def check_folder(folder: RunPath, plan: Plan) -> None:
    """Refuse a folder that is neither unused nor a study of the same config and space."""
    if not Path(folder, PLAN).exists():
        check_unused(folder)
        return
    was, now = saved_plan(folder)["fixed"], plan.to_json()["fixed"]
    was = {f"eval.{key}": default for key, default in attrs.asdict(EvalSettings()).items()} | was  # if it is older
    changes = [
        f"{key} was {_shown(was, key)} and is now {_shown(now, key)}"
        for key in was | now
        if was.get(key) != now.get(key) and (key in was or not _is_setting(key))
    ]
    if changes:
        raise InputError(
            f"{folder} holds a study of another config: {'; '.join(changes[:5])}. Its trials would not be comparable. "
            f"Choose another --out, or change only {', '.join(MAY_CHANGE)} and deploy."
        )


@contextlib.contextmanager
def open_folder(out: Run | None, plan: Plan) -> Iterator[Run]:
    """Make the folder if need be, and lock it."""
    with creating():
        folder = out or new_directory(f"tune {title(plan.resolved, ' ')}", plan.home)
        folder.directory.mkdir(parents=True, exist_ok=True)
    with explain_disk_full(folder), locked(folder):
        check_folder(folder.directory, plan)  # Another process may have chosen the same path.
        if not (folder.path / PLAN).exists():
            write_json(folder, PLAN, plan.to_json())
        yield folder


def _is_setting(key: str) -> bool:
    """Every setting is stored, so one that a study lacks is newer than it. A key inside a table is the user's."""
    return key.count(".") < 2


def _shown(settings: Table, key: str) -> str:
    return json.dumps(settings[key]) if key in settings else "absent"
