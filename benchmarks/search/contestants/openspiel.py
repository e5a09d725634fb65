"""Searches the empty board again and again with OpenSpiel's C++ MCTS."""

import itertools

import pyspiel

from benchmarks.speed.contestants.protocol import Clock, Job, compete

_GAMES = {"tictactoe": "tic_tac_toe", "connect-four": "connect_four"}


def search(job: Job, clock: Clock) -> None:
    game = pyspiel.load_game(_GAMES[job.config["game"]])
    bot = pyspiel.MCTSBot(
        game,
        pyspiel.RandomRolloutEvaluator(n_rollouts=1, seed=0),
        uct_c=job.config["exploration"],
        max_simulations=job.steps,
        max_memory_mb=10_000,  # so that it never stops to prune
        solve=True,
        seed=0,
        verbose=False,
    )
    state, simulations = game.new_initial_state(), 0
    for searches in itertools.count(1):
        simulations += bot.mcts_search(state).explore_count
        if not clock.mark(simulations, searches):
            break


if __name__ == "__main__":
    compete(search, ["open_spiel"], settling=1)
