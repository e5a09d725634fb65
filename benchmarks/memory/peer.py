"""Trains SB3-Contrib's RecurrentPPO on one task, and prints its score and its seconds. It runs in the peer's Python."""

# mypy: disable-error-code="import-not-found"

import json
import sys
import time

import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy


def main() -> None:
    job = json.loads(sys.argv[1])
    settings, task, seed = job["algorithm"], job["env"]["type"].removeprefix("gym:"), job["seed"]
    torch.set_num_threads(1)
    start = time.perf_counter()
    model = RecurrentPPO(
        "MlpLstmPolicy",
        make_vec_env(task, job["env"]["number"], seed),
        learning_rate=settings["learning_rate"],
        n_steps=settings["rollout"],
        batch_size=settings["batch_size"],
        n_epochs=settings["epochs"],
        policy_kwargs={"lstm_hidden_size": settings["memory"]["width"], "net_arch": settings["hidden"]},
        seed=seed,
    ).learn(job["steps"])
    seconds = time.perf_counter() - start
    score, _ = evaluate_policy(model, make_vec_env(task, 10, seed + 10_000), job["episodes"])
    print(json.dumps([float(score), seconds]))


if __name__ == "__main__":
    main()
