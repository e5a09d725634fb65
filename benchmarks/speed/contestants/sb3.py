"""Stable-Baselines3, on PyTorch."""

# mypy: disable-error-code="import-not-found"

from typing import Any

from benchmarks.speed.contestants.baselines import learn
from benchmarks.speed.contestants.protocol import Clock, Job, compete


def train(job: Job, clock: Clock, library: Any = None) -> None:
    import stable_baselines3
    import torch

    torch.set_num_threads(job.threads)
    torch.distributions.Distribution.set_default_validate_args(False)
    activation = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[job.config["algorithm"]["activation"]]
    learn(library or stable_baselines3, activation, job, clock, clips_dqn=True)


if __name__ == "__main__":
    compete(train, ["stable-baselines3", "torch", "gymnasium"])
