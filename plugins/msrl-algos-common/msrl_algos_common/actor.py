"""The actor of every neural algorithm."""

import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_common.experience import Experience, choice_field
from msrl_algos_common.model import Model, ModelPolicy
from msrl_algos_common.noise import Noise
from msrl_core import InputError, Linear
from msrl_core.agent import COLLECT, INIT, Actor
from msrl_core.agent.trained import View
from msrl_core.arrays import Array, zeros
from msrl_core.environment import BatchedEnvironment, Step
from msrl_core.environment.monitor import Monitor
from msrl_core.kernels import Call
from msrl_core.schedules import Schedules
from msrl_core.seeding import derive_seed
from msrl_core.state import State


class PolicyActor(Actor):
    """Steps a batch of environments with a model's policy, and records each step in its `experience`.

    It reads the environment's own arrays, so its methods need no `params`. A step is a short list of bound calls.
    """

    def __init__(self, params: Mapping[str, Any]) -> None:
        env: BatchedEnvironment = params["collect_environment"]
        model: Model = params["policy_and_network"]
        self._env, self._model, self._seed = env, model, params["seed"]
        self._monitor = Monitor(env, params["progress"], params["log_info"])
        self._schedules = Schedules(params["progress"])
        self._amount = self._schedules.add(model.exploration)
        shape = (env.number, model.noise_size)
        self._noise = {
            INIT: Noise("uniform", shape, derive_seed(params["seed"], "init")),
            COLLECT: Noise(model.noise, shape, params["seed"]),
        }
        memory = zeros((env.number, model.memory_size)) if model.memory_size else None
        self._view = View(env.observation_space.leaves(env.result.state), env.result.mask, memory)
        field = choice_field(env.action_space)
        self._choice = zeros((env.number, *field.shape), field.dtype)
        self._returns = np.zeros(env.number)
        self.experience: Experience = pkgutil.resolve_name(params["experience"])(params, self._view, self._choice)

        observers = [moments.observer(self._view.observation[i]) for i, moments in model.prepare.moments.items()]
        self._before, self._after = [*observers, self.experience.before], [self.experience.after]
        if moments := model.return_moments:
            gamma = params["config"].gamma
            self._after.append(moments.return_observer(self._returns, env.result.reward, env.result.done, gamma))
        self._choosing: dict[int, list[Call]] = {}
        self._monitor.restart()

    def get_action(self, phase: int, params: Any = None) -> Array:
        """Choose an action for the state that each copy is in. A memory moves on."""
        for call in self._choosing.get(phase) or self._bind(phase):
            call()
        return self._env.action

    def act(self, phase: int, params: Any = None) -> Step:
        """Choose, step and record."""
        for call in self._before:
            call()
        self.get_action(phase)
        ended = self._monitor.advance()
        for call in self._after:
            call()
        if ended:
            self.experience.end(self._monitor.ended)
            self._begin_episodes(self._monitor.ended)
        return self._env.result

    def state_parts(self) -> Mapping[str, Any]:
        return {
            "monitor": self._monitor,
            "noise": {str(phase): noise for phase, noise in self._noise.items()},
            "view": {str(i): array for i, array in enumerate((*self._view.observation, *self._view[1:]))},
            "returns": self._returns,
            "experience": self.experience,
        }

    def restore_state(self, state: State) -> None:
        super().restore_state(state)
        if not self._env.restorable:
            self.experience.cut(self._monitor.under_way())
            self._monitor.abandon(self._seed)
            self._begin_episodes(list(range(self._env.number)))
            self._returns[...] = 0

    def _begin_episodes(self, copies: list[int]) -> None:
        if self._view.memory is not None:
            self._view.memory[copies] = 0
        if self._model.noise == "ornstein-uhlenbeck":
            self._noise[COLLECT].values[copies] = 0

    def _bind(self, phase: int) -> list[Call]:
        if phase not in self._noise:
            raise InputError(f"This actor has no phase {phase}. Use INIT or COLLECT; the trainer evaluates.")
        noise, policy = self._noise[phase], ModelPolicy(self._model, at_random=phase == INIT)
        into = [array for array in (self._env.action, self._choice, self._view.memory) if array is not None]
        choose = self._model.engine.bind(policy, *self._view, noise.values, self._amount, into=into).run
        follow = [self._schedules.follow] if isinstance(self._model.exploration, Linear) else []
        self._choosing[phase] = [*follow, noise.draw, choose]
        return self._choosing[phase]
