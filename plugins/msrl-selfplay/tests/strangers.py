"""Games as a user would write them."""

import random

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv


class Nim:
    def __init__(self, params=None, env_id=0):
        self.reset()

    def reset(self):
        self.load((10, 0))

    def step(self, action):
        mover = self.player
        self.load((self.stones - action.item() - 1, 1 - mover))
        won = int(self.is_terminal())
        return self.save(), [-won, won] if mover else [won, -won], self.is_terminal()

    def save(self):
        return self.stones, self.player

    def load(self, state):
        self.stones, self.player = state

    def legal_action(self):
        return [move if move < self.stones else -1 for move in range(3)]

    def current_player(self):
        return self.player

    def is_terminal(self):
        return self.stones == 0

    def total_num_player(self):
        return 2

    def max_utility(self):
        return 1


class SecretNim(Nim):
    """The heap is drawn from the global generator, and players see only whether it is large."""

    hidden_information = True

    def reset(self):
        self.load((random.randint(1, 12), 0))

    def observe(self):
        return [self.stones > 6, min(self.stones, 3)]


class OneHotNim(Nim):
    """A small network is slow to learn the heap modulo 4 from a single number."""

    def observe(self):
        return np.arange(11) == self.stones


class UnseededNim(Nim):
    def reset(self):
        self.load((np.random.default_rng().integers(5, 1000).item(), 0))


def perfect_nim(observation):
    return max(int(observation[0]) % 4 - 1, 0)


def perfect_one_hot_nim(observation):
    return perfect_nim([observation.argmax()])


def takes_three(observation, mask, generator):
    return np.full(len(mask), 2)


class Toll(AECEnv):
    """Each move pays the mover its number, and the next agent 10. `b` is out after its move, and `a` moves twice more.

    With `cut`, the game is truncated and not terminated.
    """

    metadata = {"name": "toll"}
    possible_agents = ["a", "b", "c"]
    order = "abcaac"

    def __init__(self, cut=False):
        self.cut = cut

    def observation_space(self, agent):
        return spaces.Discrete(30)

    def action_space(self, agent):
        return spaces.Discrete(2, start=1)

    def reset(self, seed=None, options=None):
        self.agents, self.moves, self.agent_selection = self.possible_agents[:], 0, "a"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {"action_mask": np.array([0, 1], np.int8), "tag": ord(agent)} for agent in self.agents}

    def observe(self, agent):
        return 10 * self.possible_agents.index(agent) + self.moves

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            return self._was_dead_step(action)
        self.moves += 1
        self.agent_selection = self.order[self.moves % 6]
        self.rewards = dict.fromkeys(self.agents, 0)
        self.rewards[agent] += action
        self.rewards[self.agent_selection] += 10
        self.terminations[agent] = agent == "b"
        if self.moves == 6:
            (self.truncations if self.cut else self.terminations).update(dict.fromkeys(self.agents, True))
        self._accumulate_rewards()
        self._deads_step_first()
        return None


def toll():
    return Toll()
