"""A model as a policy that an engine can bind, and as the trained agent that `load` returns."""

from typing import TYPE_CHECKING, Any

import numpy as np
from mindspore import Tensor, nn

from msrl_algos_common.noise import Noise
from msrl_algos_common.values import denormalized
from msrl_core import value_at
from msrl_core.arrays import Array
from msrl_core.engine import Bound
from msrl_core.policy import Policy
from msrl_evaluation.agents import BoundAgent, SeededCall, View

if TYPE_CHECKING:
    from msrl_algos_common.model import Model


class ModelPolicy(Policy):
    """Acts with one of a model's ways to choose. It returns the action, the choice and, if there is one, the memory."""

    def __init__(self, model: "Model", at_random: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self.model, self.at_random = model, at_random

    def construct(self, observation: Any, mask: Any, memory: Any, noise: Any, exploration: Any) -> tuple[Tensor, ...]:
        seen = observation if memory is None else self.model.remember(observation, memory)
        if self.at_random:
            choice = self.model.choose_at_random(seen, mask, noise, exploration)
        else:
            choice = self.model.choose(seen, mask, noise, exploration)
        action = self.model.actions.action(choice).reshape((-1, *self.model.action_shape))
        return (action, choice) if memory is None else (action, choice, seen)


class _Deterministic(nn.Cell):
    def __init__(self, model: "Model") -> None:
        super().__init__(auto_prefix=False)
        self.policy = ModelPolicy(model)

    def construct(self, observation: Any, mask: Any, memory: Any) -> tuple[Tensor, ...]:
        results = self.policy(observation, mask, memory, None, None)
        return results[:1] + results[2:]


class _Query(nn.Cell):
    def __init__(self, model: "Model", name: str) -> None:
        super().__init__(auto_prefix=False)
        self.model, self.answer = model, getattr(model, name)

    def construct(self, observation: Any, mask: Any, memory: Any) -> Tensor:
        return self.answer(observation if memory is None else self.model.remember(observation, memory), mask)


class ModelAgent(BoundAgent):
    """Acts with the live weights of a model."""

    def __init__(self, model: "Model") -> None:
        super().__init__(model.spaces)
        self.model, self.memory_size, self.stochastic = model, model.memory_size, "probabilities" in model.queries

    def policy(self) -> nn.Cell:
        return _Deterministic(self.model)

    def distribution(self) -> nn.Cell:
        return _Query(self.model, "probabilities")

    def bind(self, query: str, view: View, into: Array | None = None) -> Bound:
        model, engine = self.model, self.model.engine
        outputs = (into, None) if view.memory is None else (into, None, view.memory)
        if query == "action":
            return engine.bind(ModelPolicy(model), *view, None, None, into=outputs)
        if query == "sample":
            noise = Noise(model.noise, (len(view.observation[0]), model.noise_size), None)
            exploration = np.array(value_at(model.exploration, 1), np.float32)
            choose = engine.bind(ModelPolicy(model), *view, noise.values, exploration, into=outputs)
            return Bound(SeededCall([noise.draw, choose.run], noise.seed), choose.outputs)
        if query not in model.queries:
            return super().bind(query, view, into)
        answer = engine.bind(_Query(model, query), *view, into=[into])
        if query == "probabilities" or not model.return_moments:
            return answer
        values, units = answer.outputs[0], model.value_units

        def in_the_environments_units() -> None:
            answer.run()
            values[...] = denormalized(values, units)

        return Bound(in_the_environments_units, answer.outputs)
