"""A task whose returns are known, and policies for it."""

import gymnasium
import numpy as np
from gymnasium import spaces

from msrl_core.discovery import installed_registry
from msrl_core.utils.callback import Callback


class Market(gymnasium.Env):
    """Two steps. Each pays the episode's luck, and the action times the price. `bill` is the sum of the actions."""

    action_space = spaces.Discrete(4)

    def __init__(self, price=1.0, sights=9, unseeded=False, note="", api_key=""):
        self.price, self.unseeded, self.observation_space = price, unseeded, spaces.Discrete(sights)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.luck = int((np.random.default_rng() if self.unseeded else self.np_random).integers(9))
        self.time = self.bill = 0
        return self.luck, {}

    def step(self, action):
        self.np_random.random(action)  # so that the next episode would depend on the policy
        self.time, self.bill = self.time + 1, self.bill + action
        return self.luck, self.luck + action * self.price, self.time == 2, False, {"bill": self.bill}


class Doubled(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Discrete(18)

    def observation(self, observation):
        return 2 * observation


class Script(Callback):
    """Takes `action` up to the first evaluation, and 0 from then on."""

    def __init__(self, action):
        self.action = action

    def iteration_begin(self, params):
        (table,) = [array for array in params.vars.values() if np.shape(array)[1:] == (4,)]
        table[...] = 1e6 * (np.arange(4) == self.action * (params.total_steps < 10))


class Limited(installed_registry().find("algorithm", "q-learning").load()):
    def limits(self):
        return {"bill": 5}


def idle(observation):
    print("noise")
    return 0
