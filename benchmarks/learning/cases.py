"""What is trained, how it is scored, and what it must reach."""

import operator
import re
import statistics
from collections.abc import Callable, Sequence

import attrs

from benchmarks.learning import measures
from benchmarks.learning.measures import Measure

_HOLDS: dict[str, Callable[[float, float], bool]] = {
    "≥": operator.ge,
    ">": operator.gt,
    "=": operator.eq,
    "<": operator.lt,
}
_TASKS = "benchmarks.learning.tasks:"
_GOAL_TASKS = "benchmarks.hindsight.tasks:"
_PARTICLES = "pettingzoo:mpe2."
_MINATAR = "gym:benchmarks.learning.minatar_games:"


@attrs.frozen
class Case:
    """An algorithm with its preset on one environment.

    Attributes:
        target: A comparison and a number, which the median must satisfy, or with `most` all seeds but one.
        published: RL Baselines3 Zoo's return (benchmark.md, MIT licence), from one run on Stable-Baselines3.
        variant: For a case that tests a component, what sets it apart.
        page: Where the results of such a case stand.
    """

    algorithm: str
    env: str
    target: str | None = None
    published: str = ""
    measure: Measure = measures.RETURN
    seeds: int = 5
    most: bool = False
    overrides: tuple[str, ...] = ()
    variant: str = ""
    page: str = "algorithms/components.md"

    @property
    def name(self) -> str:
        """The folder of its runs, which cases that differ only in their measure share."""
        return re.sub("[:/ ]", "-", f"{self.algorithm}-{self.task} {self.variant}".strip())

    @property
    def task(self) -> str:
        """The environment, without the module of one that is defined here."""
        task = self.env.removeprefix(_TASKS).removeprefix(_GOAL_TASKS).removeprefix(_MINATAR)
        return task.removeprefix("gym:gymnasium_robotics:").removeprefix(_PARTICLES)

    def met(self, scores: Sequence[float]) -> bool:
        """Return whether `scores`, one for each seed, reach the target."""
        if self.target is None:
            return True
        sign, number = self.target.split()
        if self.most:
            return sum(not _HOLDS[sign](score, float(number)) for score in scores) <= 1
        return _HOLDS[sign](statistics.median(scores), float(number))


_TEXTBOOK = ("episodes=500", "algorithm.learning_rate=0.1", "algorithm.gamma=0.9", "algorithm.epsilon=0.1")
_SMALL_DQN = ("steps=60000", "algorithm.hidden=[64]", "algorithm.n_step=3", "algorithm.train_every=4")
_SMALL_SAC = ("steps=20000", "algorithm.hidden=[64,64]", "algorithm.batch_size=128")
_EXPLORING = ("steps=300000", "algorithm.entropy_weight=0.02")


def _with_and_without(
    algorithm: str, task: str, setting: str, targets: tuple[str, str], overrides: tuple[str, ...], most: bool = False
) -> tuple[Case, Case]:
    """Return a case that needs a component, and the same one without it, which must fail."""
    case = Case(algorithm, _TASKS + task, targets[1], overrides=overrides, variant=f"no {setting.split('=')[0]}")
    own = (*overrides, f"algorithm.{setting}")
    return attrs.evolve(case, target=targets[0], overrides=own, variant=setting, most=most), case


def _with_goals(algorithm: str, env: str, *overrides: str) -> Case:
    own = ("algorithm.hindsight=true", "algorithm.hidden=[64,64]", "log_info=[is_success]", *overrides)
    case = Case(algorithm, env, "≥ 0.9", measure=measures.GOALS_REACHED, overrides=own)
    return attrs.evolve(case, variant="hindsight", page="algorithms/goals.md")


def _with_limit(algorithm: str, *overrides: str) -> Case:
    own = ("algorithm.constraints.cost=2", "eval.episodes=1", *overrides)
    case = Case(algorithm, _TASKS + "Throttle", "≥ 0.95", measure=measures.SHARE_OF_OPTIMUM, overrides=own)
    return attrs.evolve(case, variant="constraints", page="algorithms/limits.md")


_STALE_ACTORS = ("deploy.type=AsyncMultiActorSingleLearnerDP", "deploy.worker_num=4")


def _particles(task: str, steps: int, target: str) -> tuple[Case, Case]:
    """Return MADDPG on a continuous task of `mpe2`, and MAPPO with as many `steps` as MADDPG's preset has."""
    own = ("env.kwargs.continuous_actions=true",)
    case = Case("maddpg", _PARTICLES + task, target, seeds=3, overrides=own, variant="continuous")
    case = attrs.evolve(case, page="algorithms/maddpg.md")
    budget = (f"steps={steps}", "eval.every=10000", "eval.episodes=32")
    short = ("env.number=8", "algorithm.rollout=64", "algorithm.gamma=0.95")
    return case, attrs.evolve(case, algorithm="mappo", target=None, overrides=(*own, *budget, *short))


def _self_play(algorithm: str, env: str, target: str | None, measure: Measure, *more: str) -> Case:
    case = Case(algorithm, env, target, measure=measure, seeds=3, overrides=("env.opponent=self", *more))
    return attrs.evolve(case, variant="self-play", page="self-play.md")


_FEW_HANDS = ("steps=100000", "eval.every=25000")
_FAST = "algorithm.learning_rate=1e-3"

