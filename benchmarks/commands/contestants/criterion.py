"""When each task counts as solved, for every contestant."""

from typing import NamedTuple


class Task(NamedTuple):
    """Solved once the greedy policy's mean return over `episodes` reaches `score`, checked after `every` steps."""

    algorithm: str
    score: float
    episodes: int
    every: int
    peers: tuple[str, ...]


TASKS = {
    "CartPole-v1": Task("ppo", 475, 20, 2560, ("sb3", "sbx", "rejax")),
    "Acrobot-v1": Task("ppo", -100, 20, 8192, ("sb3", "sbx", "rejax")),
    "Pendulum-v1": Task("sac", -200, 20, 1024, ("sb3", "sbx", "rejax", "rltools")),
    "LunarLander-v3": Task("ppo", 200, 10, 32_768, ("sb3", "sbx")),
    "Hopper-v5": Task("ppo", 1000, 10, 16_384, ("sb3", "sbx", "rltools")),
}
