"""Connect Four positions whose moves the solver bitbully has judged."""

import random
from typing import Any, NamedTuple

import numpy as np

from msrl_envs_tictactoe import ConnectFourEnvironment

_MOST_STONES = 36


class Position(NamedTuple):
    """The columns played so far, and those that keep the position's true value: a win, or else a draw."""

    played: list[int]
    keeping: list[int]

    def game(self) -> ConnectFourEnvironment:
        """Return a game in this position."""
        game = ConnectFourEnvironment()
        for column in self.played:
            game.step(column)
        return game


def draw_positions(count: int, seed: int) -> list[Position]:
    """Draw distinct positions in which a mistake is possible, and no move wins at once.

    Each follows 0 to 36 random moves, none of which lets the other player win at once. A lost position is left out,
    since every move keeps its value.
    """
    from bitbully import BitBully, Board  # type: ignore[import-not-found, import-untyped, unused-ignore]

    solver, generator, found = BitBully(), random.Random(seed), dict[int, Position]()
    while len(found) < count:
        board, played, stones = Board(), list[int](), generator.randint(0, _MOST_STONES)
        while len(played) < stones and (safe := board.legal_moves(non_losing=True)):
            played.append(generator.choice(sorted(safe)))
            board.play(played[-1])
        if len(played) < stones or board.can_win_next() or board.uid() in found:
            continue
        outcomes = {column: np.sign(score) for column, score in solver.score_all_moves(board).items()}
        keeping = [column for column, outcome in outcomes.items() if outcome == max(outcomes.values())]
        if len(keeping) < len(outcomes):
            found[board.uid()] = Position(played, sorted(keeping))
    return list(found.values())


def share_kept(agent: Any, positions: list[Position], simulations: int) -> float:
    """Return the share of `positions` in which the agent's move keeps the true value."""
    agent.simulations = simulations
    moves = agent.moves([position.game() for position in positions])
    return float(np.mean([move in position.keeping for move, position in zip(moves, positions, strict=True)]))


def share_kept_at_random(positions: list[Position]) -> float:
    """Return the share that random legal moves keep, in expectation."""
    return float(np.mean([len(each.keeping) / each.game().action_mask().sum() for each in positions]))
