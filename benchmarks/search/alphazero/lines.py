"""Plays every line of tic-tac-toe against an agent."""

import copy
from typing import Any

import numpy as np

from msrl_envs_tictactoe import TicTacToeEnvironment


def lost_lines(agent: Any, simulations: int) -> tuple[int, int]:
    """Return how many games the agent loses and how many there are, over both seats and every reply."""
    agent.simulations, lost, ended = simulations, 0, 0
    for seat in (0, 1):
        games, turn = [TicTacToeEnvironment()], 0
        while games:
            if turn == seat:
                moves = list(zip(games, agent.moves(games), strict=True))
            else:
                moves = [(copy.deepcopy(game), move) for game in games for move in np.flatnonzero(game.action_mask())]
            games, turn = [], 1 - turn
            for game, move in moves:
                _, rewards, done = game.step(move)
                games += [] if done else [game]
                lost, ended = lost + int(rewards[seat] < 0), ended + done.item()
    return lost, ended
