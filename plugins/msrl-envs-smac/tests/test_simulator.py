import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msrl_core import InputError
from msrl_core.discovery import installed_registry
from msrl_core.testing import EnvironmentSuite
from msrl_envs_smac import AttackNearest, BattleSimulator, RandomLegal, standard_maps, win_rate
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.environments import open_environment

STOP, NORTH, EAST, WEST, ATTACK = 1, 2, 4, 5, 6
# Agents, step limit, observation, global state and actions, as the real package reports them.
SIZES = {
    "3m": (3, 60, 30, 48, 9),
    "8m": (8, 120, 80, 168, 14),
    "25m": (25, 150, 250, 950, 31),
    "5m_vs_6m": (5, 70, 55, 98, 12),
    "8m_vs_9m": (8, 120, 85, 179, 15),
    "10m_vs_11m": (10, 150, 105, 243, 17),
    "27m_vs_30m": (27, 180, 285, 1170, 36),
    "2s3z": (5, 120, 80, 120, 11),
    "3s5z": (8, 150, 128, 216, 14),
    "3s5z_vs_3s6z": (8, 170, 136, 230, 15),
    "1c3s5z": (9, 180, 162, 270, 15),
    "MMM": (10, 150, 160, 290, 16),
    "MMM2": (10, 180, 176, 322, 18),
    "3s_vs_3z": (3, 150, 36, 54, 9),
    "3s_vs_4z": (3, 200, 42, 61, 10),
    "3s_vs_5z": (3, 250, 48, 68, 11),
    "2m_vs_1z": (2, 150, 16, 26, 7),
    "2s_vs_1sc": (2, 300, 17, 27, 7),
    "2c_vs_64zg": (2, 400, 332, 342, 70),
    "6h_vs_8z": (6, 150, 78, 140, 14),
    "corridor": (6, 400, 156, 282, 30),
    "so_many_baneling": (7, 100, 202, 397, 38),
    "bane_vs_bane": (24, 200, 336, 984, 30),
}
DUMMY = {"base": "marine", "damage": 0, "speed": 0, "range": 0.01}


def battle(name, number=1, seed=0, **settings):
    env = BattleSimulator({"name": name, "seed": seed, **settings}, number)
    env.reset()
    return env


def groups(*units):
    return [{"units": {name: 1}, "at": [x, y]} for name, x, y in units]


@pytest.fixture
def duel(tmp_path):
    """Build a map of single units, each `(type, x, y)`, with unscaled rewards."""

    def build(allies, enemies, settings=None, **table):
        table = {"limit": 200, "allies": groups(*allies), "enemies": groups(*enemies), **table}
        table["units"] = {"dummy": DUMMY, **table.get("units", {})}
        (tmp_path / "map.json").write_text(json.dumps(table))
        return battle(f"smac-sim:{tmp_path / 'map.json'}", **{"reward_scale": False, **(settings or {})})

    return build


class TestContract(EnvironmentSuite):
    steps = 60

    @pytest.fixture(params=["2s3z", "MMM2"])
    def environment(self, request):
        return BattleSimulator, {"name": request.param, "max_episode_steps": 40}


def test_random_play_is_uniform_over_the_legal_actions():
    env = battle("3m", 1000)
    assert np.bincount(RandomLegal(env)().ravel()) / 3000 == pytest.approx([0, 0.2, 0.2, 0.2, 0.2, 0.2], abs=0.03)


def test_every_standard_map_is_here():
    assert sorted(standard_maps()) == sorted(SIZES)


@pytest.mark.parametrize("name", SIZES)
def test_standard_maps_have_smacs_sizes_and_their_calibration(name):
    env = battle(name, 32)
    (agents, features), (state,) = env.observation_space.shape, env.global_state_space.shape
    assert (agents, env.config["episode_limit"], features, state, env.action_space.num_values) == SIZES[name]
    if name not in ("2c_vs_64zg", "so_many_baneling", "bane_vs_bane"):  # With splash damage, scattering can win.
        assert win_rate(env, RandomLegal(env)) == 0
    if name in ("27m_vs_30m", "3s5z_vs_3s6z"):
        assert win_rate(env, AttackNearest(env)) < 0.1
    if name == "2s3z":
        assert win_rate(env, AttackNearest(env)) > 0.7


