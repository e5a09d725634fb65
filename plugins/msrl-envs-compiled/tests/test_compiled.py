import math
import random

import attrs
import numpy as np
import pytest

import msrl_core
from examples.inventory import compiled_inventory, inventory
from msrl_core import InputError, setting
from msrl_core.environment import DictSpace, Space, TupleSpace
from msrl_core.kernels import streams
from msrl_core.testing import EnvironmentSuite
from msrl_envs_compiled import CompiledConfig, CompiledEnvironment, Dynamics
from msrl_envs_compiled.generators import generator


class TestInventory(EnvironmentSuite):
    @pytest.fixture
    def environment(self):
        return compiled_inventory.Inventory, {}


def test_the_compiled_inventory_is_the_gymnasium_one_step_for_step():
    ours = compiled_inventory.Inventory({"seed": 3}, 2)
    theirs = inventory.FillRate(inventory.Inventory(), warm_up=7)
    theirs.unwrapped.np_random = generator(streams(3, 2), 1)
    ours.reset()
    theirs.reset()
    rng = np.random.default_rng(0)
    for day in range(1, 183):
        np.testing.assert_equal(ours.result.mask[1], theirs.unwrapped.action_masks())
        step = ours.step([0, action := rng.choice(np.flatnonzero(ours.result.mask[1]))])
        seen, reward, _, _, info = theirs.step(action)
        assert step.reward[1] == pytest.approx(reward) and step.truncated[1] == (day % 91 == 0)
        np.testing.assert_equal({key: (step.final_state if step.done[1] else step.state)[key][1] for key in seen}, seen)
        assert step.info[1] == ({"fill_rate": info["fill_rate"]} if step.done[1] else {})
        if step.done[1]:
            theirs.reset()


def start(state, settings, rng):
    state.count, state.place[:] = 0, 0
    return state.place


def stay(state, action, settings, rng):
    return state.place, 0.0, False


def task(step=stay, reset=start, action_mask=None, **members):
    own = {"observation_space": Space(2, np.float32), "action_space": Space((), np.int32, 0, 2)}
    own |= {"variables": {"count": int, "place": (float, 2)}, "dynamics": Dynamics(reset, step, action_mask)}
    return type("Task", (CompiledEnvironment,), own | members)


def distance(place):
    return math.hypot(place[0], place[1])


def test_everyday_numpy_draws_and_computes_as_it_does_in_python():
    def reset(state, settings, rng):
        state.count, state.place[:] = rng.integers(2), rng.normal(size=2)
        return state.place, (state.count, 0.5), [0, 1]

    def step(state, action, settings, rng):
        state.place += np.clip(action, -1, 1) * settings.prices[state.count] * settings.size
        state.count += rng.choice(2, p=np.array([0.25, 0.75]))
        seen = state.place[::-1].copy(), (state.count, rng.random()), [rng.integers(1, 3), rng.choice(np.arange(4))]
        return seen, -np.clip(distance(state.place), 1, 9) * GAINS[state.count % 2], False, state.count >= 5

    @attrs.frozen(kw_only=True)
    class Config(CompiledConfig):
        size: int = setting(3, "")
        label: str = setting("unused", "")

    space = TupleSpace([Space(2, np.float32), Space(2, np.float32), Space(2, np.int32, 0, 4)])
    members = {"observation_space": space, "action_space": Space(2, np.float32, -2, 2), "Config": Config}
    members["prepare"] = lambda self, settings: {"prices": np.arange(6.0)}
    fast, slow = (task(step, reset, compiled=compiled, **members)({"seed": 0}, 3) for compiled in (True, False))
    np.testing.assert_equal(fast.reset(), slow.reset())
    ends = 0
    for action in np.random.default_rng(0).normal(size=(30, 3, 2)):
        ours, expected = fast.step(action), slow.step(action)
        np.testing.assert_allclose(np.hstack(ours.state), np.hstack(expected.state), rtol=1e-6)
        np.testing.assert_allclose(ours.reward, expected.reward, rtol=1e-6)
        assert ours.truncated.tolist() == expected.done.tolist() and not ours.terminated.any()
        ends += ours.done.sum()
    assert ends > 5


def rebinding(state, action, settings, rng):
    if state.count > 1000:
        state.place = state.place + 1
    return state.place, 0.0, False


def rounding(state, action, settings, rng):
    if state.count > 1000:
        state.count += 0.5
    return state.place, 0.0, False


