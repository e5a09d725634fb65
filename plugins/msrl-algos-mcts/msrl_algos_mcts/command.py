"""`msrl play`."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import attrs
import numpy as np
import typer

import msrl_core
from msrl_algos_mcts.game import build_game, legal_mask, missing_methods, observe, play_move, scalar
from msrl_algos_mcts.trained import check_fit, warn_of_other_game
from msrl_core import InputError, Run
from msrl_core.arrays import Array
from msrl_core.discovery import installed_registry

_SIMULATIONS, _GUIDED_SIMULATIONS = 100_000, 1000
_LEAVING = ("q", "quit", "exit")


def play(
    game: Annotated[
        str, typer.Argument(metavar="GAME", help="The game: tictactoe, connect-four, or your own as module:Class.")
    ],
    against: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Play against this trained run instead of plain tree search.")
    ] = None,
    second: Annotated[bool, typer.Option("--second", help="Let the opponent move first.")] = False,
    simulations: Annotated[
        int | None,
        typer.Option(
            min=0,
            help=f"The opponent's simulations per move; fewer make it weaker. By default {_SIMULATIONS:,}, or "
            f"{_GUIDED_SIMULATIONS:,} for a run. With 0, a run's network plays without search.",
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="The random seed of the plain tree search.")] = None,
) -> None:
    """Play a game against tree search or a trained run. Type the number of a move, or q to quit.

    \b
    msrl play tictactoe
    msrl play connect-four --second --simulations 200
    msrl play connect-four --against runs/c4
    """
    cls = installed_registry().find("env", game).load()
    cls = getattr(cls, "Game", cls)
    if missing := missing_methods(cls, "reset"):
        raise InputError(
            f"{game} cannot be played, as it lacks {', '.join(missing)}. Choose a game, such as tictactoe."
        )
    try:
        with ExitStack() as stack:
            env = build_game(cls, {**_settings(cls, against), "name": game, "seed": seed})
            if hasattr(env, "close"):
                stack.callback(env.close)
            if second and scalar(env.total_num_player()) < 2:
                raise InputError("This game has only one player. Leave --second out.")
            env.reset()
            if against is None:
                _play_game(env, int(second), "The search", _plain_search(env, simulations, seed))
            else:
                _play_game(env, int(second), str(against), _trained(game, env, against, simulations))
    except (EOFError, KeyboardInterrupt):
        print("\nYou left the game.")


def _settings(cls: Any, run: Path | None) -> dict[str, Any]:
    """Return the settings of the game's own `Config` that `run` was trained with."""
    config, stored = getattr(cls, "Config", None), {} if run is None else Run(run).config["env"]
    return {name: stored[name] for name in (attrs.fields_dict(config) if config else ()) if name in stored}


def _plain_search(env: Any, simulations: int | None, seed: int | None) -> Callable[[], Array]:
    from msrl_algos_mcts.search import MCTS

    if simulations == 0:
        raise InputError("The search needs at least 1 simulation. Raise --simulations, or name a run with --against.")
    search = MCTS(env, max_iteration=simulations or _SIMULATIONS, seed=seed)
    return lambda: search.mcts_search()[0]


def _trained(game: str, env: Any, run: Path, simulations: int | None) -> Callable[[], Array]:
    """Return the call that gives a run's move in `env`. A recurrent agent has a memory for each player."""
    agent: Any = msrl_core.load(run)
    check_fit(env, agent.spaces, str(run))
    warn_of_other_game(Run(run), game)
    if agent.searches:
        agent.simulations = _GUIDED_SIMULATIONS if simulations is None else simulations
        return lambda: agent.moves([env])
    if simulations:
        raise InputError(f"{run} plays without a search. Leave --simulations out, or train alphazero.")
    memories: dict[int, Array | None] = {}

    def move() -> Array:
        player = int(scalar(env.current_player()))
        action, memories[player] = agent.answer("action", observe(env), legal_mask(env), memories.get(player))
        return np.array([action.item()], np.int32)

    return move


def _play_game(env: Any, person: int, opponent: str, answer: Callable[[], Array]) -> None:
    scores = np.zeros(int(scalar(env.total_num_player())))
    reward, mask = np.zeros_like(scores), legal_mask(env)
    names = getattr(env, "player_names", [f"player {player + 1}" for player in range(len(scores))])
    print(f"You are {names[person]}. Type the number of a move, or q to quit.")
    while not scalar(env.is_terminal()):
        if (player := int(scalar(env.current_player()))) == person:
            _show(env)
            action = _ask((np.flatnonzero(mask) + 1).tolist())
        else:
            action = answer()
            print(f"{opponent} plays {action.item() + 1} for {names[player]}.")
        play_move(env, action, reward, mask)
        scores += reward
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
        print(f"{typed!r:.40} is not a legal move. Type one of {' '.join(names)}, or q to quit.")
