"""The file formats. Each module has `build(cell, inputs, signature)`, which gives a `Draft`."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import attrs

from msrl_core.arrays import Array

Runner = Callable[[Sequence[Array]], list[Array]]
"""Runs a file, from a batch of each input to a batch of each output."""


class Draft(NamedTuple):
    """A file that is yet to be checked. It does not compute the `unused` columns of a memory: no action needs them."""

    content: bytes
    run: Runner
    unused: Sequence[int] = ()


@attrs.frozen
class Signature:
    """What a file calls itself, its inputs and its outputs.

    Attributes:
        notes: For some inputs and outputs, a few words on the values that they hold.
        statuses: The name and meaning of each bit of a status, lowest first. If there are any, the Cell returns the
            status after its outputs.
    """

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    notes: Mapping[str, str] = attrs.field(factory=dict)
    statuses: Mapping[str, str] = attrs.field(factory=dict)
