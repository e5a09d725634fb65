"""The methods by name, and chains of them."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from msrl_compress.methods.base import Method
from msrl_compress.methods.rounding import Quantize, Share
from msrl_compress.methods.thinning import Distill, Factorize, Prune
from msrl_core import InputError
from msrl_core.config.structure import structure
from msrl_core.errors import suggest

METHODS: dict[str, type[Method]] = {kind.name: kind for kind in (Distill, Factorize, Prune, Share, Quantize)}


def read_chain(given: Iterable[str | Mapping[str, Any]] | str) -> list[Method]:
    """Return the methods for names, or tables with `type` and settings, in an order that undoes nothing."""
    chain = []
    for item in [given] if isinstance(given, str | Mapping) else given:
        table = dict(item) if isinstance(item, Mapping) else {"type": item}
        name = str(table.pop("type", "")).lower()
        if name not in METHODS:
            raise InputError(f"There is no method {name!r}. {suggest(name, METHODS)}")
        chain.append(structure(METHODS[name], table, name))
    if not chain:
        raise InputError(f"There is nothing to do. Name one or more of: {', '.join(METHODS)}.")
    for earlier, later in itertools.pairwise(chain):
        if later.stage < earlier.stage:
            raise InputError(f"{later.name} would undo what {earlier.name} saves. Put {later.name} first.")
    return chain
