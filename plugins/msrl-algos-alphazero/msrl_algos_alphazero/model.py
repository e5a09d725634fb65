"""The network, which gives a prior over the moves and a value for each player."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from msrl_algos_alphazero.agent import SearchAgent
from msrl_algos_alphazero.algorithm import NO_GAME
from msrl_algos_common.distributions import Categorical
from msrl_algos_common.model import Model
from msrl_algos_mcts import Game, GumbelSearch
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.kernels import Call
from msrl_evaluation.agents import BoundAgent

__all__ = ["PolicyValueModel"]


class PolicyValueModel(Model):
    """AlphaZero's network, with the policy and a value for each player, starting from the player to move.

    A value is a sigmoid stretched over `return_range`, the least and the greatest return that self-play has seen. For a
    game that pays -1 to 1, that is AlphaZero's tanh.
    """

    noise, queries, value_reads_mask = "gumbel", ("value", "probabilities"), False

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        if "game" not in params["environment_config"] or params["environment_config"].get("hidden_information"):
            raise InputError(NO_GAME)
        config, encoder, self.actions = params["config"], self.encoder(), Categorical(self.spaces.action)
        self.players: int = params["environment_config"]["players"]
        self.noise_size = self.actions.size
        head = self.layers.mlp(encoder.size, config.hidden, self.actions.size + self.players)
        self.body = nn.SequentialCell(encoder, head)
        self.return_range = Parameter(Tensor(np.zeros(2, np.float32)), requires_grad=False)
        self._eval_simulations: int = config.eval_simulations
        self._search_settings = {name: getattr(config, name) for name in ("considered", "value_scale", "lookahead")}

    def outputs(self, seen: Any) -> tuple[Tensor, Tensor]:
        """Return the logits of the moves `[B, A]` and of the values `[B, P]`."""
        both = self.body(self.prepare(seen))
        return both[:, : self.actions.size], both[:, self.actions.size :]

    def returns(self, value_logits: Tensor) -> Tensor:
        """Return the values that these logits stand for, in the game's units."""
        low, high = self.return_range[:1], self.return_range[1:]
        return low + (high - low) * ops.sigmoid(value_logits)

    def choose(self, seen: Any, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        return self.actions.choose(self.outputs(seen)[0], mask, noise)

    def probabilities(self, seen: Any, mask: Tensor | None) -> Tensor:
        """Return the prior of each move."""
        return self.actions.probabilities(self.outputs(seen)[0], mask)

    def value(self, seen: Any, mask: Tensor | None = None) -> Tensor:
        """Return what the player to move can still expect to gain."""
        return self.returns(self.outputs(seen)[1])[:, 0]

    def make_search(self, game: Game, trees: int, simulations: int) -> GumbelSearch:
        """Return a search of `game` whose leaves are judged with these very weights."""
        sizes = {"trees": trees, "simulations": simulations, "space": self.spaces.observation}
        return GumbelSearch(game, self._bind_leaves, **sizes, **self._search_settings)  # type: ignore[arg-type]

    def widen_range(self, low: float, high: float) -> None:
        """Make `return_range` take in these returns."""
        bounds = self.return_range.asnumpy()
        bounds[:] = (min(low, bounds[0]), max(high, bounds[1])) if bounds.any() else (low, high)

    def trained_agent(self) -> BoundAgent:
        return SearchAgent(super().trained_agent(), self.make_search, self._eval_simulations)

    def _bind_leaves(self, observations: Array, masks: Array, priors: Array, values: Array) -> Call:
        return self.engine.bind(_LeafEvaluator(self), (observations,), masks, into=(priors, values)).run


class _LeafEvaluator(nn.Cell):
    def __init__(self, model: PolicyValueModel) -> None:
        super().__init__(auto_prefix=False)
        self.model = model

    def construct(self, seen: Any, mask: Tensor) -> tuple[Tensor, Tensor]:
        logits, value_logits = self.model.outputs(seen)
        return self.model.actions.probabilities(logits, mask), self.model.returns(value_logits)
