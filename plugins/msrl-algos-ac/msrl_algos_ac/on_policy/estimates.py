"""Fills in a finished rollout's log-probabilities, advantages and value targets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mindspore import Tensor, nn

from msrl_algos_ac.on_policy.model import ActorCritic
from msrl_algos_common.returns import generalized_advantages
from msrl_algos_common.rollout import Rollout
from msrl_core.arrays import Array, zeros
from msrl_core.kernels import bind


class Estimates:
    """Runs the networks over the rollout in chunks, which costs far less than running the critic at every step."""

    def __init__(self, model: ActorCritic, rollout: Rollout, gamma: float, decay: float, log_probs: bool) -> None:
        buffer, slots = rollout.buffer, rollout.slots
        self._rollout, self._value, self._final_value = rollout, zeros(buffer.capacity), zeros(buffer.capacity)
        self._advantages = bind(
            generalized_advantages, slots.advantage, slots.target, slots.reward, self._value, self._final_value,
            slots.done, slots.terminated, buffer.cursor, rollout.copies, model.reward_scale, gamma, decay,
        )  # fmt: skip
        self._has_critic = model.critic is not None
        if not self._has_critic:
            return
        self._rows = min(buffer.capacity, max(128, rollout.copies))
        chunk = rollout.layout.named(buffer.allocate(self._rows))
        scored = (chunk.mask, chunk.choice) if log_probs else (None, None)
        self._assess = model.engine.bind(_Assess(model), chunk.observation, chunk.memory, *scored)
        inputs = zip(
            (*chunk.observation, chunk.memory, *scored),
            (*slots.observation, slots.memory, slots.mask, slots.choice),
            strict=True,
        )
        self._inputs, self._stored = zip(*(pair for pair in inputs if pair[0] is not None), strict=True)

    def refresh(self) -> None:
        """Estimate with the weights as they are now, which must be those that collected the rollout."""
        if self._has_critic:
            rollout = self._rollout
            self._run(self._stored, (self._value, rollout.slots.log_prob), rollout.buffer.size())
            ends, successors = rollout.open_ends()
            values = np.empty(len(ends), np.float32)
            self._run(successors, (values,), len(ends))
            self._final_value[ends] = values
        self._advantages()

    def _run(self, sources: Sequence[Array], targets: Sequence[Array], count: int) -> None:
        """Inputs for which there is no source keep what they held, and outputs without a target are dropped."""
        for start in range(0, count, self._rows):
            stop = min(start + self._rows, count)
            for chunk, source in zip(self._inputs, sources, strict=False):
                chunk[: stop - start] = source[start:stop]
            self._assess.run()
            for target, output in zip(targets, self._assess.outputs, strict=False):
                target[start:stop] = output[: stop - start]


class _Assess(nn.Cell):
    def __init__(self, model: ActorCritic) -> None:
        super().__init__(auto_prefix=False)
        self.model = model

    def construct(self, observation: Any, memory: Any, mask: Any, choice: Any) -> tuple[Tensor, ...]:
        model = self.model
        seen = observation if memory is None else model.remember(observation, memory)
        if choice is None:
            return (model.value(seen),)
        return model.value(seen), model.actions.score(model.outputs(seen), mask, choice)[0]
