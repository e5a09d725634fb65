"""Walking. Every change of position goes through `shift`, so a unit is always on the map."""

import math
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.kernels import helper
from msrl_envs_smac.battle.combat import within
from msrl_envs_smac.battle.data import GROUND, Field, Scratch
from msrl_envs_smac.battle.routes import NEIGHBOURS, STRAIGHT

SURVEY_LOOPS = 4
"""How long a list of the bodies near a unit is used for."""
TOUCH = 0.1
"""The gap within which a unit follows the outline of a body in its way."""
_APART = 100.0


@helper
def is_open(walkable: Array, x: float, y: float, layer: int) -> bool:
    """Whether a unit of `layer` can stand at a point."""
    if not (0 <= x < walkable.shape[0] and 0 <= y < walkable.shape[1]):
        return False
    return layer != GROUND or walkable[np.uint32(x), np.uint32(y)]


@helper
def shift(walkable: Array, unit: Any, layer: int, dx: float, dy: float) -> None:
    """Displace a unit, sliding along terrain."""
    if is_open(walkable, unit.x + dx, unit.y, layer):
        unit.x += dx
    if is_open(walkable, unit.x, unit.y + dy, layer):
        unit.y += dy


@helper
def survey(kinds: Array, units: Array, scratch: Scratch) -> None:
    """List for each living unit the bodies that it could meet in the next `SURVEY_LOOPS`."""
    x, y, height, reach = scratch.bodies[0], scratch.bodies[1], scratch.bodies[2], scratch.bodies[3]
    for i in range(len(units)):
        # A third coordinate sets the layers and the dead apart, so that the loop below needs no branch.
        x[i], y[i], height[i] = units[i].x, units[i].y, _APART * (kinds[i].layer if units[i].health > 0 else -1)
        reach[i] = kinds[i].radius + SURVEY_LOOPS * kinds[i].speed + TOUCH / 2
    for i in range(len(units)):
        if units[i].health <= 0:
            continue
        near, close = scratch.near[i], scratch.close
        own_x, own_y, own_height, own_reach = x[i], y[i], height[i], reach[i]
        for j in range(len(units)):
            dx, dy, dz, both = x[j] - own_x, y[j] - own_y, height[j] - own_height, reach[j] + own_reach
            close[j] = dx * dx + dy * dy + dz * dz < both * both
        close[i] = 0
        count = np.uint64(0)
        for j in range(len(units)):
            near[count] = j
            count += close[j]
        scratch.near_count[i] = count


@helper
def walk(field: Field, units: Array, scratch: Scratch, i: int, x: float, y: float) -> None:
    """Take unit `i` one loop's walk toward a point, around terrain and bodies."""
    unit, kind = units[i], field.kinds[i]
    if kind.layer == GROUND:
        width, height = field.walkable.shape
        cell_x, cell_y = int(unit.x), int(unit.y)
        way = field.routes[min(max(int(x), 0), width - 1), min(max(int(y), 0), height - 1), cell_x, cell_y]
        if way != STRAIGHT:
            x, y = cell_x + NEIGHBOURS[way, 0] + 0.5, cell_y + NEIGHBOURS[way, 1] + 0.5
    dx, dy = x - unit.x, y - unit.y
    scale = 1 / math.sqrt(dx * dx + dy * dy + 1e-12)
    dx, dy = dx * scale, dy * scale
    if dx * unit.away_x + dy * unit.away_y < 0:
        # Keeping to one side until the way is clear leads out of the notch between two bodies.
        if unit.turn == 0:
            unit.turn = 1 if unit.away_x * dy >= unit.away_y * dx else -1
        dx, dy = -unit.turn * unit.away_y, unit.turn * unit.away_x
    else:
        unit.turn = 0
    shift(field.walkable, unit, kind.layer, dx * kind.speed, dy * kind.speed)
    _resolve_overlaps(field, units, scratch, i, dx, dy)


@helper
def _resolve_overlaps(field: Field, units: Array, scratch: Scratch, i: int, heading_x: float, heading_y: float) -> None:
    """Undo the overlaps of a unit that has moved. Friends give way by half, unless they are attacking or immobile."""
    unit, kind = units[i], field.kinds[i]
    back_x = back_y = unit.away_x = unit.away_y = 0.0
    most_opposed = 1.0
    near, touching, count = scratch.near[i], scratch.close, np.uint64(0)
    for entry in range(scratch.near_count[i]):  # Without a branch, since few of them touch and none predictably.
        touching[count] = near[entry]
        count += np.uint64(within(field.kinds, units, i, near[entry], TOUCH))
    for entry in range(count):
        j = touching[entry]
        other, apart = units[j], kind.radius + field.kinds[j].radius
        dx, dy = unit.x - other.x, unit.y - other.y
        squared = dx * dx + dy * dy
        firm = (i < field.allies) != (j < field.allies) or other.aim > 0 or field.kinds[j].speed == 0
        if other.health <= 0 or (not firm and squared >= apart * apart):
            continue
        distance = math.sqrt(squared + 1e-12)
        dx, dy = dx / distance, dy / distance
        overlap, opposed = max(apart - distance, 0.0), dx * heading_x + dy * heading_y
        if not firm:
            overlap /= 2
            shift(field.walkable, other, kind.layer, -dx * overlap, -dy * overlap)
        elif opposed < most_opposed and j != unit.target:
            most_opposed, unit.away_x, unit.away_y = opposed, dx, dy
        back_x += dx * overlap
        back_y += dy * overlap
    if back_x != 0 or back_y != 0:
        shift(field.walkable, unit, kind.layer, back_x, back_y)
