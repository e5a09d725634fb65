"""Stable-Baselines3 or SBX with RL Zoo's settings: LIBRARY TASK SEED."""

# mypy: disable-error-code="import-not-found"

import importlib
import sys
from typing import Any

from benchmarks.commands.contestants.criterion import TASKS
from benchmarks.speed.contestants.pytorch import set_up

_CARTPOLE = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
_FALLING = {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}
_LANDER = {"n_steps": 1024, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01}
_HOPPER = {"n_steps": 512, "batch_size": 32, "n_epochs": 5, "gamma": 0.999, "gae_lambda": 0.99, "max_grad_norm": 0.7}
_HOPPER |= {"learning_rate": 9.80828e-05, "ent_coef": 0.00229519, "vf_coef": 0.835671}
_ZOO: dict[str, tuple[int, int, bool, dict[str, Any]]] = {
    "CartPole-v1": (100_000, 8, False, _CARTPOLE | _FALLING),
    "Acrobot-v1": (1_000_000, 16, True, {"n_steps": 256, "n_epochs": 4, "gae_lambda": 0.94}),
    "Pendulum-v1": (20_000, 1, False, {"learning_rate": 1e-3}),
    "LunarLander-v3": (1_000_000, 16, False, _LANDER),
    "Hopper-v5": (1_000_000, 1, True, _HOPPER),
}
"""The budget, the copies, whether to normalise, and the algorithm's arguments."""


def solve(library: str, name: str, seed: int) -> None:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecNormalize, sync_envs_normalization

    set_up(threads=1)  # the fastest for networks this small
    task, (budget, copies, normalises, settings) = TASKS[name], _ZOO[name]
    env, trials = make_vec_env(name, copies, seed), make_vec_env(name, task.episodes, seed + copies)
    if normalises:
        env, trials = VecNormalize(env, gamma=settings.get("gamma", 0.99)), VecNormalize(trials, False)
    if name == "Hopper-v5":
        relu = importlib.import_module("flax.linen").relu if library == "sbx" else sys.modules["torch"].nn.ReLU
        networks = {"log_std_init": -2, "ortho_init": False, "activation_fn": relu, "net_arch": [256, 256]}
        settings = settings | {"policy_kwargs": networks}
    algorithm = getattr(importlib.import_module(library), task.algorithm.upper())
    model = algorithm("MlpPolicy", env, seed=seed, device="cpu", **settings)

    class StopWhenSolved(BaseCallback):
        going = True

        def _on_rollout_start(self) -> None:  # after the updates, where the others evaluate
            steps = model.num_timesteps
            if steps and not steps % task.every:
                if normalises:
                    sync_envs_normalization(env, trials)
                self.going = evaluate_policy(model, trials, task.episodes)[0] < task.score
                if not self.going:
                    print(steps)

        def _on_step(self) -> bool:
            return self.going

    model.learn(budget, StopWhenSolved(), log_interval=None)


if __name__ == "__main__":
    solve(sys.argv[1], sys.argv[2], int(sys.argv[3]))
