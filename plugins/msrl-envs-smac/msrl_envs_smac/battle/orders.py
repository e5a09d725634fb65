"""What units set out to do: the agents' actions, and the enemy's own choices."""

from typing import Any

from msrl_core.arrays import Array
from msrl_core.kernels import helper
from msrl_envs_smac.battle.combat import can_affect, distance, in_reach, side, within
from msrl_envs_smac.battle.data import FIRST_TARGET, HEADINGS, HEAL, LOOPS_PER_SECOND, MOVE_AMOUNT, NOBODY, NORTH, Field

SCAN_RANGE = 5.0
SCAN_MARGIN = 0.5
"""How far beyond its weapon's range a unit looks, where that is more than `SCAN_RANGE`."""
LEASH = 9.0
"""The gap at which a chase is given up."""
GRUDGE_LOOPS = 2 * LOOPS_PER_SECOND
PROVOCATION = 3.0
"""How much nearer than it is an attacker counts, to a unit that has nobody in range."""
_FAR = 1000.0


@helper
def retarget(unit: Any, target: int) -> None:
    """Turn to `target`. Aiming starts again if it is a new one."""
    if target != unit.target:
        unit.target, unit.aim = target, 0


@helper
def obey(field: Field, units: Array, i: int, action: int) -> None:
    """Give ally `i` the order that `action` stands for."""
    unit, kind = units[i], field.kinds[i]
    unit.last_action, unit.marching = action, NORTH <= action < FIRST_TARGET
    target = NOBODY
    if unit.marching:
        unit.goal_x = unit.x + MOVE_AMOUNT * HEADINGS[action - NORTH, 0]
        unit.goal_y = unit.y + MOVE_AMOUNT * HEADINGS[action - NORTH, 1]
    elif action >= FIRST_TARGET:
        first, stop = side(field, kind.weapon == HEAL)
        chosen = first + action - FIRST_TARGET
        # The mask allows orders that cannot work, such as a marauder's on a medivac. They come to nothing.
        if chosen < stop and can_affect(kind, field.kinds[chosen]):
            target = chosen
    retarget(unit, target)


@helper
def choose_target(field: Field, units: Array, i: int) -> int:
    """Return whom enemy `i` should attack.

    It stays on a target in range. Otherwise it prefers those in range, healers first, and then the nearest of those it
    can notice: within scan range, chased already, or attacking it.
    """
    unit, kind, kinds = units[i], field.kinds[i], field.kinds
    if unit.target != NOBODY and in_reach(kinds, units, i):
        return unit.target
    scan = _FAR if field.hunt else max(SCAN_RANGE, kind.range + SCAN_MARGIN)
    attacker = unit.attacker if unit.unhit < GRUDGE_LOOPS else NOBODY
    best, least = NOBODY, _FAR
    for j in range(field.allies):
        notice = max(scan, LEASH) if (j == unit.target) | (j == attacker) else scan
        if not (within(kinds, units, i, j, notice) & (units[j].health > 0) and can_affect(kind, kinds[j])):
            continue
        rank = distance(unit, units[j]) - kind.radius - kinds[j].radius
        if rank <= kind.range:
            rank -= 2 * _FAR if kinds[j].weapon == HEAL else _FAR
        elif units[j].target == i:
            rank -= PROVOCATION
        if rank < least:
            best, least = j, rank
    return best


@helper
def choose_patient(field: Field, units: Array, i: int) -> int:
    """Return whom the enemy's healer `i` should heal: the weakest of the wounded that it can notice."""
    kinds = field.kinds
    best, least = NOBODY, 1.0
    for j in range(field.allies, len(units)):
        share = units[j].health / kinds[j].health
        if 0 < share < least and can_affect(kinds[i], kinds[j]) and within(kinds, units, i, j, SCAN_RANGE):
            best, least = j, share
    return best
