"""Schedules: settings whose values change during training."""

import attrs

from msrl_core.config.settings import setting

__all__ = ["interpolate"]


@attrs.frozen(kw_only=True)
class Linear:
    """A linear schedule from `start` to `end` over the first `fraction` of the budget, constant afterwards."""

    start: float = setting(attrs.NOTHING, "The value at the first step.")
    end: float = setting(0.0, "The value at the end of the schedule, and afterwards.")
    fraction: float = setting(1.0, "The fraction of the budget that the schedule spans.", above=0, at_most=1)

    @property
    def extremes(self) -> tuple[float, float]:
        """The two ends of the schedule, which must lie within the setting's range."""
        return self.start, self.end


Schedule = float | Linear


def value_at(schedule: Schedule, done: float) -> float:
    """Return the value of `schedule` when the fraction `done` of the budget has been used."""
    if not isinstance(schedule, Linear):
        return schedule
    return interpolate(schedule.start, schedule.end, schedule.fraction, done)


def interpolate(start: float, end: float, fraction: float, done: float) -> float:
    """Return the value of a `Linear` with these fields. It takes only numbers, so that kernels can use it too."""
    return end if done >= fraction else start + (end - start) * done / fraction
