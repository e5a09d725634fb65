"""A row of the report."""

from typing import NamedTuple


class Figure(NamedTuple):
    """A measured result beside its target."""

    name: str
    result: str
    target: str
    met: bool
