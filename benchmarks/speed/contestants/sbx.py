"""SBX: the interface of Stable-Baselines3, with updates in JAX."""

# mypy: disable-error-code="import-not-found"

from benchmarks.speed.contestants.baselines import learn
from benchmarks.speed.contestants.protocol import Clock, Job, compete, require


def train(job: Job, clock: Clock) -> None:
    import jax
    import sbx

    settings = job.config["algorithm"]
    if settings["type"] == "dqn":  # It reads only the first size, and always builds two layers.
        require(settings, hidden=settings["hidden"][:1] * 2)
    learn(sbx, getattr(jax.nn, settings["activation"]), job, clock, clips_dqn=False)


if __name__ == "__main__":
    compete(train, ["sbx-rl", "jax", "gymnasium"])
