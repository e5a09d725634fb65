"""SBX: the interface of Stable-Baselines3, with updates in JAX."""

# mypy: disable-error-code="import-not-found"

from benchmarks.speed.contestants.baselines import class_name, learn
from benchmarks.speed.contestants.nature import IMAGE_FEATURES
from benchmarks.speed.contestants.protocol import Clock, Job, compete, require
from benchmarks.speed.contestants.tasks import is_image, make_env


def train(job: Job, clock: Clock) -> None:
    import jax
    import sbx
    from sbx.common.jax_layers import NatureCNN

    settings, policy = job.config["algorithm"], "MlpPolicy"
    networks = {"activation_fn": getattr(jax.nn, settings["activation"])}
    image = is_image(make_env(job.config["env"]).observation_space)
    if image and settings["type"] == "dqn":  # Its one size is that of the encoder's last layer.
        require(settings, hidden=[])
        policy, networks["net_arch"] = "CnnPolicy", [IMAGE_FEATURES]
    elif image:  # With CnnPolicy, actor and critic would share an encoder.
        require(settings, type="ppo")
        networks["features_extractor_class"] = NatureCNN
    elif settings["type"] == "dqn":  # It reads only the first size, and always builds two layers.
        require(settings, hidden=settings["hidden"][:1] * 2)
    learn(getattr(sbx, class_name(settings)), policy, networks, job, clock, clips_dqn=False)


if __name__ == "__main__":
    compete(train, ["sbx-rl", "jax", "gymnasium"])
