import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import msrl_core


class Shop(gymnasium.Env):
    def __init__(self, faults=()):
        self.faults, self.day = faults, 0
        self.observation_space = spaces.Dict(stock=spaces.Box(0, 1, (2,)), shelf=spaces.Discrete(3))
        self.action_space = spaces.Box(-np.inf, 1, (1,)) if "unbounded" in faults else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None if "deaf" in self.faults else seed)
        self.day *= "remembers" in self.faults
        return self.observe() if "old reset" in self.faults else (self.observe(), {})

    def step(self, action):
        self.day += 1
        assert "crash" not in self.faults or self.day < 4, "the shop is shut"
        reward = np.nan if "nan" in self.faults else self.day
        done = self.day % (700 if "late" in self.faults else 7) == 0 and "endless" not in self.faults
        if "old step" in self.faults:
            return self.observe(), reward, done, {}
        return self.observe(), reward, done, None if "flag" in self.faults else False, {}

    def observe(self):
        stock = self.np_random.random(3 if "shape" in self.faults else 2)
        stock += "outside" in self.faults or self.day == 700 * ("late" in self.faults) > 0
        extra = {"price": 1} if "extra" in self.faults else {}
        return {"stock": stock, "shelf": 1.5 if "fraction" in self.faults else 1, **extra}

    def action_masks(self):
        return [not ("no choice" in self.faults and self.day == 3)] * (3 if "long mask" in self.faults else 2)


def check(*faults):
    return msrl_core.check(Shop, {"env.kwargs.faults": faults})


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("outside", "`observation['stock']` is [1."),
        ("late", "Clip the value"),
        ("shape", "has shape (3,)"),
        ("fraction", "['shelf'] holds 1.5, which changes"),
        ("extra", "the key 'price'"),
        ("nan", "`reward` is nan"),
        ("flag", "NoneType as `truncated`"),
        ("old reset", "old Gym"),
        ("old step", "old Gym"),
        ("deaf", "super().reset(seed=seed)"),
        ("remembers", "all state from earlier episodes"),
        ("no choice", "no legal action"),
        ("long mask", "has 3 flags"),
        ("unbounded", "infinite bound"),
        ("endless", "No episode ended"),
        ("crash", "`step` raised AssertionError"),
    ],
)
def test_a_fault_is_found_once(fault, message):
    (found,) = check(fault).faults
    assert message in found


def test_all_faults_are_listed_together():
    assert len(check("outside", "nan", "extra", "deaf", "unbounded").faults) == 5


def test_a_sound_environment_gets_the_algorithms_that_fit():
    findings = check()
    assert findings.faults == [] and "action_masks()" in findings.notes[0]
    assert findings.algorithms["ppo"] is None and "continuous" in findings.algorithms["td3"]


@pytest.mark.parametrize("name", ["CartPole-v1", "CliffWalking-v1", "Pendulum-v1", "gym:FrozenLake-v1"])
def test_standard_tasks_are_sound(msrl, name):
    assert "No fault found" in msrl(f"check {name}").out


def test_the_command_exits_with_2_for_a_fault_or_bad_input(msrl, tasks):
    assert "fault: " in msrl("check walks:Walk env.kwargs.sise=3", 2).out
    assert "Did you mean 'Walk'" in msrl("check gym:walks:Wolk", 2).out
    assert "no effect" in msrl("check walks:Walk steps=3", 2).err


def test_checking_needs_neither_pytest_nor_mindspore():
    script = "import sys, msrl_core; msrl_core.check('CartPole-v1'); print({'pytest', 'mindspore'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
