"""Stable-Baselines3, on PyTorch."""

# mypy: disable-error-code="import-not-found"

from typing import Any

from benchmarks.speed.contestants.baselines import class_name, learn
from benchmarks.speed.contestants.protocol import Clock, Job, compete, require
from benchmarks.speed.contestants.pytorch import activation, set_up
from benchmarks.speed.contestants.tasks import is_image, make_env


def train(job: Job, clock: Clock, cls: Any = None) -> None:
    import stable_baselines3

    settings, space = job.config["algorithm"], make_env(job.config["env"]).observation_space
    set_up(job.threads)
    networks = {"activation_fn": activation(settings)}
    policy: Any = "MultiInputPolicy" if space.shape is None else "CnnPolicy" if is_image(space) else "MlpPolicy"
    if settings.get("memory"):
        from sb3_contrib import RecurrentPPO

        from benchmarks.speed.contestants.recurrent import GRUPolicy

        require(settings, sequence=settings["rollout"])  # It cuts sequences only at episodes and minibatches.
        cls, policy, networks["width"] = RecurrentPPO, GRUPolicy, settings["memory"]
    elif settings["type"] in ("qr-dqn", "tqc", "crossq"):
        import sb3_contrib

        cls = getattr(sb3_contrib, class_name(settings))
        networks |= {"n_quantiles": settings["atoms"]} if "atoms" in settings else {}
    elif is_image(space) and settings["type"] == "ppo":
        networks["share_features_extractor"] = False
    learn(cls or getattr(stable_baselines3, class_name(settings)), policy, networks, job, clock, clips_dqn=True)


if __name__ == "__main__":
    compete(train, ["stable-baselines3", "sb3-contrib", "torch", "gymnasium"])
