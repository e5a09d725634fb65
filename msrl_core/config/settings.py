"""Declares a setting once: its default, its valid range and its help."""

import operator
from typing import Any

import attrs


def setting(
    default: Any,
    help: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    needs: str | None = None,
) -> Any:
    """Declare a setting of a frozen attrs config, with its default, its help text and its valid range.

    The bounds apply to a number, a tuple's items or a schedule's ends. `needs` names a switch without which the
    setting has no effect.
    """
    given = (
        ("at least", operator.ge, at_least),
        ("above", operator.gt, above),
        ("at most", operator.le, at_most),
        ("below", operator.lt, below),
    )
    bounds = [(words, holds, limit) for words, holds, limit in given if limit is not None]
    wanted = " and ".join(f"{words} {limit:,}" for words, _, limit in bounds)

    def check(_: Any, field: "attrs.Attribute[Any]", value: Any) -> None:
        for number in value if isinstance(value, tuple) else getattr(value, "extremes", (value,)):
            if isinstance(number, int | float) and not all(holds(number, limit) for _, holds, limit in bounds):
                raise SettingError(field.name, f"cannot be {number}. It must be {wanted}.")

    return attrs.field(default=default, validator=check, metadata={"help": help, "range": wanted, "needs": needs})


class SettingError(ValueError):
    """An invalid value for the setting `name`. msrl adds the table's path to the front of the message."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"{name} {problem}")
