"""Finds the best base-stock rule: each day, order what brings stock and open orders up to one fixed level."""

import argparse
import statistics

from inventory import Inventory

DAYS = 91


def mean_return(level: int, demand: float, episodes: int) -> float:
    """Evaluate the rule. Every level is scored on the same sequence of demands."""
    env, profits = Inventory(demand), []
    for seed in range(episodes):
        observation, _ = env.reset(seed=seed)
        profits.append(0.0)
        for _ in range(DAYS):
            short = level - int(observation["stock"].sum() + observation["on_order"].sum())
            observation, profit, *_ = env.step(max(0, min(short, int(env.orders[-1]))))
            profits[-1] += profit
    return statistics.fmean(profits)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demand", type=float, default=4, help="the mean daily demand")
    demand = parser.parse_args().demand
    best = max(range(Inventory().capacity + 1), key=lambda level: mean_return(level, demand, 50))
    print(f"Best level {best}. Mean return {mean_return(best, demand, 500):.2f} over 500 episodes")
