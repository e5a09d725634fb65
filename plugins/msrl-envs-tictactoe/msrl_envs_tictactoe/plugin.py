"""Registers the games with msrl."""

from msrl_core import Registry, hookimpl
from msrl_envs_tictactoe.settings import MatchConfig

_GAMES = (
    ("tictactoe", "TicTacToe", "Three in a row on a 3x3 board, against a scripted opponent."),
    ("connect-four", "ConnectFour", "Four in a row on an upright 6x7 board, against a scripted opponent."),
)


@hookimpl
def msrl_register(registry: Registry) -> None:
    for name, target, summary in _GAMES:
        registry.add("env", name, f"msrl_envs_tictactoe:{target}", summary=summary, config=MatchConfig)