def slow_views(env, last_actions, ally_types, enemy_types):
    """SMAC's layout for copy 0, a feature at a time."""
    units, kinds, names, allies = env.units[0], env.field.kinds, env.unit_names, env.field.allies
    foes, actions = range(allies, len(names)), env.action_space.num_values

    def body(j):
        shield = [units[j]["shield"] / kinds[j]["shield"]] if kinds[j]["shield"] else []
        return shield + [names[j] == name for name in (ally_types if j < allies else enemy_types)]

    def blank_unless(keep, features):
        return features if keep else [0] * len(features)

    observations, masks, state = [], [], []
    for i, own in enumerate(units[:allies]):
        offsets = [(other["x"] - own["x"], other["y"] - own["y"]) for other in units]
        ahead = [(int(own["x"] + dx), int(own["y"] + dy)) for dx, dy in ((0, 1), (0, -1), (1, 0), (-1, 0))]
        mask = [0, 1] + [0 <= x < 32 and 0 <= y < 32 and env.field.walkable[x, y] for x, y in ahead]
        targets = [j for j in range(allies) if names[j] != "medivac"] if names[i] == "medivac" else foes
        mask += [units[j]["health"] > 0 and math.hypot(*offsets[j]) <= 6 for j in targets]
        mask += [0] * (actions - len(mask))
        seen = mask[2:6]
        for j in [*foes, *(j for j in range(allies) if j != i)]:
            (dx, dy), health = offsets[j], units[j]["health"] / kinds[j]["health"]
            block = [j < allies or mask[6 + j - allies], math.hypot(dx, dy) / 9, dx / 9, dy / 9, health, *body(j)]
            seen += blank_unless(health > 0 and math.hypot(dx, dy) < 9, block)
        observations.append(blank_unless(own["health"] > 0, [*seen, own["health"] / kinds[i]["health"], *body(i)]))
        masks.append(mask if own["health"] > 0 else [1] + [0] * (actions - 1))
    divisors = {"marine": 15, "marauder": 25, "stalker": 35, "zealot": 22}
    for j, unit in enumerate(units):
        ready = unit["energy"] / 200 if names[j] == "medivac" else max(unit["cooldown"], 0) / divisors[names[j]]
        place = [(unit["x"] - 16) / 32, (unit["y"] - 16) / 32]
        block = [unit["health"] / kinds[j]["health"], *[ready] * (j < allies), *place, *body(j)]
        state += blank_unless(unit["health"] > 0, block)
    return observations, masks, state + [taken == action for taken in last_actions for action in range(actions)]


@pytest.mark.parametrize(
    ("name", "ally_types", "enemy_types"),
    [
        ("2s3z", ["stalker", "zealot"], ["zealot", "stalker"]),
        ("MMM2", ["marauder", "marine", "medivac"], ["marauder", "marine", "medivac"]),
        ("3s_vs_5z", [], []),
    ],
)
def test_views_match_a_slow_reading_of_smacs_layout(name, ally_types, enemy_types):
    env = battle(name)
    policy, last_actions = RandomLegal(env), [None] * env.field.allies
    for _ in range(60):
        views = slow_views(env, last_actions, ally_types, enemy_types)
        for ours, expected in zip((env.result.state, env.result.mask, env.result.global_state), views, strict=True):
            np.testing.assert_allclose(ours[0], np.array(expected, float), atol=1e-6)
        actions = policy()
        last_actions = [None] * env.field.allies if env.step(actions).done[0] else actions[0]


