"""Stores small runs in the present format, beside those that are stored already: `python make.py`."""

import json
import os
import shutil
from pathlib import Path

import numpy as np

import msrl_compress
import msrl_core
import msrl_tune
from msrl_core.state.checkpoint import FORMAT_VERSION

FOLDER = Path(f"format-{FORMAT_VERSION}")  # relative, since a study records its own path
SHARED = {"preset": False, "steps": 128, "eval": {"every": 0}}
REPLAY = {"hidden": [8], "buffer_size": 64, "batch_size": 8, "learning_starts": 32}
ROLLOUT = {"hidden": [8], "rollout": 32, "batch_size": 16}
TEAM = {"type": "msrl_core.testing.tasks:TeamMatch", "number": 1}
RUNS = {
    "q-learning": {"algorithm": "q-learning", "env": "msrl_core.testing.tasks:Match", "eval": {"every": 64}},
    "dqn": {"algorithm": {"type": "dqn", **REPLAY}, "env": "CartPole-v1"},
    "ppo": {
        "algorithm": {"type": "ppo", **ROLLOUT, "normalize_observations": True},
        "env": {"type": "Pendulum-v1", "number": 1},
    },
    "image": {
        "algorithm": {"type": "pg", "hidden": [4], "baseline": False, "rollout": 8},
        "env": "sample_parts:Pictured",
    },
    "recurrent": {
        "algorithm": {"type": "ppo", **ROLLOUT, "memory": 4, "sequence": 4},
        "env": {"type": "gym:CartPole-v1", "number": 1},
        "eval": {"every": 64, "episodes": 2},
    },
    "network": {"algorithm": {"type": "dqn", **REPLAY, "network": "sample_parts:Features"}, "env": "CartPole-v1"},
    "sac": {"algorithm": {"type": "sac", **REPLAY, "normalize_rewards": True}, "env": "Pendulum-v1"},
    "mappo": {"algorithm": {"type": "mappo", **ROLLOUT}, "env": TEAM},
    "qmix": {"algorithm": {"type": "qmix", **REPLAY, "batch_size": 4, "memory": 4}, "env": TEAM},
}
STUDY = {
    "algorithm": {"type": "dqn", **REPLAY},
    "env": "CartPole-v1",
    "steps": 128,
    "preset": False,
    "eval": {"every": 64, "episodes": 2},
    "tune": {"trials": 2, "space": {"algorithm": {"learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}}}},
}


def write_answers(run):
    """Note what the agent of `run` answers to eight random observations."""
    agent, generator = msrl_core.load(run), np.random.default_rng(0)
    space = agent.spaces.observation
    rows = [space.leaves(space.sample(generator)) for _ in range(8)]
    seen = space.assemble(map(np.array, zip(*rows, strict=True)))
    mask = agent.spaces.mask and np.ones((8, *agent.spaces.mask.shape), bool)
    answers = {"observations": seen, "mask": mask, "actions": agent.predict(seen, mask)}
    if agent.memory_size:
        answers["actions"], answers["memory"] = answers["actions"]
    for query, name in (("value", "values"), ("probabilities", "probabilities")):
        try:
            answers[name] = getattr(agent, query)(seen, mask)
        except msrl_core.InputError:
            continue
    Path(run, "expected.json").write_text(json.dumps(answers, default=np.ndarray.tolist) + "\n")


os.chdir(Path(__file__).parent)
for name, config in RUNS.items():
    if not (FOLDER / name).exists():
        write_answers(msrl_core.train(SHARED | config, out=FOLDER / name, progress=False))
if not (FOLDER / "compressed").exists():
    msrl_compress.compress(FOLDER / "ppo", ["quantize"], FOLDER / "compressed", states=200, episodes=2)
    write_answers(FOLDER / "compressed")
if not (FOLDER / "study").exists():
    msrl_tune.tune(STUDY, out=FOLDER / "study", workers=1, progress=False)
for pattern in ("tensorboard", "*.png", ".lock"):
    for unwanted in list(FOLDER.rglob(pattern)):
        shutil.rmtree(unwanted) if unwanted.is_dir() else unwanted.unlink()
