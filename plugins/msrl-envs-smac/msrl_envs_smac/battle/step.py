"""One step of many battles: orders, eight loops of fighting, the reward, and a new battle where one has ended."""

from msrl_core.arrays import Array
from msrl_core.kernels import below, helper, kernel, uniform
from msrl_envs_smac.battle.combat import burst, deliver, engage, in_reach, recover, side
from msrl_envs_smac.battle.data import BURST, HEAL, LOOPS_PER_STEP, NOBODY, Batch, Field, Scoring, Scratch, Views
from msrl_envs_smac.battle.movement import SURVEY_LOOPS, shift, survey, walk
from msrl_envs_smac.battle.orders import choose_patient, choose_target, obey, retarget
from msrl_envs_smac.battle.views import show

FIRST_ENERGY = 50.0
SCATTER = 0.1
"""How far from its place in the formation a unit may start, along each axis."""
ARRIVAL = 0.5
"""A march ends this close to its goal."""


@kernel
def first_illegal(action: Array, mask: Array) -> int:
    """Return the flat index of the first action that its mask forbids or has no flag for, or -1."""
    copies, agents, actions = mask.shape
    for copy in range(copies):
        for agent in range(agents):
            if not (0 <= action[copy, agent] < actions and mask[copy, agent, action[copy, agent]]):
                return copy * agents + agent
    return -1


@kernel
def draw_legal(mask: Array, random: Array, action: Array) -> None:
    """Give each agent one of its legal actions, all equally likely."""
    copies, agents, actions = mask.shape
    for copy in range(copies):
        for agent in range(agents):
            legal, count = mask[copy, agent], 0
            for choice in range(actions):
                count += legal[choice]
            skip, chosen = below(random, copy, count), 0
            for choice in range(actions):
                skip -= legal[choice]
                chosen += skip >= 0
            action[copy, agent] = chosen


@kernel(nogil=True)
def play(
    field: Field,
    scoring: Scoring,
    batch: Batch,
    views: tuple[Views, Views],
    scratch: Scratch,
    copies: tuple[int, int],
    restart: bool,
) -> int:
    """Step a range of copies, or with `restart` reset them. `views` are the current and the final. Count the ends."""
    ended = 0
    for copy in range(copies[0], copies[1]):
        units = batch.units[copy]
        batch.terminated[copy] = batch.truncated[copy] = batch.done[copy] = False
        if not restart:
            _step(field, scoring, batch, scratch, copy)
        final = int(batch.done[copy])
        ended += final
        if final and copy == 0:
            for i in range(len(units)):
                batch.aftermath[i] = units[i]
        for view in range(final, -1, -1):  # One call of `show` for both, as each call is compiled in.
            if view == 0 and (final or restart):
                _deploy(field, units, batch.random, copy)
                batch.elapsed[copy] = 0
            show(field, units, views[view], copy)
    return ended


@helper
def _deploy(field: Field, units: Array, random: Array, copy: int) -> None:
    goal_x = field.goal_x + field.spread_x * _either_way(random, copy)
    goal_y = field.goal_y + field.spread_y * _either_way(random, copy)
    for i in range(len(units)):
        unit, kind = units[i], field.kinds[i]
        unit.x, unit.y, unit.health, unit.shield, unit.energy = kind.x, kind.y, kind.health, kind.shield, FIRST_ENERGY
        unit.goal_x, unit.goal_y, unit.marching = goal_x, goal_y, i >= field.allies and not field.hunt
        unit.cooldown = unit.aim = unit.unhit = unit.away_x = unit.away_y = unit.hit_in = 0
        unit.turn = unit.hits_left = unit.spent = unit.victim = 0
        unit.target = unit.attacker = unit.last_action = NOBODY
        shift(
            field.walkable, unit, kind.layer, SCATTER * _either_way(random, copy), SCATTER * _either_way(random, copy)
        )


@helper
def _either_way(random: Array, copy: int) -> float:
    return 2 * uniform(random, copy) - 1


