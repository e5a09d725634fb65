"""Times a step of SB3 in one case, with msrl's default PPO settings: `python -m benchmarks.scaling.sb3 CASE SIZE`."""

# mypy: disable-error-code="import-not-found"
import sys
import time
from functools import partial
from typing import Any

import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from benchmarks.scaling.tasks import Noise
from benchmarks.scaling.training import SB3_TASKS

_COPIES, _ROLLOUT, _BATCH, _EPOCHS = 8, 128, 128, 4


class Masked(Noise):
    """Gives its mask in the way that MaskablePPO reads it."""

    def action_masks(self) -> Any:
        """Return the legal actions."""
        return self.infos[(self.first + self.time) % len(self.infos)]["action_mask"]


def main(name: str, size: str) -> None:
    torch.distributions.Distribution.set_default_validate_args(False)  # in SB3's favour
    task, steps = SB3_TASKS[name](int(size)), 2 * _COPIES * _ROLLOUT
    algorithm, cls = (MaskablePPO, Masked) if task.get("masked") else (PPO, Noise)
    policy, env = "MultiInputPolicy" if task.get("keys") else "MlpPolicy", DummyVecEnv([partial(cls, **task)] * _COPIES)
    model = algorithm(policy, env, n_steps=_ROLLOUT, batch_size=_BATCH, n_epochs=_EPOCHS).learn(steps)
    began = time.process_time()
    model.learn(steps, reset_num_timesteps=False)
    print((time.process_time() - began) / steps)


if __name__ == "__main__":
    main(*sys.argv[1:])
