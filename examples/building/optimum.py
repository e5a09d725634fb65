"""Prints how much of the gap between the rule and perfect foresight each run closes: python optimum.py RUN..."""

import sys
from collections.abc import Callable

import building as b
import numpy as np
from scipy import optimize, sparse

import msrl_core

WEEKS = 100


def best_return(env: b.Building) -> float:
    """Solve the week that `env` has just begun as a linear program, in kilowatts. No controller can do better."""
    price, outdoor, pv, load = (
        env.data[name][env.now : env.now + b.HOURS].astype(float)
        for name in ("price_eur_mwh", "outdoor_c", "pv_w", "load_w")
    )
    one, previous, first = sparse.eye(b.HOURS), sparse.eye(b.HOURS, k=-1), np.arange(b.HOURS) == 0
    heat = sparse.diags([b.pump_efficiency(each) * 1000 / b.CAPACITY_WH_K for each in outdoor])
    kept = 1 - b.LOSS_W_K / b.CAPACITY_WH_K
    # The columns are, for each hour: bought, sold, charged, discharged, pump, stored, indoor and cold.
    matrix = sparse.bmat([
        [one, -one, -one, one, -one, None, None, None],
        [None, None, -b.EFFICIENCY * one, one / b.EFFICIENCY, None, one - previous, None, None],
        [None, None, None, None, -heat, None, one - kept * previous, None],
        [None, None, None, None, None, None, -one, -one],
    ]).tocsr()  # fmt: skip
    warmth = (b.LOSS_W_K * outdoor + b.GAINS_W) / b.CAPACITY_WH_K + first * kept * env.indoor_c
    balances = np.concatenate([(load - pv) / 1000, first * env.battery_wh / 1000, warmth])
    wear = b.WEAR_EUR_MWH / 1000
    costs = (price + b.GRID_FEE_EUR_MWH) / 1000, -b.FEED_IN_SHARE * price / 1000, wear, wear, 0, 0, 0, env.comfort_eur
    limits = np.array([np.inf, np.inf, b.BATTERY_W, b.BATTERY_W, b.PUMP_W, b.BATTERY_WH, np.inf, np.inf]) / 1000
    solution = optimize.linprog(
        np.concatenate([np.broadcast_to(cost, b.HOURS) for cost in costs]),
        A_ub=matrix[-b.HOURS :],
        b_ub=np.full(b.HOURS, -b.COMFORT_C),
        A_eq=matrix[: -b.HOURS],
        b_eq=balances,
        bounds=[(0, limit) for limit in limits.repeat(b.HOURS)],
    )
    return -solution.fun


def mean_return(policy: Callable[[b.Parts], b.Parts] | None) -> float:
    """Play the same weeks of 2023 with `policy`, or without one solve them."""
    env, total = b.Building(years=[2023]), 0.0
    for week in range(WEEKS):
        seen, _ = env.reset(seed=week)
        if policy is None:
            total += best_return(env)
            continue
        for _ in range(b.HOURS):
            seen, reward, *_ = env.step({key: np.asarray(part) for key, part in policy(seen).items()})
            total += reward
    return total / WEEKS


if __name__ == "__main__":
    by_rule, best = mean_return(b.rule), mean_return(None)
    print(f"The rule earns {by_rule:.1f} a week, and perfect foresight {best:.1f}.")
    for run in sys.argv[1:]:
        earned = mean_return(msrl_core.load(run).predict)
        print(f"{run} earns {earned:.1f}, which closes {(earned - by_rule) / (best - by_rule):.0%} of the gap.")
