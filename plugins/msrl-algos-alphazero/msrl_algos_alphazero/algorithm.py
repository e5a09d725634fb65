"""The recipe and its settings. This module does not import MindSpore."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

import attrs

from msrl_algos_common.config import NeuralConfig, default
from msrl_core import Algorithm, InputError, Linear, Schedule, setting
from msrl_core.environment import Space, Spaces

__all__ = ["AlphaZero", "AlphaZeroConfig"]

NO_GAME = (
    "alphazero needs the rules of a game without chance or hidden information, and this environment is not such a "
    "game. Name tictactoe, connect-four, or a class with the methods in docs/games.md. For other tasks, use ppo."
)
_INHERITED = ("activation", "normalize_observations", "channels")


@attrs.frozen(kw_only=True)
class AlphaZeroConfig:
    """The settings of `alphazero`, which `msrl describe alphazero` lists."""

    simulations: int = setting(
        32, "The number of tree search simulations per move in self-play.", at_least=2, at_most=100_000
    )
    eval_simulations: int = setting(
        32,
        "The number of simulations per move in evaluation and as an opponent. With 0, the network plays without "
        "search.",
        at_least=0,
        at_most=100_000,
    )
    considered: int = setting(
        16,
        "The maximum number of moves that the search considers at the root (m in the Gumbel AlphaZero paper).",
        at_least=2,
    )
    value_scale: float = setting(
        0.1,
        "The weight of the search's Q-values relative to the network's prior logits (c_scale in the paper).",
        above=0,
        at_most=100,
    )
    lookahead: bool = setting(
        False,
        "At each new leaf, check every move for an immediate win. It is worth the time if the game's step is compiled.",
    )
    random_opening: int = setting(
        8, "Each self-play game starts with up to this many random moves, which are not trained on.", at_least=0
    )
    max_moves: int = setting(1000, "A self-play game is truncated after this many moves.", at_least=1, at_most=100_000)
    td_lambda: float = setting(
        0.9, "How value targets mix the search's value (at 0) with the game's outcome (at 1).", at_least=0, at_most=1
    )
    value_weight: float = setting(1.0, "The weight of the value loss relative to the policy loss.", at_least=0)
    reuse: float = setting(4.0, "The replay ratio: how many times each position is trained on, on average.", above=0)
    batch_size: int = setting(256, "The number of positions in each minibatch.", at_least=1)
    buffer_size: int = setting(
        200_000,
        "The capacity of the replay buffer, in positions. Minibatches come from the newer half of all positions "
        "played.",
        at_least=1,
    )
    learning_starts: int = setting(2000, "The number of positions to collect before learning starts.", at_least=0)
    learning_rate: Schedule = default(NeuralConfig, "learning_rate", Linear(start=2e-3, end=1e-4))
    max_grad_norm: float = default(NeuralConfig, "max_grad_norm", 0.0)
    hidden: tuple[int, ...] = default(NeuralConfig, "hidden", (128, 128))
    activation: Any = default(NeuralConfig, "activation", "relu")
    layer_norm: bool = default(NeuralConfig, "layer_norm", False)
    network: Any = default(NeuralConfig, "network", None)
    optimizer: Any = default(NeuralConfig, "optimizer", "adam")
    loss: Any = default(NeuralConfig, "loss", None)
    normalize_observations: bool = default(NeuralConfig, "normalize_observations", True)
    channels: Literal["auto", "first", "last", "none"] = default(NeuralConfig, "channels", "auto")

    # `Model` reads these two. The network scales values itself, and no older preprocessing was ever stored.
    normalize_rewards: ClassVar[bool] = False
    preprocessing: ClassVar[int] = 2


class AlphaZero(Algorithm):
    """Gumbel AlphaZero: Danihelka et al. 2022. `env.number` games are played at once, and a step is one move."""

    config: AlphaZeroConfig
    Config = AlphaZeroConfig
    defaults: ClassVar[Mapping[str, Any]] = {"env": {"number": 256, "opponent": "self"}, "eval": {"episodes": 40}}
    presets = Path(__file__).with_name("presets.toml")
    search_space = Path(__file__).with_name("search_space.toml")
    model: ClassVar[Any] = "msrl_algos_alphazero.model:PolicyValueModel"
    learner: ClassVar[Any] = "msrl_algos_alphazero.learner:AlphaZeroLearner"

    def check(self, spaces: Spaces) -> None:
        action = spaces.action
        if not (isinstance(spaces.observation, Space) and spaces.mask and action.is_discrete and not action.shape):
            raise InputError(NO_GAME)

    def start_from(self, source: Mapping[str, Any] | None) -> None:
        """Inherit the observation preprocessing of the `init_from` run."""
        self.change_defaults({name: source[name] for name in _INHERITED if source and name in source})

    def expand(self, spaces: Spaces, copies: int) -> dict[str, Any]:
        parts = {
            "policy_and_network": self.model,
            "actor": "msrl_algos_alphazero.actor:SelfPlayActor",
            "learner": self.learner,
            "trainer": "msrl_algos_alphazero.trainer:SelfPlayTrainer",
        }
        return {name: {"type": part, "params": {"config": self.config}} for name, part in parts.items()}
