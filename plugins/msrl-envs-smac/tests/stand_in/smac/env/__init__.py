"""A toy battle with the calls, errors and bookkeeping of SMAC's StarCraft2Env, its faults included.

Every attack takes one of an enemy's two hit points. The "game" is a real child process. $STAND_IN names a folder:
each launch, kill and close is logged to `events` there, and `plan` lists what goes wrong, a line at a time, as
`step game`, `reset game`, `step worker` or `launch missing`.
"""

import os
import subprocess
from pathlib import Path

import numpy as np

from smac.env.starcraft2.maps.smac_maps import get_smac_map_registry

FOLDER = Path(os.environ["STAND_IN"])


class SC2LaunchError(Exception):
    pass


def log(*words):
    with (FOLDER / "events").open("a") as events:
        print(*words, file=events)


def planned(mishap):
    lines = (FOLDER / "plan").read_text().splitlines()
    if lines[:1] == [mishap]:
        (FOLDER / "plan").write_text("\n".join(lines[1:]))
    return lines[:1] == [mishap]


class StarCraft2Env:
    def __init__(self, map_name="8m", seed=None, continuing_episode=False, difficulty="7"):
        assert "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION" not in os.environ, "protobuf 3.20 has no upb"
        self.agents, self.enemies, self.limit = get_smac_map_registry()[map_name].values()
        self.continuing_episode, self._seed = continuing_episode, seed
        self.force_restarts = self.finished = self.max_reward = 0
        self.game = self.health = None

    def get_env_info(self):
        sizes = {"n_agents": self.agents, "n_actions": 6 + self.enemies, "episode_limit": self.limit}
        return {**sizes, "obs_shape": self.enemies + 2, "state_shape": self.enemies, "agent_features": ["health"]}

    def launch(self):
        if planned("launch missing"):
            raise SC2LaunchError("No StarCraft II at ~/StarCraftII")
        self.game = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL)
        self.random = np.random.default_rng(self._seed)
        log("launch", self.game.pid, self._seed)
        print("Version: B75689")  # The game writes to standard output.

    def full_restart(self):
        self.close()
        self.launch()
        self.force_restarts += 1

    def reset(self):
        self.steps = 0
        if self.finished:
            log("kill units")
        else:
            self.launch()  # even if a game is running
        if planned("reset game"):
            self.full_restart()  # and go on with the old units, if there are any
        else:
            self.health, self.weather = np.full(self.enemies, 2), self.random.random()
            self.max_reward += 0 if self.finished else 2 * self.enemies
        return self.get_obs(), self.get_state()

    def step(self, actions):
        for action, legal in zip(actions, self.get_avail_actions(), strict=True):
            assert legal[action] == 1
        if planned("step worker"):
            os._exit(1)
        if planned("step game"):
            self.full_restart()
            return 0, True, {}
        self.steps += 1
        before = self.health.sum()
        self.health = np.maximum(self.health - np.bincount(actions, minlength=6 + self.enemies)[6:], 0)
        won = not self.health.any()
        info = {"battle_won": won, "dead_allies": 0, "dead_enemies": int(np.sum(self.health == 0))}
        done = won or self.steps >= self.limit
        if done and not won and self.continuing_episode:
            info["episode_limit"] = True
        self.finished += done
        return (before - self.health.sum()) * 20 / self.max_reward, done, info

    def get_obs(self):
        return [np.array([agent, self.weather, *self.health], np.float32) for agent in range(self.agents)]

    def get_state(self):
        return self.health.astype(np.float32)

    def get_avail_actions(self):
        return [[0, 1, 1, 1, 1, 1, *(int(left > 0) for left in self.health)] for _ in range(self.agents)]

    def close(self):
        if self.game:
            self.game.kill()
            self.game.wait()
            log("close", self.game.pid)
