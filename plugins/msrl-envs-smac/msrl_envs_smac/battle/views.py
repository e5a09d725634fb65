"""SMAC's action masks, observations and global state."""

from typing import Any

from msrl_core.arrays import Array
from msrl_core.kernels import helper
from msrl_envs_smac.battle.combat import distance, side
from msrl_envs_smac.battle.data import (
    FIRST_TARGET,
    HEADINGS,
    HEAL,
    MOST_ENERGY,
    MOVE_AMOUNT,
    NO_OP,
    NOBODY,
    NORTH,
    ORDER_RANGE,
    SIGHT,
    STOP,
    Field,
    Views,
)


@helper
def show(field: Field, units: Array, views: Views, copy: int) -> None:
    """Write row `copy` of all three."""
    for i in range(field.allies):
        state, mask = views.state[copy, i], views.mask[copy, i]
        _clear(state)
        _clear(mask)
        if units[i].health > 0:
            _allow(field, units, i, mask)
            _observe(field, units, i, mask, state)
        else:
            mask[NO_OP] = True
    _summarise(field, units, views.mask.shape[2], views.global_state[copy])


@helper
def _clear(row: Array) -> None:
    for column in range(len(row)):
        row[column] = 0


@helper
def _allow(field: Field, units: Array, i: int, mask: Array) -> None:
    unit, (width, height) = units[i], field.walkable.shape
    mask[STOP] = True
    for way in range(len(HEADINGS)):
        x, y = int(unit.x + MOVE_AMOUNT / 2 * HEADINGS[way, 0]), int(unit.y + MOVE_AMOUNT / 2 * HEADINGS[way, 1])
        mask[NORTH + way] = 0 <= x < width and 0 <= y < height and field.walkable[x, y]
    heals = field.kinds[i].weapon == HEAL
    first, stop = side(field, heals)
    for j in range(first, stop):
        if not (heals and field.kinds[j].weapon == HEAL):
            dx, dy = units[j].x - unit.x, units[j].y - unit.y
            mask[FIRST_TARGET + j - first] = (units[j].health > 0) & (dx * dx + dy * dy <= ORDER_RANGE * ORDER_RANGE)


@helper
def _observe(field: Field, units: Array, i: int, mask: Array, state: Array) -> None:
    unit, kinds, allies = units[i], field.kinds, field.allies
    at = len(HEADINGS)
    for way in range(at):
        state[way] = mask[NORTH + way]
    enemies = len(units) - allies
    for place in range(len(units)):
        j = place + allies if place < enemies else place - enemies
        if j == i:
            continue
        other, shields = units[j], field.ally_shields if j < allies else field.enemy_shields
        away = distance(unit, other)
        if other.health > 0 and away < SIGHT:
            state[at] = j < allies or mask[FIRST_TARGET + place]
            state[at + 1] = away * (1 / SIGHT)
            state[at + 2] = (other.x - unit.x) * (1 / SIGHT)
            state[at + 3] = (other.y - unit.y) * (1 / SIGHT)
            state[at + 4] = other.health / kinds[j].health
            _shield_and_type(other, kinds[j], shields, field.type_bits, state, at + 5)
        at += 5 + shields + field.type_bits
    state[at] = unit.health / kinds[i].health
    _shield_and_type(unit, kinds[i], field.ally_shields, field.type_bits, state, at + 1)


@helper
def _summarise(field: Field, units: Array, actions: int, state: Array) -> None:
    _clear(state)
    width, height = field.walkable.shape
    at = 0
    for i in range(len(units)):
        unit, kind, allied = units[i], field.kinds[i], int(i < field.allies)
        shields = field.ally_shields if allied else field.enemy_shields
        if unit.health > 0:
            state[at] = unit.health / kind.health
            if allied:
                heals = kind.weapon == HEAL
                state[at + 1] = unit.energy / MOST_ENERGY if heals else max(unit.cooldown, 0.0) / kind.cooldown_scale
            state[at + allied + 1] = unit.x / width - 0.5
            state[at + allied + 2] = unit.y / height - 0.5
            _shield_and_type(unit, kind, shields, field.type_bits, state, at + allied + 3)
        at += allied + 3 + shields + field.type_bits
    for i in range(field.allies):
        if units[i].last_action != NOBODY:
            state[at + i * actions + units[i].last_action] = 1


@helper
def _shield_and_type(unit: Any, kind: Any, shields: int, type_bits: int, row: Array, at: int) -> None:
    if kind.shield > 0:
        row[at] = unit.shield / kind.shield
    if type_bits:
        row[at + shields + kind.type_bit] = 1
