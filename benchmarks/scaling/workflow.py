"""What surrounds training: evaluation, logs, comparisons, data sets, predictions, exports and tuning.

A case whose name begins with `msrl-` times a command from its launch to its exit. The others time Python calls.
"""

import itertools
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import msrl_core
from benchmarks.scaling.case import Case, Meter

_TASKS = "benchmarks.scaling.tasks:"
_LENGTH = 20
_ENV = {"type": _TASKS + "Noise", "kwargs": {"length": _LENGTH}}
_ENV_WORDS = f"{_TASKS}Noise env.kwargs.length={_LENGTH}"
_DATA: dict[str, Any] = {
    "observation": "sensor*",
    "action": "valve",
    "reward": "gain",
    "episode": "lot",
    "step": "time",
}
_DATA_WORDS = " ".join(f"data.{key}={value}" for key, value in _DATA.items())
_CALLS = 2000


def _train(settings: dict[str, Any] | None = None, out: str = "run", **options: Any) -> None:
    config = {"algorithm": "ppo", "env": _ENV, "steps": 4096, "seed": 0}
    msrl_core.train(config | (settings or {}), out=out, progress=False, **options)


def _command(size: int, dimension: str, words: str, prepare: Callable[[int], object] | None = None) -> Case:
    def work(size: int, meter: Meter) -> int:
        meter.command(words.format(size))
        return 1

    return Case(size, dimension, "command", work, prepare)


def _run(_: int) -> None:
    _train()


def _wide_run(width: int) -> None:
    _train({"algorithm.hidden": [width, width], "steps": 64, "eval.every": 0})


def _seeds(count: int) -> None:
    _train()
    for seed in range(count):
        shutil.copytree("run", f"seeds/seed-{seed}")


def _killed_run(episodes: int) -> None:
    """Leave a run whose log has that many episodes, and ends in a half-written row after its checkpoint."""
    _train({"algorithm": "q-learning", "env": "FrozenLake-v1"})
    steps, returns = np.linspace(1, 4096, episodes, dtype=int), np.random.default_rng(0).normal(size=episodes)
    rows = "".join(f"{step},{total:.8g},{_LENGTH}\n" for step, total in zip(steps, returns, strict=True))
    Path("run/episodes.csv").write_text(f"step,return,length\n{rows}5000,1,{_LENGTH}\n5020,")


def _logs(rows: int, sensors: int = 10, length: int = _LENGTH) -> Any:
    """Return a DataFrame as a plant's historian gives one, with text for its episodes and times."""
    import pandas as pd  # type: ignore[import-untyped]

    generator = np.random.default_rng(0)
    names = [*(f"sensor{index}" for index in range(sensors)), "valve", "gain"]
    frame = pd.DataFrame(generator.random((rows, len(names))).round(3), columns=names)
    times = pd.date_range("2020-01-01", periods=rows, freq="min").astype(str)
    return frame.assign(lot=[f"lot-{row // length}" for row in range(rows)], time=times)


def _parquet(rows: int) -> None:
    _logs(rows).to_parquet("logs.parquet")


def _cloned(rows: int) -> None:
    _parquet(rows)
    config = {"algorithm": "bc", "data": {"path": _logs(1000), **_DATA}, "updates": 100}
    msrl_core.train(config, out="run", progress=False)


def _minari(episodes: int) -> None:
    import msrl_data

    msrl_data.write_data(msrl_data.read_data(_logs(episodes * _LENGTH), **_DATA), "minari")


def _read(path: Callable[[], Any], meter: Meter, **settings: Any) -> Any:
    from msrl_data import read_data

    source = path()
    meter.start()
    return read_data(source, **settings)


def _read_frame(rows: int, meter: Meter) -> int:
    import pandas as pd

    return len(_read(lambda: pd.read_parquet("logs.parquet"), meter, **_DATA))


def _evaluations(count: int, meter: Meter) -> int:
    """Evaluate on other settings than training's, so often that training takes next to no time."""
    settings = {"eval.every": 16, "eval.env.kwargs.length": _LENGTH + 1}
    _train(settings | {"steps": 16}, "first")
    meter.start()
    _train(settings | {"steps": 16 * count})
    return count


def _compare(episodes: int, meter: Meter) -> int:
    import msrl_compare

    contestants: list[Any] = ["run", lambda observation: int(observation[0] > 0), "random"]
    msrl_compare.compare(contestants, episodes=2, checkpoints=["best"], progress=False)
    meter.start()
    str(msrl_compare.compare(contestants, episodes=episodes, checkpoints=["best"], progress=False))
    return episodes * len(contestants)


