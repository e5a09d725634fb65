"""RLlib's PPO on PyTorch, with remote env runners and a local learner, on the same private Ray that msrl starts."""

# mypy: disable-error-code="import-not-found"

import os
import runpy
from pathlib import Path
from typing import Any

from benchmarks.speed.contestants.protocol import Clock, Job, compete, require
from benchmarks.speed.contestants.pytorch import set_up

_PRIVATE = Path(__file__).parents[2] / "plugins/msrl-deploy-ray/msrl_deploy_ray/private.py"


def configure(job: Job) -> Any:
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

    settings, env, workers = job.config["algorithm"], job.config["env"], job.config["deploy"]["worker_num"]
    require(settings, type="ppo", normalize_advantages=True, normalize_observations=False, normalize_rewards=False)
    model = DefaultModelConfig(
        fcnet_hiddens=settings["hidden"], fcnet_activation=settings["activation"], vf_share_layers=False
    )
    config = PPOConfig().environment(env["type"].removeprefix("gym:")).rl_module(model_config=model)
    config.env_runners(
        num_env_runners=workers,
        num_envs_per_env_runner=env["number"] // workers,
        rollout_fragment_length=settings["rollout"],
    )
    return config.debugging(seed=job.config["seed"]).training(
        train_batch_size_per_learner=settings["rollout"] * env["number"],
        minibatch_size=settings["batch_size"],
        num_epochs=settings["epochs"],
        lr=settings["learning_rate"],
        gamma=settings["gamma"],
        lambda_=settings["gae_lambda"],
        clip_param=settings["clip"],
        entropy_coeff=settings["entropy_weight"],
        vf_loss_coeff=settings["value_weight"],
        grad_clip=settings["max_grad_norm"],
        use_kl_loss=False,
    )


def train(job: Job, clock: Clock) -> None:
    os.environ["HOME"] = str(Path.cwd())  # RLlib makes a folder there for each run
    import ray
    from torch.optim.optimizer import register_optimizer_step_post_hook

    set_up(job.threads or 1)  # its fastest for networks this small
    updates: list[None] = []
    register_optimizer_step_post_hook(lambda *_: updates.append(None))
    with runpy.run_path(str(_PRIVATE))["private_ray"](job.config["deploy"]["worker_num"]) as address, ray.init(address):
        algorithm, steps = configure(job).build_algo(), 0
        while steps < job.steps and clock.mark(steps, len(updates)):
            steps = int(algorithm.train()["num_env_steps_sampled_lifetime"])
        algorithm.stop()


if __name__ == "__main__":
    compete(train, ["ray", "torch", "gymnasium"], settling=2)