def test_a_move_covers_half_a_seconds_walk_and_allies_never_fire_unasked(duel):
    env = duel([("marine", 10, 10)], [("dummy", 14, 10)])
    x, y = env.units[0, 0]["x"], env.units[0, 0]["y"]
    assert [env.step([[action]]).reward[0] for action in (NORTH, WEST, STOP)] == [0, 0, 0]
    assert (env.units[0, 0]["x"] - x, env.units[0, 0]["y"] - y) == pytest.approx((-1.125, 1.125))


@pytest.mark.parametrize(
    ("attacker", "target", "first_blow"),
    [
        ("marine", {}, 6),
        ("marine", {"armour": 2}, 4),
        ("marine", {"armour": 9}, 0.5),
        ("marine", {"armour": 1, "shield": 10}, 6),
        ("marine", {"armour": 1, "shield": 2}, 2 + 3),
        ("marauder", {"tags": ["armoured"], "armour": 1}, 19),
        ("stalker", {}, 10),
        ("zealot", {"armour": 1}, 2 * 7),
        ("colossus", {}, 2 * 20),
    ],
)
def test_damage_follows_armour_shields_bonuses_and_hits(duel, attacker, target, first_blow):
    reach = 1 if attacker == "zealot" else 2
    env = duel([(attacker, 10, 10)], [("dummy", 10 + reach, 10)], units={"dummy": DUMMY | target})
    assert env.step([[ATTACK]]).reward[0] + env.step([[STOP]]).reward[0] == pytest.approx(first_blow)


def test_a_weapon_keeps_its_rate_of_fire(duel):
    env = duel([("marine", 10, 10)], [("dummy", 13, 10)], units={"dummy": DUMMY | {"health": 9999}})
    shots = sum(env.step([[ATTACK]]).reward[0] for _ in range(199)) / 6
    assert shots == pytest.approx(199 * 8 / (0.8608 * 16 + 0.5), abs=3)  # The jitter averages half a loop.


def test_shields_return_after_ten_seconds_and_that_is_rewarded(duel):
    env = duel([("marine", 10, 10)], [("dummy", 13, 10)], units={"dummy": DUMMY | {"shield": 50}})
    rewards = [env.step([[action]]).reward[0] for action in [ATTACK] + [STOP] * 22]
    assert rewards[:20] == [6] + [0] * 19 and rewards[21:] == [1, 1]


def test_a_medivac_heals_for_energy_and_cannot_be_shot_by_a_marauder(duel):
    env = duel([("marauder", 10, 10), ("medivac", 10, 12)], [("dummy", 20, 20), ("medivac", 12, 10)], goal=[12, 10])
    env.units[0, 0]["health"] = 50
    assert env.step([[ATTACK + 1, ATTACK]]).reward[0] == 0
    assert env.units[0, 0]["health"] == pytest.approx(54.5)
    assert env.units[0, 1]["energy"] == pytest.approx(50 + 0.5625 / 2 - 4.5 * 0.33)


def test_a_side_with_only_its_healer_has_lost(duel):
    env = duel([("marine", 10, 10)], [("dummy", 13, 10), ("medivac", 25, 25)], units={"dummy": DUMMY | {"health": 6}})
    step = env.step([[ATTACK]])
    assert (step.terminated[0], step.reward[0]) == (True, 6 + 10 + 200)
    assert step.info[0] == {"win_rate": 1.0, "battle_won": True, "dead_allies": 0, "dead_enemies": 1}
    assert step.final_global_state[0, -8:].argmax() == ATTACK and not step.global_state[0, -8:].any()
    assert env.step([[STOP]]).info[0] == {}


def test_a_killed_baneling_bursts_on_foes_within_its_radius(duel):
    frail = {"health": 1, "speed": 0}
    env = duel(
        [("marine", 10, 10), ("marine", 10, 15)], [("baneling", 12, 10), ("dummy", 13, 10)], units={"baneling": frail}
    )
    env.step([[ATTACK, STOP]])
    assert env.units[0]["health"].tolist() == [45 - 35, 45, 0, 45]


