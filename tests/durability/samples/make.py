"""Stores small runs in the present checkpoint format. Run it when the format changes, and keep the older ones."""

import json
import shutil
from pathlib import Path

import numpy as np

import msrl_core
from msrl_core.checkpoint import FORMAT_VERSION

SHARED = {"preset": False, "steps": 128, "eval": {"every": 0}}
RUNS = {
    "q-learning": {"algorithm": "q-learning", "env": "msrl_core.testing.tasks:Match", "eval": {"every": 64}},
    "dqn": {
        "algorithm": {"type": "dqn", "hidden": [8], "buffer_size": 64, "batch_size": 8, "learning_starts": 32},
        "env": "CartPole-v1",
    },
    "ppo": {
        "algorithm": {"type": "ppo", "hidden": [8], "rollout": 32, "batch_size": 16, "normalize_observations": True},
        "env": {"type": "Pendulum-v1", "number": 1},
    },
}

for name, config in RUNS.items():
    out = Path(__file__).with_name(f"format-{FORMAT_VERSION}") / name
    agent = msrl_core.load(msrl_core.train(SHARED | config, out=out, progress=False))
    generator = np.random.default_rng(0)
    space = agent.spaces.observation
    seen = np.array([space.sample(generator) for _ in range(8)])
    answers = {"observations": seen, "actions": agent.predict(seen), "values": agent.value(seen)}
    (out / "expected.json").write_text(json.dumps({key: array.tolist() for key, array in answers.items()}) + "\n")
    shutil.rmtree(out / "tensorboard", ignore_errors=True)
    for unwanted in ("curve.png", ".lock"):
        (out / unwanted).unlink(missing_ok=True)
