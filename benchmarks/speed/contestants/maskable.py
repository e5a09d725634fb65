"""MaskablePPO from SB3-Contrib, which reads an environment's `action_masks()`."""

# mypy: disable-error-code="import-not-found"

from benchmarks.speed.contestants import sb3
from benchmarks.speed.contestants.protocol import Clock, Job, compete


def train(job: Job, clock: Clock) -> None:
    from sb3_contrib import MaskablePPO

    sb3.train(job, clock, MaskablePPO)


if __name__ == "__main__":
    compete(train, ["sb3-contrib", "stable-baselines3", "torch", "gymnasium"])