def test_a_beam_sweeps_across_the_line_of_fire(duel):
    env = duel([("colossus", 10, 10)], [("dummy", 15, 10), ("dummy", 15, 11.2), ("dummy", 16.5, 10), ("dummy", 15, 7)])
    env.step([[ATTACK]])
    assert env.units[0, 1:]["health"].tolist() == [5, 5, 45, 45]


def test_the_enemy_finds_its_way_round_a_wall(duel):
    rows = ["." * 12] * 2 + [".....#......"] * 10
    env = duel([("dummy", 2, 2)], [("zergling", 9, 2)], terrain=rows)
    while not env.step([[STOP]]).done[0]:
        assert env.field.walkable[int(env.units[0, 1]["x"]), int(env.units[0, 1]["y"])]
    assert env.result.terminated[0] and env.result.info[0]["dead_allies"] == 1


def test_a_faster_enemy_lands_blows_on_a_fleeing_unit(duel):
    env = duel([("marine", 6, 10)], [("zergling", 5, 10)])
    for _ in range(10):
        env.step([[EAST]])
    assert env.units[0, 0]["health"] <= 45 - 3 * 5


@pytest.mark.parametrize(
    ("options", "total"),
    [
        ({}, 0),
        ({"reward_only_positive": False, "reward_defeat": -7}, -0.5 * (45 + 10) - 7),
        ({"reward_sparse": True}, -1),
        ({"reward_sparse": True, "reward_scale": True}, -20 / (200 + 10 + 45)),
    ],
)
def test_the_return_of_a_defeat(duel, options, total):
    env = duel([("marine", 10, 10)], [("marine", 13, 10)], options)
    rewards = []
    while not env.result.done[0]:
        rewards.append(env.step([[STOP]]).reward[0])
    assert sum(rewards) == pytest.approx(total)


def test_a_win_without_regeneration_returns_twenty():
    env = battle("8m", 16)
    policy, returns, wins = AttackNearest(env), np.zeros(16), []
    for _ in range(60):
        returns += env.step(policy()).reward
        wins += [returns[copy] for copy in range(16) if env.result.info[copy].get("battle_won")]
        returns[env.result.done] = 0
    assert wins and wins == pytest.approx([20] * len(wins), abs=1e-4)


def test_the_time_limit_truncates():
    step = battle("3m", max_episode_steps=1).step([[STOP] * 3])
    assert step.truncated[0] and not step.terminated[0] and step.info[0]["win_rate"] == 0


def test_a_copy_depends_on_neither_the_threads_nor_the_other_copies():
    envs = [battle("MMM", 5), battle("MMM", 7, threads=3)]
    policies = [AttackNearest(env) for env in envs]
    for _ in range(60):
        one, other = (env.step(policy()) for env, policy in zip(envs, policies, strict=True))
        assert np.array_equal(one.global_state, other.global_state[:5]) and one.info == other.info[:5]


@pytest.mark.parametrize("action", [0, ATTACK, 9, -1, 2**31 - 1])
def test_a_bad_action_changes_nothing(action):
    env = battle("3m", 2)
    before = env.units.copy()
    env.action[...] = [[EAST] * 3, [EAST, EAST, action]]
    with pytest.raises(InputError, match=rf"Agent 2 of copy 1 .* action {action} .* \[1, 2, 3, 4, 5\]"):
        env.advance()
    assert np.array_equal(env.units, before) and not env.elapsed.any()


def test_stepping_needs_a_reset():
    with pytest.raises(InputError, match="reset"):
        BattleSimulator({"name": "3m"}).step([[STOP] * 3])


@pytest.mark.parametrize(("field", "value"), [("target", 6), ("victim", -1), ("x", np.nan), ("last_action", 9)])
def test_a_damaged_save_is_refused(field, value):
    damaged = battle("3m")
    damaged.units[field] = value
    with pytest.raises(InputError, match=field):
        battle("3m").restore_state(damaged.save_state())


