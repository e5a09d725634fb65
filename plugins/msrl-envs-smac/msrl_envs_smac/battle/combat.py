"""Attacks, damage, healing and recovery."""

import math
from typing import Any

from msrl_core.arrays import Array
from msrl_core.kernels import below, helper
from msrl_envs_smac.battle.data import AIR, BEAM, BIOLOGICAL, BURST, HEAL, LOOPS_PER_SECOND, MISSILE, MOST_ENERGY, Field

LEAST_DAMAGE = 0.5
SHIELD_DELAY = 10 * LOOPS_PER_SECOND
SHIELD_RATE = 2 / LOOPS_PER_SECOND
ENERGY_RATE = 0.5625 / LOOPS_PER_SECOND
ENERGY_PER_HEALTH = 0.33
MISSILE_SPEED = 18.75 / LOOPS_PER_SECOND
BEAM_RADIUS = 0.15
RANGE_SLOP = 1.0
"""How far a target may leave a weapon's range during the wind-up and still be hit."""


@helper
def distance(unit: Any, other: Any) -> float:
    """Between two centres."""
    dx, dy = other.x - unit.x, other.y - unit.y
    return math.sqrt(dx * dx + dy * dy)


@helper
def within(kinds: Array, units: Array, i: int, j: int, gap: float) -> bool:
    """Whether the edges of two bodies are at most `gap` apart."""
    dx, dy, reach = units[j].x - units[i].x, units[j].y - units[i].y, gap + kinds[i].radius + kinds[j].radius
    return dx * dx + dy * dy <= reach * reach


@helper
def in_reach(kinds: Array, units: Array, i: int) -> bool:
    """Whether unit `i` can attack its target from where it stands."""
    unit, kind = units[i], kinds[i]
    winding_up = 0 < unit.aim <= kind.wind_up and unit.cooldown <= kind.wind_up
    return within(kinds, units, i, unit.target, kind.range + RANGE_SLOP * winding_up)


@helper
def side(field: Field, allied: bool) -> tuple[int, int]:
    """The range of the allies' or the enemies' indices."""
    return (0, field.allies) if allied else (field.allies, len(field.kinds))


@helper
def can_affect(kind: Any, other: Any) -> bool:
    """Whether the weapon of `kind` works on `other`."""
    if kind.weapon == HEAL:
        return other.tags & BIOLOGICAL != 0 and other.weapon != HEAL
    return other.layer != AIR or kind.hits_air != 0


@helper
def recover(unit: Any, kind: Any) -> None:
    """Let one loop pass for a living unit."""
    unit.cooldown = max(unit.cooldown - 1, -1.0)
    unit.unhit += 1
    unit.health = min(unit.health + kind.regeneration, kind.health)
    if unit.unhit > SHIELD_DELAY:
        unit.shield = min(unit.shield + SHIELD_RATE, kind.shield)
    if kind.weapon == HEAL:
        unit.energy = min(unit.energy + ENERGY_RATE, MOST_ENERGY)


@helper
def engage(kinds: Array, units: Array, i: int, random: Array, copy: int) -> None:
    """Spend a loop on a target that is in range."""
    unit, kind = units[i], kinds[i]
    target = units[unit.target]
    unit.aim += 1
    if kind.weapon == HEAL:
        healed = min(kind.damage, kinds[unit.target].health - target.health, unit.energy / ENERGY_PER_HEALTH)
        target.health += healed
        unit.energy = max(unit.energy - healed * ENERGY_PER_HEALTH, 0.0)
    elif kind.weapon == BURST:
        unit.health = 0
    elif unit.cooldown <= 0 and unit.aim > kind.wind_up and unit.hits_left == 0:
        # A weapon that fires at once carries over the fraction of a loop by which it was ready early.
        carried = unit.cooldown if unit.cooldown > -1 else 0.0
        unit.cooldown = carried + kind.cooldown + below(random, copy, 4) - 1
        unit.victim, unit.hits_left = unit.target, kind.hits
        unit.hit_in = distance(unit, target) / MISSILE_SPEED if kind.weapon == MISSILE else 0.0


@helper
def deliver(field: Field, units: Array, i: int) -> None:
    """Bring an attack that is under way one loop on. Only a missile outlives its owner."""
    unit, kind = units[i], field.kinds[i]
    while unit.hits_left > 0 and unit.hit_in <= 0:
        if unit.health > 0 or kind.weapon == MISSILE:
            if kind.weapon == BEAM:
                _sweep(field, units, i)
            else:
                _hit(field.kinds, units, i, unit.victim)
        unit.hits_left -= 1
        unit.hit_in += kind.hit_gap
    unit.hit_in -= 1


@helper
def burst(field: Field, units: Array, i: int) -> None:
    """Set off a unit that bursts, whether it attacked or was killed."""
    units[i].spent = 1
    first, stop = side(field, i >= field.allies)
    for j in range(first, stop):
        if within(field.kinds, units, i, j, field.kinds[i].splash - field.kinds[i].radius):
            _hit(field.kinds, units, i, j)


@helper
def _sweep(field: Field, units: Array, i: int) -> None:
    """Hit every foe that touches a line through the victim, square to the line of fire."""
    unit = units[i]
    victim = units[unit.victim]
    length = distance(unit, victim) + 1e-9
    forward_x, forward_y = (victim.x - unit.x) / length, (victim.y - unit.y) / length
    first, stop = side(field, i >= field.allies)
    for j in range(first, stop):
        dx, dy = units[j].x - victim.x, units[j].y - victim.y
        depth = dx * forward_x + dy * forward_y
        beyond = max(abs(dx * forward_y - dy * forward_x) - field.kinds[i].splash, 0.0)
        reach = BEAM_RADIUS + field.kinds[j].radius
        if depth * depth + beyond * beyond <= reach * reach:
            _hit(field.kinds, units, i, j)


@helper
def _hit(kinds: Array, units: Array, i: int, j: int) -> None:
    kind, victim = kinds[i], units[j]
    if victim.health <= 0 or not can_affect(kind, kinds[j]):
        return
    damage = kind.damage + (kind.bonus if kinds[j].tags & kind.bonus_against else 0.0)
    absorbed = min(damage, victim.shield)
    victim.shield -= absorbed
    if damage > absorbed:
        through = max(damage - absorbed - kinds[j].armour, 0.0 if absorbed else LEAST_DAMAGE)
        victim.health = max(victim.health - through, 0.0)
    victim.unhit, victim.attacker = 0, i
