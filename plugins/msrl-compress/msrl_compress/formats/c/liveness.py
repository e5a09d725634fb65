"""Finds the statements that some results depend on, element by element, so that a critic's memory can be left out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from msrl_compress.formats.c.program import Statement, Tensor


def needed(statements: Mapping[int, Statement], results: Iterable[Tensor]) -> tuple[set[int], dict[str, set[int]]]:
    """Return the statements that `results` depend on, and the places in each array that they depend on.

    The memory is read and written under one name, so going round until nothing is added covers later calls too.
    """
    kept: set[int] = set()
    live: dict[str, set[int]] = defaultdict(set)
    for result in results:
        live[result.array].update(result.places.flat)
    count = 0
    while count != (count := sum(map(len, live.values()))):
        for number, statement in reversed([*statements.items()]):
            turns = np.any([np.isin(each.places, [*live[each.array]]) for each in statement.writes], 0)
            if turns.any():
                kept.add(number)
                for each in statement.reads:
                    places, wanted = np.broadcast_arrays(each.places, turns)
                    live[each.array].update(places[wanted].flat)
                for each in statement.reads_whole:
                    live[each.array].update(each.places.flat)
    return kept, live
