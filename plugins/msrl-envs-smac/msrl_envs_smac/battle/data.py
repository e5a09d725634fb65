"""What the kernels read and write. Time is in game loops; the allies come first among a battle's units."""

from typing import Any, NamedTuple

import numpy as np

from msrl_core.arrays import Array

LOOPS_PER_SECOND = 16
LOOPS_PER_STEP = 8
SIGHT = 9.0
ORDER_RANGE = 6.0
MOVE_AMOUNT = 2.0
NOBODY = -1

NO_OP, STOP, NORTH, SOUTH, EAST, WEST, FIRST_TARGET = range(7)
HEADINGS = np.array([(0.0, 1.0), (0.0, -1.0), (1.0, 0.0), (-1.0, 0.0)])
LAYERS = ("ground", "tall", "air")
GROUND, TALL, AIR = range(len(LAYERS))
WEAPONS = ("instant", "missile", "beam", "burst", "heal")
INSTANT, MISSILE, BEAM, BURST, HEAL = range(len(WEAPONS))
TAGS = {"light": 1, "armoured": 2, "biological": 4}
BIOLOGICAL = TAGS["biological"]
MOST_ENERGY = 200.0


def _record(floats: str, integers: str) -> np.dtype[Any]:
    fields = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()]
    return np.dtype(fields, align=True)


KIND = _record(
    "x y health shield armour regeneration radius speed damage bonus hit_gap cooldown wind_up range splash "
    "cooldown_scale",
    "tags layer weapon bonus_against hits hits_air type_bit",
)
"""What never changes about a unit: its `UnitType`, where it starts, and its place in the one-hot of types."""

UNIT = _record(
    "x y health shield energy cooldown aim unhit goal_x goal_y away_x away_y hit_in",
    "marching target attacker turn victim hits_left spent last_action",
)
"""A unit in battle.

It attacks or heals `target` if it has one, and otherwise walks to its goal while `marching`. `aim` counts the loops it
has stood in range, and `unhit` those since `attacker` last hit it. `away` points away from the body that blocks it,
which it passes on the side `turn`. An attack under way has `hits_left` for `victim`, the next in `hit_in` loops.
`spent` marks a burst that has gone off.
"""


class Field(NamedTuple):
    """A map, as the kernels see it. With `hunt`, the enemy has no goal and seeks out the allies wherever they are."""

    kinds: Array
    allies: int
    walkable: Array
    routes: Array
    hunt: bool
    goal_x: float
    goal_y: float
    spread_x: float
    spread_y: float
    ally_shields: int
    enemy_shields: int
    type_bits: int


class Scoring(NamedTuple):
    """The reward: each term's weight, and the step limit."""

    damage: float
    kill: float
    losses: float
    only_positive: bool
    win: float
    defeat: float
    limit: int


class Views(NamedTuple):
    """What the agents are shown, with a row for each copy."""

    state: Array
    mask: Array
    global_state: Array


class Batch(NamedTuple):
    """A row for each copy.

    `outcome` holds a finished battle's win flag, dead allies, dead enemies and length. `aftermath` alone has no rows:
    it is the units as copy 0's last battle left them.
    """

    units: Array
    random: Array
    elapsed: Array
    action: Array
    reward: Array
    terminated: Array
    truncated: Array
    done: Array
    outcome: Array
    aftermath: Array


class Scratch(NamedTuple):
    """One thread's working memory: the order in which units act, and the bodies near each."""

    order: Array
    near: Array
    near_count: Array
    close: Array
    bodies: Array

    @classmethod
    def allocate(cls, units: int) -> "Scratch":
        order, near_count, close = np.zeros((3, units), np.uint32)
        return cls(order, np.zeros((units, units), np.uint32), near_count, close, np.zeros((4, units), np.float32))