def forgetting_a_return(state, action, settings, rng):  # noqa: RET503
    if state.count < 1000:
        return state.place, 0.0, False


def changing_form(state, action, settings, rng):
    if state.count > 1000:
        return state.place, 0.0, False, True
    return state.place, 0.0, False


OWN_RNG, GAINS = np.random.default_rng(0), [1, 0.5]


def reading_a_module(state, action, settings, rng):
    return state.place, float(len(vars(math))), False


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (rebinding, r"(?s)Write `.place\[:\] = ...`.*test_compiled.py"),
        (forgetting_a_return, "returns nothing on one of its branches"),
        (changing_form, "Every `return` of a function needs the same form"),
        (lambda state, *_: (state.place, OWN_RNG.random(), False), "Draw from the argument `rng`"),
        (lambda state, *_: (state.place, False, -0.5), "each flag is True or False"),
        (rounding, "`count` is given a float"),
        (lambda state, *_: (state.place, np.random.rand(), False), "Draw from the argument `rng`"),  # noqa: NPY002
        (lambda state, *_: (state.place, random.random(), False), "Draw from the argument `rng`"),
        (reading_a_module, "(?s)Numba cannot compile Task.*vars.*compiled = False"),
        (lambda state, *_: ((1.0, 2.0, 3.0), 0.0, False), r"observation has shape \(3,\), but \(2,\)"),
        (lambda state, *_: (state.place, 0.0), r"`step` returned .*Return \(observation, reward, terminated\)"),
        (lambda state, *_: (state.place, 0.0, False, False, {}), "log_info"),
    ],
)
def test_what_would_go_wrong_is_refused_before_training(step, message):
    with pytest.raises(InputError, match=message):
        task(step)({}, 2)


def test_compiled_code_that_differs_from_python_is_refused():
    def step(state, action, settings, rng):
        return state.place, 1.0 + (2 ** (70 + int(action)) > 0), False  # 64 bits overflow

    with pytest.raises(InputError, match=r"gives the reward 1.0 when compiled, but 2.0 in plain Python, at step 1"):
        task(step)()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"variables": {"count": 0}}, "First values belong in `reset`"),
        ({"dynamics": None}, "needs `dynamics"),
        ({"log_info": ["cuont"]}, "log_info names 'cuont'"),
    ],
)
def test_bad_declarations_are_named(members, message):
    with pytest.raises(InputError, match=message):
        task(**members)()


def test_an_index_out_of_range_stops_a_run_which_is_saved_and_counts_its_whole_steps(tmp_path):
    def step(state, action, settings, rng):
        state.count += 1
        return state.place, state.place[state.count // 60], False

    config = {"algorithm": "ppo", "env": {"type": task(step), "number": 4}, "eval": {"every": 0}}
    with pytest.raises(IndexError):
        msrl_core.train(config, out=tmp_path, progress=False)
    assert msrl_core.Run(tmp_path).summary["steps"] == 4 * 119


def test_a_changed_global_is_compiled_again(monkeypatch):
    def step(state, action, settings, rng):
        return state.place, REWARD, False

    for reward in (1.0, 2.0):
        monkeypatch.setitem(globals(), "REWARD", reward)
        env = task(step, trial_steps=0)()
        env.reset()
        assert env.step([0]).reward == reward


REWARD = 0.0


@pytest.mark.slow
def test_returned_dicts_compile_as_they_run_in_python_and_other_dicts_stay_tables():
    def observe(state):
        inner = {"a": state.place * 2, "b": state.place}
        if state.count % 2:
            return {"inner": inner, "count": 0}
        return {"inner": inner, "count": state.count}

    def reset(state, settings, rng):
        state.count, state.place[:] = 0, rng.normal(size=2)
        return observe(state)

    def step(state, action, settings, rng):
        pay = {"left": 1.0, "right": 2.0}
        pay["right"] += state.count
        state.count += 1
        state.place += action
        return observe(state), pay["right" if action else "left"], state.count == 3

    pair = Space(2, np.float32)
    space = DictSpace({"count": Space((), np.int32, 0, 4), "inner": DictSpace({"b": pair, "a": pair})})
    fast, slow = (task(step, reset, compiled=each, observation_space=space)({"seed": 0}, 2) for each in (True, False))
    np.testing.assert_equal(fast.reset(), slow.reset())
    for _ in range(5):
        np.testing.assert_equal(tuple(fast.step([0, 1])), tuple(slow.step([0, 1])))
