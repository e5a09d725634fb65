"""Monte Carlo tree search with a solver."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_algos_mcts.game import Game
    from msrl_algos_mcts.search import MCTS, Analysis

__all__ = ["MCTS", "Analysis", "Game"]
__getattr__ = lazy_exports(__name__, MCTS="search", Analysis="search", Game="game")
