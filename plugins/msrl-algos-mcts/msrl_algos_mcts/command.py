"""`msrl play`."""

from contextlib import ExitStack
from typing import Annotated, Any

import numpy as np
import typer

from msrl_algos_mcts.game import missing_methods, scalar
from msrl_core import InputError
from msrl_core.arrays import Array, as_array
from msrl_core.discovery import installed_registry

_LEAVING = ("q", "quit", "exit")


def play(
    game: Annotated[str, typer.Argument(metavar="GAME", help="tictactoe, connect-four, or your own as module:Class.")],
    second: Annotated[bool, typer.Option("--second", help="Let the search open.")] = False,
    simulations: Annotated[int, typer.Option(min=1, help="For each of its moves. Fewer make it weaker.")] = 100_000,
    seed: Annotated[int | None, typer.Option(min=0, help="Makes its moves repeatable.")] = None,
) -> None:
    """Play a game against tree search. Type the number of a move, or q to leave.

    \b
    msrl play tictactoe
    msrl play connect-four --second --simulations 200
    """
    cls = installed_registry().find("env", game).load()
    cls = getattr(cls, "Game", cls)
    if missing := missing_methods(cls, "reset"):
        raise InputError(
            f"{game} cannot be played, as it lacks {', '.join(missing)}. Choose a game, such as tictactoe."
        )
    try:
        with ExitStack() as stack:
            env = cls({"name": game, "seed": seed}, 0)
            if hasattr(env, "close"):
                stack.callback(env.close)
            _play_game(env, int(second), simulations, seed)
    except (EOFError, KeyboardInterrupt):
        print("\nYou left the game.")


def _play_game(env: Any, person: int, simulations: int, seed: int | None) -> None:
    from msrl_algos_mcts.search import MCTS

    search, scores = MCTS(env, max_iteration=simulations, seed=seed), np.zeros(int(scalar(env.total_num_player())))
    if person >= len(scores):
        raise InputError("This game has only one player. Leave --second out.")
    names = getattr(env, "player_names", [f"player {player + 1}" for player in range(len(scores))])
    print(f"You are {names[person]}. Type the number of a move, or q to leave.")
    env.reset()
    while not scalar(env.is_terminal()):
        if (player := int(scalar(env.current_player()))) == person:
            _show(env)
            action = _ask([move + 1 for move in as_array(env.legal_action()).ravel().tolist() if move >= 0])
        else:
            action, _ = search.mcts_search()
            print(f"The search plays {action.item() + 1} for {names[player]}.")
        scores += as_array(env.step(action)[1]).ravel()
    _show(env)
    if len(scores) == 1:
        print(f"You scored {scores[0]:g}.")
    else:
        lead = scores[person] - np.delete(scores, person).max()
        print("You win." if lead > 0 else "You lose." if lead < 0 else "It is a draw.")


def _show(env: Any) -> None:
    print(f"\n{env.as_text() if hasattr(env, 'as_text') else env.save()}\n")


def _ask(moves: list[int]) -> Array:
    """Read until the person names one of `moves`, which count from 1, and return its action."""
    names = list(map(str, moves))
    while True:
        try:
            typed = input("Your move: ").strip()
        except UnicodeDecodeError:
            typed = "?"
        if typed.lower() in _LEAVING:
            raise EOFError
        if typed in names:
            return np.array([int(typed) - 1], np.int32)
        print(f"{typed!r:.40} is not a legal move. Type one of {' '.join(names)}, or q to leave.")