CASES = (
    Case("q-learning", "CliffWalking-v1", "= 13", measure=measures.PATH_LENGTH, overrides=_TEXTBOOK),
    Case("q-learning", "CliffWalking-v1", measure=measures.TRAINING_RETURN, overrides=_TEXTBOOK),
    Case("q-learning", "FrozenLake-v1", "≥ 0.7", measure=measures.SUCCESS),
    Case("sarsa", "CliffWalking-v1", "> 13", measure=measures.PATH_LENGTH, overrides=_TEXTBOOK),
    Case("sarsa", "CliffWalking-v1", measure=measures.TRAINING_RETURN, overrides=_TEXTBOOK),
    Case("sarsa", "FrozenLake-v1", "≥ 0.7", measure=measures.SUCCESS),
    Case("dqn", "CartPole-v0", "> 180"),
    Case("dqn", "CartPole-v1", "≥ 475", "500 (50k)", measures.RETURN_OF_20, most=True),
    Case("dqn", "MountainCar-v0", "> -120", "-100.8 (120k)"),
    Case("dqn", "Acrobot-v1", "≥ -90", "-76.6 (100k)"),
    Case("c51", "CartPole-v1", "≥ 475", "481 (500k)"),
    Case("c51", "Acrobot-v1", "≥ -95", "-87.7 (500k)"),
    Case("qr-dqn", "CartPole-v1", "≥ 475", "500 (50k)"),
    Case("qr-dqn", "Acrobot-v1", "≥ -95", "-69.1 (100k)"),
    Case("pqn", "CartPole-v1", "≥ 475", "495 (500k)"),
    Case("pqn", "Acrobot-v1", "≥ -95", "-95.6 (500k)"),
    *(
        Case("pqn", f"{_MINATAR}MinAtar/{game}-v1", None, published, seeds=1, overrides=("steps=1000000",))
        for game, published in (("Breakout", "PPO: 50 (20M)"), ("Asterix", "71 (10M); PPO: 22 to 25 (20M)"))
    ),
    Case("own-dqn", "gym:CartPole-v0", "≥ 195", measure=measures.BEST_OF_EXAMPLE, most=True),
    Case("pg", "CartPole-v0", "≥ 195"),
    Case("ac", "CartPole-v0", "≥ 195"),
    Case("a2c", "CartPole-v1", "≥ 475", "500 (500k)"),
    Case("impala", "CartPole-v1", "≥ 475", overrides=_STALE_ACTORS),
    Case("ppo", "CartPole-v1", "≥ 475", "500 (100k)", measures.RETURN_OF_20, most=True),
    Case("ppo", "gym:Acrobot-v1", "> -100", "-73.5 (1M)", measures.RETURN_OF_20, most=True),
    Case("ppo", "Pendulum-v1", published="-172.2 (100k)"),
    Case("ppo", "LunarLander-v3", "≥ 230", "242.1 (1M, v2)"),
    Case("ppo", "HalfCheetah-v5", "≥ 3000", "5,819 (1M, v3)", seeds=1),
    Case("ppo", "Hopper-v5", seeds=1),
    Case("ppo", "MiniGrid-DoorKey-8x8-v0", "≥ 0.9", seeds=3),
    Case("ddpg", "Pendulum-v1", "≥ -170", "-152.1 (20k)"),
    Case("td3", "Pendulum-v1", "≥ -170", "-151.9 (20k)"),
    Case("td3", "MountainCarContinuous-v0", "≥ 90", "93.5 (300k)"),
    Case("sac", "Pendulum-v1", "≥ -170", "-157.0 (20k)"),
    Case("sac", "MountainCarContinuous-v0", "≥ 90", "94.7 (50k)"),
    Case("tqc", "Pendulum-v1", "≥ -170", "-151 (20k)"),
    Case("tqc", "LunarLanderContinuous-v3", "≥ 250", "278 (500k, v2)", seeds=3),
    Case("crossq", "Pendulum-v1", "≥ -170"),
    Case("crossq", "LunarLanderContinuous-v3", "≥ 250", seeds=3),
    *(Case(name, "tag", "≥ 3", measure=measures.CATCH_SPEED, seeds=3) for name in ("mappo", "qmix")),
    *(
        Case(name, f"smac-sim:{map_}", "≥ 0.9", measure=measures.WIN_RATE, seeds=3)
        for name in ("mappo", "qmix")
        for map_ in ("3m", "2s3z")
    ),
    Case("coma", "smac-sim:3m", "≥ 0.8", measure=measures.WIN_RATE, seeds=3),
    *_particles("simple_spread_v4", 50_000, "≥ -22"),
    *_particles("simple_speaker_listener_v4", 30_000, "≥ -20"),
    *_with_and_without("dqn", "CartPolePositions", "memory=32", ("≥ 400", "< 400"), (*_SMALL_DQN, _FAST)),
    *_with_and_without("sac", "PendulumAngle", "memory=32", ("≥ -250", "< -250"), (*_SMALL_SAC, _FAST)),
    *_with_and_without("ppo", "DeepSea", "bonus=rnd", ("= 1", "= 0"), _EXPLORING, most=True),
    _with_goals("dqn", _GOAL_TASKS + "BitFlipping", "steps=100000"),
    _with_goals(
        "sac", "gym:gymnasium_robotics:FetchReach-v4", "steps=4000", "eval.every=2000", "algorithm.gamma=0.95", _FAST
    ),
    _self_play("ppo", "pettingzoo:tictactoe", "< 0.02", measures.LOSSES_TO_MINIMAX),
    _self_play("ppo", "pettingzoo:leduc_holdem", "< 1.472", measures.EXPLOITABILITY, *_FEW_HANDS),  # random play's
    _self_play("ppo", "pettingzoo:leduc_holdem", None, measures.GREEDY_EXPLOITABILITY, *_FEW_HANDS),
    _self_play("dqn", "tictactoe", "> 200", measures.ELO, "steps=60000", "eval.every=20000"),
    _self_play("ppo", "tag", "> 200", measures.ELO, "steps=300000", "eval.every=100000"),
    _with_limit("ppo", "steps=200000"),
    _with_limit("sac", *_SMALL_SAC),
)
