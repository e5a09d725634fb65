import importlib
import sys

import pytest

MODULE = '''
import os
import subprocess
import sys
import time

import gymnasium
import numpy as np

from msrl_core.environment import DictSpace, Environment, Space, Step


class Cues(Environment):
    """Answer cue `c` with action `c + 5`, for 4 steps. The next answer in order is illegal."""

    observation_space, action_space = Space((), np.int32, 0, 3), Space((), np.int32, 5, 8)
    mask_space, restorable, length = Space(3, np.bool_), True, 4
    cue = property(lambda self: self.counts.item(0))
    time = property(lambda self: self.counts.item(1))

    def __init__(self, params, env_id):
        self._env_id, self.counts = env_id, np.zeros(2, np.int64)
        self.seed(params.get("seed", 0))

    def seed(self, seed):
        self._generator = np.random.default_rng([seed, self._env_id])

    def show(self, cue):
        return cue

    def reset(self):
        self.counts[:] = self._generator.integers(3), 0
        return self.show(self.cue)

    def step(self, action):
        reward = float(action == self.cue + 5)
        self.counts[:] = self._generator.integers(3), self.time + 1
        return self.show(self.cue), reward, self.time == self.length

    def action_mask(self):
        return np.arange(3) != (self.cue + 1) % 3

    def state_parts(self):
        return {"counts": self.counts, "generator": self._generator}


class Rich(Cues):
    """Has all that a step can carry. Each copy's episodes have their own length, and odd copies' are truncated."""

    observation_space = DictSpace({"cue": Space((), np.int32, 0, 3), "noise": Space(2, np.float32)})
    global_state_space = Space(2, np.float32)

    @property
    def length(self):
        return 2 + self._env_id

    def show(self, cue):
        return {"cue": cue, "noise": self._generator.random(2)}

    def global_state(self):
        return [self._env_id, self.time]

    def step(self, action):
        state, reward, done = super().step(action)
        info = {"time": np.array([self.time]), "heavy": {"mindspore", "numba"} & set(sys.modules)}
        return Step(state, reward, done, done and self._env_id % 2 == 1, info)

    def render(self):
        return np.full((2, 2, 3), self.time, np.uint8)


class Fragile(Cues):
    """Observes its copy and its time. Copy 1 does what MSRL_TEST_FAULT says, at its 103rd step."""

    observation_space = Space(2, np.float32)
    steps = 0

    def show(self, cue):
        return [self._env_id, self.time]

    def step(self, action):
        self.steps += 1
        if (self._env_id, self.steps) == (1, 103):
            if os.environ.get("MSRL_TEST_FAULT") == "raise":
                raise ZeroDivisionError("the simulator broke")
            if os.environ.get("MSRL_TEST_FAULT") == "die":
                os._exit(7)
        return super().step(action)


class Stuck(Cues):
    """Copy 0 starts a program and then never finishes its step. Copy 1 raises if it is told to."""

    def step(self, action):
        if self._env_id == 0:
            subprocess.Popen(["sleep", "100"])
            print("stuck", flush=True)
            time.sleep(100)
        assert action, "told to"
        return self.cue, 0.0, False


class Shop(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(10)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = int(self.np_random.integers(10))
        return self.stock, {}

    def step(self, action):
        sold = min(self.stock, int(self.np_random.integers(3)))
        self.stock = min(self.stock - sold + action, 9)
        return self.stock, sold - 0.1 * self.stock, False, False, {}

    def save_state(self):
        return {"stock": self.stock}

    def restore_state(self, state):
        self.stock = state["stock"]
'''


@pytest.fixture
def frail(tmp_path, monkeypatch):
    """A module of environments in the working directory, which other processes can import too."""
    (tmp_path / "frail.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("frail")
    del sys.modules["frail"]
