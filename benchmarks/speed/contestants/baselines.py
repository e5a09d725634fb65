"""What Stable-Baselines3 and SBX share: one interface, under the same argument names."""

# mypy: disable-error-code="import-not-found"

import math
from typing import Any

from benchmarks.speed.contestants.protocol import Clock, Job, require

_NAMES = {
    "gamma": "gamma",
    "learning_rate": "learning_rate",
    "rollout": "n_steps",
    "epochs": "n_epochs",
    "batch_size": "batch_size",
    "gae_lambda": "gae_lambda",
    "clip": "clip_range",
    "entropy_weight": "ent_coef",
    "value_weight": "vf_coef",
    "normalize_advantages": "normalize_advantage",
    "buffer_size": "buffer_size",
    "learning_starts": "learning_starts",
    "gradient_steps": "gradient_steps",
    "tau": "tau",
    "target_every": "target_update_interval",
    "policy_delay": "policy_delay",
}


def class_name(settings: dict[str, Any]) -> str:
    """Return what both call the algorithm."""
    return {"crossq": "CrossQ"}.get(settings["type"], settings["type"].upper().replace("-", ""))


def learn(cls: Any, policy: Any, networks: dict[str, Any], job: Job, clock: Clock, clips_dqn: bool) -> None:
    """Train the algorithm `cls`. `networks` is added to its `policy_kwargs`."""
    from stable_baselines3.common.callbacks import BaseCallback

    from benchmarks.speed.contestants.vector import vector_env

    settings, copies = job.config["algorithm"], job.config["env"]["number"]
    env = vector_env(job.config["env"], job.config["seed"])
    model = cls(
        policy,
        env,
        policy_kwargs={"net_arch": settings["hidden"], **networks},
        seed=job.config["seed"],
        device="cpu",
        **_arguments(settings, copies, env.action_space.shape, clips_dqn),
    )
    # Their PPO counts epochs, not minibatches.
    per_count = math.ceil(settings["rollout"] * copies / settings["batch_size"]) if "epochs" in settings else 1

    class Marks(BaseCallback):
        going = True

        def _on_rollout_start(self) -> None:
            self.going = clock.mark(model.num_timesteps, model._n_updates * per_count)

        def _on_step(self) -> bool:
            return self.going

    model.learn(job.steps, Marks(), log_interval=None)


def _arguments(settings: dict[str, Any], copies: int, action_shape: tuple[int, ...], clips_dqn: bool) -> dict[str, Any]:
    import numpy as np
    from stable_baselines3.common.noise import NormalActionNoise

    kind = settings["type"]
    arguments = {theirs: settings[ours] for ours, theirs in _NAMES.items() if ours in settings}
    if kind in ("ppo", "a2c") or (kind == "dqn" and clips_dqn):
        arguments["max_grad_norm"] = settings["max_grad_norm"] or math.inf
    elif kind != "dqn":
        require(settings, max_grad_norm=0)
    if "train_every" in settings:
        arguments["train_freq"] = settings["train_every"] // copies
    if "noise_scale" in settings:
        scale = np.full(action_shape, settings["noise_scale"])
        arguments["action_noise"] = NormalActionNoise(np.zeros(action_shape), scale)
    if settings.get("hindsight"):  # by default, both relabel 80% of a batch with future goals
        from stable_baselines3 import HerReplayBuffer

        arguments["replay_buffer_class"] = HerReplayBuffer
    if "epsilon" in settings:
        require(settings, double=False)
        epsilon = settings["epsilon"]
        arguments["exploration_initial_eps"], arguments["exploration_final_eps"] = epsilon["start"], epsilon["end"]
        arguments["exploration_fraction"] = epsilon["fraction"]
    return arguments
