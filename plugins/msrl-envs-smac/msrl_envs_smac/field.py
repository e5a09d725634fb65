"""Lays a map out for the kernels: formations, unit records and routes."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_envs_smac.battle.data import KIND, LAYERS, LOOPS_PER_SECOND, TAGS, WEAPONS, Field
from msrl_envs_smac.battle.routes import find_routes
from msrl_envs_smac.maps import Group, Scenario, walkable
from msrl_envs_smac.units import UnitType

_GAP = 0.05
_SPOTS_PER_CELL = 8


class Placed(NamedTuple):
    """A unit at its start."""

    name: str
    x: float
    y: float


def lay_out(scenario: Scenario) -> tuple[Field, list[str]]:
    """Return the field, and the type of each unit. Agents are numbered by type, then x, then y, as SMAC's are."""
    cells, types, names = walkable(scenario.terrain), scenario.unit_types(), scenario.type_names()
    allies = sorted(_gather(scenario.allies, types, cells, [], facing=1))
    enemies = _gather(scenario.enemies, types, cells, allies, facing=-1)
    orders = [names] * len(allies) + [list(scenario.enemy_types or names)] * len(enemies)
    kinds = [_kind(unit, types[unit.name], order) for unit, order in zip(allies + enemies, orders, strict=True)]
    mixed = any(len({unit.name for unit in side}) > 1 for side in (allies, enemies))
    goal_x, goal_y = scenario.goal or (0.0, 0.0)
    field = Field(
        kinds=np.array(kinds, KIND),
        allies=len(allies),
        walkable=cells,
        routes=find_routes(cells),
        hunt=scenario.goal is None,
        goal_x=goal_x,
        goal_y=goal_y,
        spread_x=scenario.goal_spread[0],
        spread_y=scenario.goal_spread[1],
        ally_shields=int(any(types[unit.name].shield for unit in allies)),
        enemy_shields=int(any(types[unit.name].shield for unit in enemies)),
        type_bits=len(names) if mixed else 0,
    )
    return field, [unit.name for unit in allies + enemies]


def _gather(
    groups: tuple[Group, ...], types: dict[str, UnitType], cells: Array, others: list[Placed], facing: int
) -> list[Placed]:
    """Put each unit on the free spot nearest to its group's point. `facing=-1` turns the formation half round."""
    placed = list(others)
    for group in groups:
        x, y = _spots(cells, group.at, facing)
        room = np.full(len(x), np.inf)
        measured = 0
        for name in (name for name, count in group.units.items() for _ in range(count)):
            for unit in placed[measured:]:
                np.minimum(room, np.hypot(x - unit.x, y - unit.y) - types[unit.name].radius, out=room)
            measured = len(placed)
            free = room >= types[name].radius + _GAP
            if not free.any():
                raise InputError(f"The map has no room left for a {name}. Use fewer units or more walkable cells.")
            placed.append(Placed(name, float(x[free.argmax()]), float(y[free.argmax()])))
    return placed[len(others) :]


def _spots(cells: Array, centre: tuple[float, ...], facing: int) -> tuple[Array, Array]:
    """Return the walkable points of a fine grid through `centre`, nearest first."""
    reach = max(cells.shape) * _SPOTS_PER_CELL
    dx, dy = facing * (np.indices((2 * reach, 2 * reach)).reshape(2, -1) - reach) / _SPOTS_PER_CELL
    x, y = centre[0] + dx, centre[1] + dy
    valid = np.flatnonzero((x >= 0) & (x < cells.shape[0]) & (y >= 0) & (y < cells.shape[1]))
    valid = valid[cells[x[valid].astype(int), y[valid].astype(int)]]
    nearest = valid[np.argsort(dx[valid] ** 2 + dy[valid] ** 2, kind="stable")]
    return x[nearest], y[nearest]


def _kind(unit: Placed, kind: UnitType, type_order: list[str]) -> tuple[Any, ...]:
    rates = ("speed", "regeneration", *(("damage",) if kind.weapon == "heal" else ()))
    values = {
        **attrs.asdict(kind),
        **unit._asdict(),
        **{name: getattr(kind, name) / LOOPS_PER_SECOND for name in rates},
        **{name: getattr(kind, name) * LOOPS_PER_SECOND for name in ("cooldown", "wind_up", "hit_gap")},
        "tags": sum(TAGS[tag] for tag in set(kind.tags)),
        "bonus_against": TAGS[kind.bonus_against],
        "layer": LAYERS.index(kind.layer),
        "weapon": WEAPONS.index(kind.weapon),
        "type_bit": type_order.index(unit.name),
    }
    return tuple(values[name] for name in KIND.names or ())
