"""The table `env.curriculum`: for attributes of the environment, a schedule or a constant."""

from collections.abc import Mapping
from typing import Any

import attrs

from msrl_core import InputError, Linear, setting, value_at
from msrl_core.config.structure import structure
from msrl_runs.config.layers import Table


@attrs.frozen(kw_only=True)
class Ramp(Linear):
    """A schedule for an attribute. Unlike a rate, it has no natural end."""

    end: float = setting(attrs.NOTHING, "The value at the end of the schedule. Evaluation uses this value.")
    integer: bool = setting(False, "Round each value to a whole number.")

    def at(self, done: float) -> float:
        """Return the value when the share `done` of the budget is used."""
        return round(value_at(self, done)) if self.integer else value_at(self, done)


def read_curriculum(table: Mapping[str, Any] | None) -> Table:
    """Return the table with a `Ramp` for each schedule, and without the names that are null."""
    given = {name: attrs.asdict(value) if isinstance(value, Linear) else value for name, value in (table or {}).items()}
    if unnamed := [name for name in given if not str(name).isidentifier()]:
        raise InputError(f"env.curriculum has the key {unnamed[0]!r}. Give the name of one of the task's attributes.")
    return {
        name: structure(Ramp, value, f"env.curriculum.{name}") if isinstance(value, Mapping) else value
        for name, value in given.items()
        if value is not None
    }


def plain_curriculum(curriculum: Table) -> Table:
    """Return the table from which `read_curriculum` gives this one."""
    return {name: attrs.asdict(value) if isinstance(value, Ramp) else value for name, value in curriculum.items()}


def values_at(curriculum: Table, done: float) -> Table:
    """Return the value of each attribute when the share `done` of the budget is used."""
    return {name: value.at(done) if isinstance(value, Ramp) else value for name, value in curriculum.items()}


def keeping_pace(curriculum: Table, old: int, new: int) -> Table:
    """Return the curriculum for a budget that has changed from `old` to `new`. A task never becomes easier again."""
    ramps = {name: ramp for name, ramp in curriculum.items() if isinstance(ramp, Ramp)}
    return curriculum | {
        name: attrs.evolve(ramp, fraction=min(ramp.fraction * old / new, 1)) for name, ramp in ramps.items()
    }
