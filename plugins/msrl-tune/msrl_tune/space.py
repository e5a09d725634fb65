"""Reads a search space: for each setting, a list of choices or a range."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from msrl_core import InputError, SettingError, setting
from msrl_core.config.structure import structure
from msrl_runs.config.layers import Table, overlay, read_layers
from msrl_runs.config.plain import flattened, unstructure

if TYPE_CHECKING:
    from optuna import Trial

_FORMS = "a list of choices such as [32, 64], or a range such as {low = 1e-4, high = 1e-2, log = true}"
_SECTIONS = ("algorithm", "env", "steps", "episodes", "updates")

Resolve = Callable[[str, Any], Any]
"""Takes a key and a value, and returns the value as the setting holds it, or raises `InputError`."""


@attrs.frozen(kw_only=True)
class Range:
    """Numbers from `low` to `high`, both included."""

    low: float
    high: float
    log: bool = False
    step: float | None = setting(None, "The distance between values.", above=0)

    def __attrs_post_init__(self) -> None:
        if self.low >= self.high:
            raise SettingError("low", f"is {self.low:g}, but must be below high ({self.high:g}).")
        if self.log and self.low <= 0:
            raise SettingError("low", f"is {self.low:g}, but a log range must begin above 0.")
        if self.log and self.step:
            raise SettingError("step", "cannot go with log. Keep one.")
        if self.step and not math.isclose(steps := (self.high - self.low) / self.step, round(steps)):
            raise SettingError("step", f"is {self.step:g}, but must divide the distance from low to high.")

    def suggest(self, trial: "Trial", key: str) -> Any:
        """Have the study choose a value, unless the trial has one already."""
        return trial.suggest_float(key, self.low, self.high, step=self.step, log=self.log)

    def value(self, stored: Any) -> Any:
        """Return the setting's value for what the study stores."""
        return stored

    def grid(self, points: int) -> Iterator[Any]:
        """Yield every step, or without steps that many evenly spaced values."""
        low, high = self.low, self.high
        gaps = round((high - low) / self.step) if self.step else points - 1
        for index in range(gaps + 1):
            share = index / gaps
            exact = low * (high / low) ** share if self.log else low + (high - low) * share
            yield min(max(float(f"{exact:.12g}"), low), high)


class WholeRange(Range):
    """The range of a setting that is a whole number."""

    def suggest(self, trial: "Trial", key: str) -> Any:
        return trial.suggest_int(key, int(self.low), int(self.high), step=int(self.step or 1), log=self.log)

    def grid(self, points: int) -> Iterator[Any]:
        return map(round, super().grid(points))


@attrs.frozen
class Choices:
    """Any values. The study stores each as JSON text, since Optuna takes no lists or tables."""

    by_text: dict[str, Any]

    def suggest(self, trial: "Trial", key: str) -> Any:
        """As `Range.suggest`."""
        return trial.suggest_categorical(key, list(self.by_text))

    def value(self, stored: Any) -> Any:
        """As `Range.value`."""
        return self.by_text[stored]

    def grid(self, points: int) -> Iterator[Any]:
        """Yield every choice."""
        return iter(self.by_text)


Space = dict[str, Range | Choices]


def entries(space: Mapping[str, Any]) -> Table:
    """Return what a space gives for each setting, whether its keys are dotted, nested or both."""
    # A level down, since at the top the `high` of a budget would replace its `low`.
    layers = ({"space": read_layers({key: value})} for key, value in flattened(space).items())
    return flattened(overlay(*layers).get("space", {}), _is_range)


def dimension(key: str, given: Any, resolve: Resolve) -> Range | Choices:
    """Check one entry of a space: its form, and that the real setting takes each choice or both ends."""
    path = f"tune.space.{key}"

    def held(value: Any) -> Any:
        try:
            return resolve(key, value)
        except InputError as error:
            raise InputError(f"{path} cannot be searched: {error}") from None

    result: Range | Choices
    if isinstance(given, Mapping):
        result = structure(Range, given, path)
        if all(isinstance(end, int) for end in [held(given["low"]), held(given["high"])]):
            if result.step and not result.step.is_integer():
                raise InputError(f"{path}.step is {result.step}, but the setting is a whole number. Give a whole step.")
            result = WholeRange(**attrs.asdict(result))
    elif isinstance(given, Sequence) and not isinstance(given, str) and given:
        result = Choices({json.dumps(unstructure(choice), sort_keys=True): choice for choice in given})
        if len(result.by_text) < len(given):
            raise InputError(f"{path} has the same choice twice. Keep one.")
        for choice in given:
            held(choice)
    else:
        raise InputError(f"{path} is {given!r:.80}. Give {_FORMS}.")
    if key.partition(".")[0] not in _SECTIONS:
        raise InputError(f"{path} cannot be searched. Search settings of algorithm and env, or the budget.")
    return result


def _is_range(table: Mapping[str, Any]) -> bool:
    bounds = (table[key] for key in ("low", "high") if key in table)
    return not table or any(isinstance(bound, str) or not isinstance(bound, Mapping | Sequence) for bound in bounds)
