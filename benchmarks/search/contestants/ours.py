"""Searches the empty board again and again with msrl."""

import itertools

from benchmarks.speed.contestants.protocol import Clock, Job, compete
from msrl_algos_mcts import MCTS
from msrl_envs_tictactoe import ConnectFourEnvironment, TicTacToeEnvironment

_GAMES = {"tictactoe": TicTacToeEnvironment, "connect-four": ConnectFourEnvironment}


def search(job: Job, clock: Clock) -> None:
    game = _GAMES[job.config["game"]]()
    bot, simulations = MCTS(game, max_iteration=job.steps, exploration=job.config["exploration"], seed=0), 0
    for searches in itertools.count(1):
        simulations += bot.mcts_search()[1].simulations
        if not clock.mark(simulations, searches):
            break


if __name__ == "__main__":
    compete(search, ["msrl-algos-mcts", "numba"], settling=1)
