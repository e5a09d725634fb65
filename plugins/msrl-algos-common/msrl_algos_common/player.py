"""One model's part in a step of a batched environment."""

import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_common.agent import ModelPolicy
from msrl_algos_common.components import chosen
from msrl_algos_common.experience import choice_field
from msrl_algos_common.hooks import Hook
from msrl_algos_common.model import Model
from msrl_algos_common.noise import HeldNoise, Noise
from msrl_algos_common.schedules import Schedules
from msrl_core import InputError, Linear
from msrl_core.agent import COLLECT, INIT
from msrl_core.arrays import Array, zeros
from msrl_core.config.component import build_component
from msrl_core.kernels import Call, bind, kernel
from msrl_core.seeding import derive_seed
from msrl_core.state import Stateful
from msrl_evaluation.agents import View


class Player(Stateful):
    """Chooses for some or all of an environment's agents. The base class records and remembers nothing.

    Attributes:
        before: Calls to make before any player chooses.
        after: Calls to make after the step.
        experience: What it records for a learner, if anything.
        decided: The arrays that it writes as it chooses, beside the environment's `action`.
        running: The arrays that belong to the episodes under way.
    """

    def __init__(self) -> None:
        self.before: list[Call] = []
        self.after: list[Call] = []
        self.experience: Any = None
        self.decided: list[Array] = []
        self.running: list[Array] = []

    def choosing(self, phase: int) -> list[Call]:
        """Return the calls that write its part of the environment's `action`."""
        raise NotImplementedError

    def end(self, copies: list[int]) -> None:
        """The step just taken ended the episodes of these copies."""

    def truncate(self, running: list[int]) -> None:
        """Every copy is about to begin anew; these were in the middle of an episode."""

    def refresh(self) -> None:
        """The environment has been restarted or restored."""

    def take_share(self, share: range, total: int) -> None:
        """Its copies are these of `total`, and players with the same seed have the others. Draw other numbers."""
        for part in self.state_parts().values():
            if isinstance(part, np.random.Generator):
                own = np.random.default_rng([int(part.integers(2**63)), share.start])
                part.bit_generator.state = own.bit_generator.state


class ModelPlayer(Player):
    """Acts with `policy_and_network` in every copy of `collect_environment`. With an `experience`, it learns."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__()
        env, model = self._env, self._model = params["collect_environment"], params["policy_and_network"]
        self._schedules = Schedules(params["progress"])
        exploration = params.get("exploration", model.exploration)
        self._exploration, self._follows = self._schedules.add(exploration), isinstance(exploration, Linear)
        held, steps = model.held_noise
        shape = env.number, model.noise_size + held
        self._held = HeldNoise(shape, params["seed"], held, steps) if held else None
        self._noise = {
            INIT: Noise("uniform", (env.number, model.noise_size), derive_seed(params["seed"], "init")),
            COLLECT: self._held or Noise(model.noise, shape, params["seed"]),
        }
        self._view = View.of(env, model.memory_size)
        memory = self._view.memory
        field = choice_field(env.action_space)
        self._choice, self._returns = zeros((env.number, *field.shape), field.dtype), np.zeros((4, env.number))
        self._log_prob = zeros(env.number) if params.get("records_log_probs") else None
        self.decided = [array for array in (self._choice, memory, self._log_prob) if array is not None]
        self.running = [array for array in (self._returns, memory) if array is not None]
        if params["experience"]:
            self._record(params, model)

    def choosing(self, phase: int) -> list[Call]:
        if phase not in self._noise:
            raise InputError(f"This actor has no phase {phase}. Use INIT or COLLECT; the trainer evaluates.")
        cls = ModelPolicy if self._log_prob is None else _ScoringPolicy
        noise, policy = self._noise[phase], cls(self._model, at_random=phase == INIT)
        into = [self._env.action, *self.decided]
        choose = self._model.engine.bind(policy, *self._view, noise.values, self._exploration, into=into).run
        return [self._schedules.follow] * self._follows + [noise.draw, choose]

    def end(self, copies: list[int]) -> None:
        if self.experience:
            self.experience.end(copies)
            for hook in self.experience.hooks.values():
                hook.end(copies)
        self._forget(copies)

    def truncate(self, running: list[int]) -> None:
        if self.experience:
            self.experience.truncate(running)
        self._forget(running)
        self._returns[...] = 0
        if self._view.memory is not None:  # even an episode of no steps has one, if its first step failed
            self._view.memory[...] = 0

    def take_share(self, share: range, total: int) -> None:
        rows = self._env.number // len(share)  # a team has several in each copy
        for noise in self._noise.values():
            noise.take_share(share.start * rows, (total - share.stop) * rows)

    def state_parts(self) -> Mapping[str, Any]:
        return {
            "noise": {str(phase): noise for phase, noise in self._noise.items()},
            "view": {str(i): array for i, array in enumerate((*self._view.observation, *self._view[1:]))},
            "returns": self._returns[0] if self._model.first_version else self._returns,
            "experience": self.experience,
        }

    def _record(self, params: Mapping[str, Any], model: Model) -> None:
        cls = pkgutil.resolve_name(given) if isinstance(given := params["experience"], str) else given
        result = self._env.result
        clips, hooks = chosen(params["config"], "clip_rewards"), params.get("hooks", {})
        reward = zeros(result.reward.shape) if clips or hooks else result.reward
        if reward is not result.reward:
            self.after.append(bind(_clip, reward, result.reward, 1.0 if clips else np.inf))
        self.experience = cls({**params, "reward": reward, "log_prob": self._log_prob}, self._view, self._choice)
        for name, table in hooks.items():
            own = {**params, "seed": derive_seed(params["seed"], name)}
            self.experience.hooks[name] = hook = build_component("hook", table, Hook, self.experience, own)
            if type(hook).record is not Hook.record:  # a Python call would keep the steps from running natively
                self.after.append(hook.record)
        self.before += model.observers(self._view, self._env)
        self.before.append(self.experience.before)
        self.after.append(self.experience.after)
        if moments := model.return_moments:
            self.after.append(moments.observer(self._returns, reward, result.done, result.terminated, result.idle))

    def _forget(self, copies: list[int]) -> None:
        if self._view.memory is not None:
            self._view.memory[copies] = 0
        if self._model.noise == "ornstein-uhlenbeck":
            self._noise[COLLECT].values[copies] = 0
        if self._held:
            self._held.left[copies] = 0


class _ScoringPolicy(ModelPolicy):
    """Also returns the log-probability of each choice, last."""

    def construct(self, observation: Any, mask: Any, memory: Any, noise: Any, exploration: Any) -> tuple[Any, ...]:
        results = super().construct(observation, mask, memory, noise, exploration)
        log_prob = self.model.log_prob(observation if memory is None else results[2], mask, results[1])
        return results + (log_prob,)  # noqa: RUF005 (a graph cannot unpack into a tuple)


@kernel
def _clip(into: Array, reward: Array, most: float) -> None:
    for copy in range(len(into)):
        into[copy] = min(max(reward[copy], -most), most)