@helper
def _step(field: Field, scoring: Scoring, batch: Batch, scratch: Scratch, copy: int) -> None:
    units = batch.units[copy]
    ally_points, allies, _ = _strength(field, units, True)
    enemy_points, enemies, _ = _strength(field, units, False)
    for i in range(field.allies):
        obey(field, units, i, batch.action[copy, i])
    _fight(field, units, scratch, batch.random, copy)
    ally_points_left, allies_left, allied_fighters = _strength(field, units, True)
    enemy_points_left, enemies_left, enemy_fighters = _strength(field, units, False)

    reward = scoring.damage * (enemy_points - enemy_points_left) + scoring.kill * (enemies - enemies_left)
    losses = scoring.damage * (ally_points - ally_points_left) + scoring.kill * (allies - allies_left)
    reward = abs(reward) if scoring.only_positive else reward - scoring.losses * losses
    won = allied_fighters > 0 and enemy_fighters == 0
    lost = allied_fighters == 0 and (allies_left + enemies_left > 0 or _has_healer(field))
    batch.reward[copy] = reward + won * scoring.win + lost * scoring.defeat

    batch.elapsed[copy] += 1
    decided = allied_fighters == 0 or enemy_fighters == 0
    batch.terminated[copy] = decided
    batch.truncated[copy] = not decided and batch.elapsed[copy] >= scoring.limit
    batch.done[copy] = decided or batch.truncated[copy]
    batch.outcome[copy, 0] = won
    batch.outcome[copy, 1] = field.allies - allies_left
    batch.outcome[copy, 2] = len(units) - field.allies - enemies_left
    batch.outcome[copy, 3] = batch.elapsed[copy]


@helper
def _has_healer(field: Field) -> bool:
    """Where the allies have a healer, SMAC counts the end of both armies as a defeat and not as a draw."""
    healers = 0
    for i in range(field.allies):
        healers += field.kinds[i].weapon == HEAL
    return healers > 0


@helper
def _strength(field: Field, units: Array, allied: bool) -> tuple[float, int, int]:
    """Return a side's hit points, its living units, and those of them that are not healers."""
    points, living, fighters = 0.0, 0, 0
    first, stop = side(field, allied)
    for i in range(first, stop):
        if units[i].health > 0:
            points += units[i].health + units[i].shield
            living += 1
            fighters += field.kinds[i].weapon != HEAL
    return points, living, fighters


@helper
def _fight(field: Field, units: Array, scratch: Scratch, random: Array, copy: int) -> None:
    """Units act one after another, in an order that is drawn for each step and reversed from loop to loop."""
    order, count = scratch.order, len(units)
    for i in range(count):
        other = below(random, copy, i + 1)
        order[i] = order[other]
        order[other] = i
    for loop in range(LOOPS_PER_STEP):
        if loop % SURVEY_LOOPS == 0:
            survey(field.kinds, units, scratch)
        for place in range(count):
            i = order[count - 1 - place if loop % 2 else place]
            if units[i].health > 0:
                _act(field, units, scratch, i, loop % 2 == 0, random, copy)
            if units[i].hits_left:
                deliver(field, units, i)
            if field.kinds[i].weapon == BURST and units[i].health <= 0 and not units[i].spent:
                burst(field, units, i)


@helper
def _act(field: Field, units: Array, scratch: Scratch, i: int, alert: bool, random: Array, copy: int) -> None:
    """Play one loop of a living unit. An enemy reconsiders its target when `alert`, and when that has died."""
    unit, kind = units[i], field.kinds[i]
    recover(unit, kind)
    if unit.target != NOBODY and units[unit.target].health <= 0:
        retarget(unit, NOBODY)
        alert = True
    if alert and i >= field.allies:
        retarget(unit, choose_patient(field, units, i) if kind.weapon == HEAL else choose_target(field, units, i))
    if unit.target == NOBODY:
        unit.marching &= max(abs(unit.goal_x - unit.x), abs(unit.goal_y - unit.y)) > ARRIVAL
        moving, x, y = unit.marching != 0, unit.goal_x, unit.goal_y
    else:
        moving, x, y = not in_reach(field.kinds, units, i), units[unit.target].x, units[unit.target].y
    if moving:
        unit.aim = 0
        walk(field, units, scratch, i, x, y)
    # A unit attacks in the loop in which it arrives, or a fleeing target would always be gone again.
    if unit.target != NOBODY and (not moving or in_reach(field.kinds, units, i)):
        engage(field.kinds, units, i, random, copy)
