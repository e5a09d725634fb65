"""Tic-tac-toe and Connect Four, to train on and to search."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_envs_tictactoe.games import ConnectFourEnvironment, TicTacToeEnvironment
    from msrl_envs_tictactoe.matches import ConnectFour, TicTacToe

__all__ = ["ConnectFour", "ConnectFourEnvironment", "TicTacToe", "TicTacToeEnvironment"]
__getattr__ = lazy_exports(
    __name__, ConnectFour="matches", ConnectFourEnvironment="games", TicTacToe="matches", TicTacToeEnvironment="games"
)