def test_a_config_names_a_map_in_any_case():
    choice = EnvironmentChoice.resolve({"type": "SMAC-sim:mmm", "threads": 2}, installed_registry())
    assert open_environment(choice, 0, 2).reset().shape == (2, 10, 160)
    with pytest.raises(InputError, match="Did you mean '2s3z'"):
        battle("smac-sim:2s3zz")
    with pytest.raises(InputError, match="Cannot read"):
        battle("smac-sim:absent.toml")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"allies": groups(("marin", 9, 9))}, "Did you mean 'marine'"),
        ({"allies": groups(("marine", 32, 9))}, r"allies\[0\].at"),
        ({"allies": groups(("medivac", 9, 9))}, "cannot fight"),
        ({"enemies": []}, "cannot fight"),
        ({"allies": [{"units": {"marine": 0}, "at": [1, 1]}]}, "count above 0"),
        ({"allies": [{"units": {"marine": 10**9}, "at": [1, 1]}]}, "too many"),
        ({"allies": [{"units": {"marine": 1}}]}, "at is missing"),
        ({"goal": [1]}, "goal"),
        ({"terrain": "moon"}, "Choose from"),
        ({"terrain": ["..", "."]}, "equal length"),
        ({"terrain": ["." * 65]}, "too large"),
        ({"terrain": ["."], "units": {"marine": {"radius": 3}}}, "no room"),
        ({"units": {"marine": {"helth": 1}}}, "Did you mean 'health'"),
        ({"units": {"marine": {"health": 0}}}, "above 0"),
        ({"units": {"tank": {"base": "tank"}}}, "base"),
        ({"units": {"tank": 3}}, "must be a table"),
        ({"enemy_types": ["zealot"]}, "enemy_types"),
    ],
)
def test_a_bad_map_file_names_the_cause(tmp_path, table, message):
    side = groups(("marine", 0.5, 0.5))
    (tmp_path / "map.json").write_text(json.dumps({"limit": 9, "allies": side, "enemies": side, **table}))
    with pytest.raises(InputError, match=message):
        battle(str(tmp_path / "map.json"))


TYPES = st.sampled_from(["baneling", "colossus", "marauder", "marine", "medivac", "spine_crawler", "zealot"])
SIDES = st.lists(st.tuples(TYPES, st.floats(0, 11.99), st.floats(0, 9.99)), max_size=4)


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(SIDES, SIDES, st.lists(st.text("...#", min_size=12, max_size=12), min_size=7, max_size=7))
def test_units_keep_to_their_bounds_on_any_map(tmp_path_factory, allies, enemies, rows):
    path = tmp_path_factory.mktemp("map") / "map.json"
    sides = {"allies": groups(("stalker", 0, 0), *allies), "enemies": groups(("zergling", 11, 9), *enemies)}
    path.write_text(json.dumps({"limit": 30, "terrain": ["." * 12] * 3 + rows, **sides}))
    env = battle(str(path), 2)
    units, kinds = env.units, env.field.kinds
    for policy in [AttackNearest(env)] * 20 + [RandomLegal(env)] * 20:
        step = env.step(policy())
        assert np.all(np.abs(step.state) <= 1) and np.isfinite(step.global_state).all()
        assert np.all((units["health"] >= 0) & (units["health"] <= kinds["health"]) & (units["shield"] >= 0))
        assert np.all((units["x"] >= 0) & (units["y"] >= 0))
        assert np.all(env.field.walkable[units["x"].astype(int), units["y"].astype(int)] | (kinds["layer"] > 0))


def test_pictures_show_each_side_and_the_end_of_a_battle():
    def columns(picture, colour):
        return np.nonzero((picture[40:] == colour).all(-1))[1]

    env, blue, red = battle("3m"), (74, 158, 255), (255, 101, 92)
    picture = env.render()
    assert picture.dtype == np.uint8 and columns(picture, blue).max() < columns(picture, red).min()
    while not env.step(env.result.mask.argmax(-1)).done[0]:
        pass
    final = env.render_final()
    assert final.shape == picture.shape and len(columns(final, red)) and not len(columns(final, blue))
