"""`check`: what is wrong with an environment, and which algorithms fit it."""

from typing import Any

import attrs

from msrl_core import InputError, MsrlError
from msrl_core.api import Findings, Overrides
from msrl_core.discovery import installed_registry
from msrl_core.environment import Spaces
from msrl_core.errors import explain_failures
from msrl_devkit.diagnosis import Diagnosis
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.config.layers import read_layers
from msrl_runs.config.run import resolve_algorithm


@attrs.define(repr=False)
class CheckReport:
    """The `Findings` of a check."""

    faults: list[str]
    notes: list[str]
    algorithms: dict[str, str | None]
    spaces: Spaces | None

    def __repr__(self) -> str:
        parts = [[f"observation: {self.spaces.observation}", f"action: {self.spaces.action}"] if self.spaces else []]
        parts.append([f"fault: {fault}" for fault in self.faults] or ["No fault found."])
        parts.append([f"note: {note}" for note in self.notes])
        by_reason: dict[str | None, list[str]] = {None: []}
        for name, reason in self.algorithms.items():
            by_reason.setdefault(reason, []).append(name)
        fit = ", ".join(by_reason.pop(None)) or "none"
        fitting = [f"Algorithms that fit: {fit}"] if self.spaces else []
        parts.append(fitting + [f"Not {', '.join(names)}: {reason}" for reason, names in by_reason.items()])
        return "\n\n".join("\n".join(lines) for lines in parts if lines)


@explain_failures()
def check(env: Any, overrides: Overrides = ()) -> Findings:
    """Implement `msrl_core.check`."""
    if not __debug__:
        raise InputError("The checks are assertions, which Python's -O removes. Run without -O or PYTHONOPTIMIZE.")
    table, registry = read_layers({"env": env}, overrides), installed_registry()
    if unused := table.keys() - {"env"}:
        raise InputError(f"{min(unused)} has no effect on a check. Give the environment's settings as env.KEY=VALUE.")
    choice = EnvironmentChoice.resolve(table["env"], registry)
    diagnosis = Diagnosis((choice.entry.load(), choice.section(0, 1)["params"]))
    diagnosis.run()
    if diagnosis.spaces is None:
        return CheckReport(diagnosis.faults, diagnosis.notes, {}, None)
    algorithms = {entry.name: _objection(entry.name, diagnosis.spaces) for entry in registry.entries("algorithm")}
    return CheckReport(diagnosis.faults, diagnosis.notes, algorithms, diagnosis.spaces)


def _objection(name: str, spaces: Spaces) -> str | None:
    try:
        resolve_algorithm({"type": name}, installed_registry()).check(spaces)
    except MsrlError as error:
        return str(error)
    return None
