"""PPO of Stable-Baselines3 or SBX, named by the first argument, with RL Zoo's settings for the task."""

# mypy: disable-error-code="import-not-found"

import importlib
import sys

from benchmarks.commands.contestants.criterion import BUDGET, EPISODES, EVERY, SCORE, TASK
from benchmarks.speed.contestants.pytorch import set_up

_COPIES = 8


def solve(library: str, seed: int) -> None:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    set_up(threads=1)  # the fastest for networks this small
    model = importlib.import_module(library).PPO(
        "MlpPolicy",
        make_vec_env(TASK, _COPIES, seed),
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        gamma=0.98,
        gae_lambda=0.8,
        learning_rate=lambda remaining: 1e-3 * remaining,
        clip_range=lambda remaining: 0.2 * remaining,
        seed=seed,
        device="cpu",
    )
    trials = make_vec_env(TASK, EPISODES, seed + _COPIES)

    class StopWhenSolved(BaseCallback):
        going = True

        def _on_rollout_start(self) -> None:  # after the updates, where the others evaluate
            steps = model.num_timesteps
            if steps and not steps % EVERY and evaluate_policy(model, trials, EPISODES)[0] >= SCORE:
                print(steps)
                self.going = False

        def _on_step(self) -> bool:
            return self.going

    model.learn(BUDGET, StopWhenSolved(), log_interval=None)


if __name__ == "__main__":
    solve(sys.argv[1], int(sys.argv[2]))
