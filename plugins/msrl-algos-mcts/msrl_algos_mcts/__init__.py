"""Monte Carlo tree search with a solver: by random playouts, or guided by a network."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_algos_mcts.game import Game
    from msrl_algos_mcts.guided import GumbelSearch
    from msrl_algos_mcts.search import MCTS, Analysis

__all__ = ["MCTS", "Analysis", "Game", "GumbelSearch"]
__getattr__ = lazy_exports(__name__, MCTS="search", Analysis="search", Game="game", GumbelSearch="guided")
