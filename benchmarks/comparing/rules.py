"""Rules for the benchmark. Run as a module, it is the loop that a user would write instead of `msrl compare`."""

import sys
from typing import Any


def balance(observation: Any) -> int:
    """Push the cart the way that the pole is falling."""
    return int(observation[2] + observation[3] > 0)


def swing(observation: Any) -> list[float]:
    """Push the pendulum the way that it swings."""
    return [2.0 if observation[2] > 0 else -2.0]


def _play(name: str, rule: str, episodes: str) -> None:
    import gymnasium

    env, act, total = gymnasium.make(name), {"balance": balance, "swing": swing}[rule], 0.0
    for episode in range(int(episodes)):
        observation, done = env.reset(seed=episode)[0], False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, done = total + float(reward), terminated or truncated
    print(total / int(episodes))


if __name__ == "__main__":
    _play(*sys.argv[1:])
