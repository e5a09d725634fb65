"""A team's shared recurrent Q-network, its mixer, and their targets."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from mindspore import Tensor, nn

from msrl_algos_common.distributions import Categorical, best, epsilon_greedy, masked
from msrl_algos_common.model import Model
from msrl_algos_common.observations import Preprocess
from msrl_algos_common.updates import frozen_copy
from msrl_core import InputError
from msrl_core.config.component import build_component
from msrl_core.environment import Space
from msrl_core.kernels import Call
from msrl_evaluation.agents import View

STATE_DEVIATION = 0.25
"""The spread of the standardised state. At 1, the mixer often learns to ignore an agent in some states, for good."""


class TeamQModel(Model):
    """`head` reads an agent's Q-values from what `recall` takes of its memory, and `prepare_state` is for the mixer."""

    noise = "uniform"

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        config, spaces = params["config"], params["spaces"]
        self.actions = Categorical(spaces.action)
        self.noise_size, self.exploration = 1 + self.actions.size, config.epsilon
        self.agents, state_size = spaces.observation["agent"].num_values, math.prod(spaces.global_state.shape)
        self.recall = self.encoder()
        self.head = self.layers.mlp(self.recall.size, config.hidden, self.actions.size)
        self.mixer = build_component("network", config.mixer, nn.Cell, self.agents, state_size)
        shape = self.mixer(*(Tensor(np.zeros((2, size), np.float32)) for size in (self.agents, state_size))).shape
        if shape not in ((2, 1), (2, self.agents)):
            raise InputError(f"For a batch of 2, the mixer returned shape {shape}. Return (batch, 1).")
        self.target_remember, self.target_head, self.target_mixer = map(frozen_copy, self.trained())
        if not self.first_version:
            self.target_remember.prepare = self.prepare  # statistics are not weights, to be followed slowly
        flat = attrs.evolve(config, normalize_observations=config.normalize_observations and not self.first_version)
        self.prepare_state = Preprocess(Space(state_size, np.float32), flat)
        self.state_deviation = STATE_DEVIATION if flat.normalize_observations else 1.0

    def mixer_input(self, state: Tensor) -> Tensor:
        """Return the global state as the mixer takes it."""
        return self.prepare_state((state,))[0] * self.state_deviation

    def observers(self, view: View, env: Any) -> list[Call]:
        return super().observers(view, env) + self.prepare_state.observers([env.state])

    def publish(self) -> None:
        super().publish()
        self.prepare_state.publish()

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "global_state": self.prepare_state.moments.get(0)}

    def trained(self) -> list[nn.Cell]:
        """Return the networks that have targets."""
        return [self.remember, self.head, self.mixer]

    def choose(self, seen: Tensor, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        return epsilon_greedy(self.head(self.recall(seen)), mask, noise, exploration)

    def choose_at_random(self, seen: Tensor, mask: Tensor | None, noise: Tensor, exploration: Tensor) -> Tensor:
        return best(masked(noise[:, 1:], mask))
