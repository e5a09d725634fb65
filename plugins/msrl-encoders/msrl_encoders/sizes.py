"""Checks the sizes that an encoder is given."""

from typing import Any

from msrl_core import InputError


def check_sizes(**sizes: Any) -> None:
    """Refuse any setting that is not a positive whole number or a list of them."""
    for name, given in sizes.items():
        items = given if isinstance(given, list | tuple) else [given]
        if not items or not all(type(item) is int and item > 0 for item in items):
            raise InputError(f"The network's {name} is {given!r}. Use whole numbers from 1 up.")
