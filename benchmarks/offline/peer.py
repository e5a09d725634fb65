"""Trains d3rlpy in its own environment. It reads one job as JSON from each line, and answers with a line."""

# mypy: disable-error-code="import-not-found"

import json
import sys
import time
from pathlib import Path
from typing import Any

import d3rlpy
import gymnasium
import h5py
import numpy as np
import torch
from d3rlpy import algos, preprocessing

from benchmarks.offline.scoring import mean_return


def read(path: str, env: Any) -> Any:
    """Return the episodes of a Minari data set. d3rlpy keeps no final observations."""
    with h5py.File(Path(path, "data", "main_data.hdf5")) as file:
        episodes = [{key: group[key][()] for key in group if key != "infos"} for group in file.values()]
    columns = {key: np.concatenate([episode[key] for episode in episodes]) for key in episodes[0]}
    observations = np.concatenate([episode["observations"][:-1] for episode in episodes]).astype(np.float32)
    ends = columns["terminations"], columns["truncations"] & ~columns["terminations"]
    discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
    kind = d3rlpy.ActionSpace.DISCRETE if discrete else d3rlpy.ActionSpace.CONTINUOUS
    return d3rlpy.dataset.MDPDataset(observations, columns["actions"], columns["rewards"], *ends, action_space=kind)


def configure(job: dict[str, Any], env: Any, data: Any) -> Any:
    """Return d3rlpy's counterpart, with msrl's sizes, rates and scaling. The rest are its own defaults."""
    name, rate, layers = job["algorithm"], job["learning_rate"], d3rlpy.models.VectorEncoderFactory(job["hidden"])
    decay = d3rlpy.optimizers.CosineAnnealingLRFactory(job["updates"])
    adam = d3rlpy.optimizers.AdamFactory(lr_scheduler_factory=decay)
    shared = {"batch_size": job["batch_size"], "observation_scaler": preprocessing.StandardObservationScaler()}
    single = {"learning_rate": rate, "optim_factory": adam, "encoder_factory": layers}
    if isinstance(env.action_space, gymnasium.spaces.Discrete):
        if name == "bc":
            return algos.DiscreteBCConfig(**shared, **single)
        return algos.DiscreteCQLConfig(**shared, **single, target_update_interval=round(1 / job["tau"]))
    shared["action_scaler"] = preprocessing.MinMaxActionScaler(env.action_space.low, env.action_space.high)
    if name == "bc":
        return algos.BCConfig(**shared, **single)
    rewards = np.concatenate([episode.rewards for episode in data.episodes])
    scale = 1 / float(max(rewards.std(), abs(rewards.mean())))
    shared |= {"tau": job["tau"], "reward_scaler": preprocessing.MultiplyRewardScaler(scale)}
    shared |= {f"{part}_{key}": value for part in ("actor", "critic") for key, value in single.items()}
    if name == "implicit-q":
        return algos.IQLConfig(**shared, value_encoder_factory=layers)
    if name == "cql":  # with a fixed weight, as in its reproduction of the paper
        weight, samples = job["conservative_weight"], job["action_samples"]
        return algos.CQLConfig(**shared, conservative_weight=weight, n_action_samples=samples, alpha_learning_rate=0)
    return {"td3-bc": algos.TD3PlusBCConfig, "awac": algos.AWACConfig}[name](**shared)


def run(job: dict[str, Any]) -> dict[str, float]:
    d3rlpy.seed(job["seed"])
    env, times = gymnasium.make(job["env"]), []
    data = read(job["data"], env)
    learner = configure(job, env, data).create(device="cpu:0")
    learner.fit(
        data,
        n_steps=job["updates"],
        n_steps_per_epoch=job["updates"],
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
        callback=lambda *_: times.append(time.perf_counter()),
    )
    first = len(times) // 5
    rate = (len(times) - 1 - first) / (times[-1] - times[first])
    return {"score": mean_return(learner.predict, job["env"], job["episodes"]), "rate": rate}


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    answers, sys.stdout = sys.stdout, sys.stderr  # d3rlpy logs to standard output
    d3rlpy.logging.LOG.info = d3rlpy.logging.LOG.debug = lambda *_, **__: None
    for line in sys.stdin:
        print(json.dumps(run(json.loads(line))), file=answers, flush=True)