def _held_out(rows: int, meter: Meter) -> int:
    """Score a recurrent policy on the last tenth of one unbroken log, ten times."""
    data = {**_DATA, "path": _logs(rows, length=rows)}
    config = {"algorithm": {"type": "bc", "memory": 64, "hidden": [64]}, "data": data, "eval": {"every": 1}}
    msrl_core.train(config, {"updates": 1}, progress=False)
    meter.start()
    msrl_core.train(config, {"updates": 10}, progress=False)
    return rows


def _predict_batch(rows: int, meter: Meter) -> int:
    agent = msrl_core.load("run")
    batch = agent.spaces.observation.with_batch(rows).sample(np.random.default_rng(0))
    agent.predict(batch)
    meter.start()
    for _ in range(10):
        agent.predict(batch)
    return 10 * rows


def _predict_team(_: int, meter: Meter) -> int:
    agent = msrl_core.load("run")
    observation = agent.spaces.observation.sample(np.random.default_rng(0))
    mask = ~agent.spaces.mask.zeros() if agent.spaces.mask else None
    _, memory = agent.predict(observation, mask)
    meter.start()
    for _ in range(_CALLS):
        _, memory = agent.predict(observation, mask, memory)
    return _CALLS


def _team(agents: int) -> None:
    env = {"type": f"pettingzoo:{_TASKS}crowd_parallel", "kwargs": {"agents": agents}, "shared_reward": True}
    config = {"algorithm": {"type": "mappo", "memory": 64}, "env": env, "steps": 16, "eval": {"every": 0}}
    msrl_core.train(config, out="run", progress=False)


def _track(names: int, meter: Meter) -> int:
    """Log that many metrics of a user's own at each iteration, through a tracker whose client does nothing."""
    from msrl_core.utils.callback import Callback, CallbackParam
    from msrl_trackers.base import Point, Tracker

    counter = itertools.count()

    class Idle(Tracker):
        library = "json"

        def open(self, *_: Any) -> dict[str, str]:
            return {}

        def send(self, points: Sequence[Point]) -> None:
            for _ in points:
                next(counter)

        def close(self, outcome: str) -> None:
            pass

    class Gauges(Callback):
        def iteration_end(self, params: CallbackParam) -> None:
            params.record({f"gauge/{index}": index for index in range(names)}, now=True)

    settings = {"algorithm": "q-learning", "env": "CliffWalking-v1", "eval.every": 0}
    _train(settings, "first")
    meter.start()
    _train(settings | {"steps": 500_000}, callbacks=[Gauges(), Idle()])
    return next(counter)


CASES = {
    "evaluations": Case(100, "evaluations", "evaluation", _evaluations),
    "msrl-eval": _command(1000, "episodes", "eval run --episodes {}", _run),
    "msrl-plot": _command(100_000, "episodes", "plot run", _killed_run),
    "msrl-resume": _command(100_000, "episodes", "train --resume run steps=8192", _killed_run),
    "tracker": Case(20, "metrics", "value", _track),
    "compare": Case(200, "episodes", "episode", _compare, _run),
    "msrl-compare": _command(5, "seeds", "compare seeds random --out page.html", _seeds),
    "msrl-record": _command(1000, "episodes", f"record random {_ENV_WORDS} --episodes {{}} --out minari"),
    "read-minari": Case(1000, "episodes", "episode", lambda _, meter: _read(lambda: "minari", meter).episodes, _minari),
    "read-frame": Case(100_000, "rows", "row", _read_frame, _parquet),
    "msrl-check-rows": _command(
        100_000, "rows", f"check logs.csv {_DATA_WORDS}", lambda rows: _logs(rows).to_csv("logs.csv")
    ),
    "msrl-check-columns": _command(
        30, "columns", f"check logs.csv {_DATA_WORDS}", lambda sensors: _logs(20_000, sensors).to_csv("logs.csv")
    ),
    "msrl-train-bc": _command(100_000, "rows", f"train bc data.path=logs.parquet {_DATA_WORDS} updates=100", _parquet),
    "held-out": Case(100_000, "rows", "row", _held_out),
    "msrl-eval-data": _command(100_000, "rows", "eval run --data logs.parquet", _cloned),
    "predict-dict": Case(10_000, "rows", "row", _predict_batch, lambda _: _train({"env.kwargs.keys": 3})),
    "predict-team": Case(5, "agents", "call", _predict_team, _team),
    "msrl-export-onnx": _command(100, "units a layer", "export run --out policy.onnx", _wide_run),
    "msrl-export-c": _command(100, "units a layer", "export run --out policy.h", _wide_run),
    "msrl-compress": _command(100, "units a layer", "compress run quantize", _wide_run),
    "msrl-tune": _command(10, "trials", "tune q-learning FrozenLake-v1 steps=5000 tune.trials={} --workers 1"),
    "msrl-seeds": _command(2, "seeds", f"train ppo {_ENV_WORDS} steps=4096 seeds=1..{{}} --workers 1"),
}
