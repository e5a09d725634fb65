"""The cells of the grid, and who competes in each. `CELLS[name].config` is a dict for `msrl_core.train`."""

from typing import Any

from benchmarks.speed.workloads import OPPONENTS, OURS, Workload

CONTESTANTS = (OURS, "sb3", "sbx", "rejax", "tianshou")
PIXELS = "benchmarks.grid.pixels:Pixels"


def _cell(base: str, envs: int, hidden: list[int], batch: int, image: tuple[int, ...] = (), **more: Any) -> Workload:
    """Resize a standard workload. One with replay updates once for each step of all its copies."""
    env: dict[str, Any] = {"number": envs}
    algorithm = {"hidden": hidden, "batch_size": batch, **more}
    if base != "ppo":
        algorithm |= {"train_every": envs, "learning_starts": -(-max(batch, 100) // envs) * envs}
    if base == "dqn":  # Constant, so that the share of steps that run the network does not depend on the budget.
        algorithm["epsilon"] = {"start": 0.05, "end": 0.05}
    if image:
        env |= {"type": PIXELS, "max_episode_steps": 200, "kwargs": {"shape": list(image), "box": base == "sac"}}
        algorithm |= {"activation": "relu"} if base == "ppo" else {"buffer_size": 5000}
        algorithm["preprocessing"] = 1  # its kernels leave out the edge that strides do not reach, as the peers' do
    return Workload(base, {"env": env, "algorithm": algorithm})


# A name gives the environments, the width and the batch.
CELLS = {
    "ppo-e1-w17-b1": _cell("ppo", 1, [17, 17], 1, rollout=32, epochs=2, normalize_advantages=False),
    "ppo-e1-w33-b32": _cell("ppo", 1, [33, 33], 32, rollout=256),
    "ppo-e16-w100-b250": _cell("ppo", 16, [100, 100], 250, rollout=125),
    "ppo-e64-w257-b1024": _cell("ppo", 64, [257, 257], 1024, rollout=64),
    "ppo-e8-w1024-b256": _cell("ppo", 8, [1024, 1024], 256, rollout=64),
    "ppo-e1024-w17-b4096": _cell("ppo", 1024, [17, 17], 4096, rollout=16),
    "ppo-e4096-w64-b4096": _cell("ppo", 4096, [64, 64], 4096, rollout=8),
    "dqn-e1-w17-b1": _cell("dqn", 1, [17, 17], 1),
    "dqn-e4-w127-b33": _cell("dqn", 4, [127, 127], 33),
    "dqn-e1-w1024-b32": _cell("dqn", 1, [1024, 1024], 32),
    "dqn-e64-w300-b512": _cell("dqn", 64, [300, 300], 512),
    "dqn-e4096-w64-b4096": _cell("dqn", 4096, [64, 64], 4096),
    "sac-e1-w17-b1": _cell("sac", 1, [17, 17], 1),
    "sac-e16-w65-b100": _cell("sac", 16, [65, 65], 100),
    "sac-e1-w1024-b256": _cell("sac", 1, [1024, 1024], 256),
    "sac-e256-w400-b1000": _cell("sac", 256, [400, 300], 1000),
    "sac-e4096-w128-b4096": _cell("sac", 4096, [128, 128], 4096),
    "tqc-e1-w64-b128": _cell("tqc", 1, [64, 64], 128),
    "tqc-e1-w256-b256": _cell("tqc", 1, [256, 256], 256),
    "crossq-e1-w64-b128": _cell("crossq", 1, [64, 64], 128),
    "crossq-e1-w256-b256": _cell("crossq", 1, [256, 256], 256),
    "maddpg-e8-w64-b256": Workload("maddpg"),
    "maddpg-e8-w256-b256": Workload("maddpg", {"algorithm": {"hidden": [256, 256]}}),
    "coma-e16-w64-b128": Workload("coma"),
    "coma-e64-w256-b256": Workload(
        "coma", {"env": {"number": 64}, "algorithm": {"hidden": [256, 256], "batch_size": 256}}
    ),
    "ppo-image64-e8-b128": _cell("ppo", 8, [], 128, (3, 64, 64), rollout=32, epochs=2),
    "dqn-image84-e4-b32": _cell("dqn", 4, [], 32, (4, 84, 84)),
    "dqn-image45-e16-b256": _cell("dqn", 16, [], 256, (1, 45, 45)),
    "sac-image64-e1-b64": _cell("sac", 1, [256, 256], 64, (3, 64, 64)),
    "ppo-gru17-e4-b64": _cell("ppo", 4, [17], 64, memory=17, rollout=32, sequence=32),
    "ppo-gru128-e64-b512": _cell("ppo", 64, [128], 512, memory=128, rollout=32, sequence=32, epochs=2),
    "ppo-gru512-e32-b256": _cell("ppo", 32, [512], 256, memory=512, rollout=16, sequence=16, epochs=2),
} | {name: Workload(name) for name in ("pg", "ac", "q-learning", "sarsa", "ippo", "qmix", "vdn", "iql")}


def objection(contestant: str, cell: Workload) -> str | None:
    """Return why a contestant is left out of a cell, or None if it competes."""
    settings, image = cell.config["algorithm"], cell.config["env"]["type"] == PIXELS
    if contestant == OURS:
        return None
    if contestant not in OPPONENTS[cell.name]:
        return "it lacks the algorithm"
    if settings.get("memory") and contestant != "sb3":
        return "it has no PPO that learns through time"
    if image and (contestant == "rejax" or (contestant == "sbx" and cell.name == "sac")):
        return "it has no convolutional network for the algorithm"
    if cell.name == "ppo" and contestant == "rejax" and not settings["normalize_advantages"]:
        return "it always standardises advantages, which leaves nothing of a batch of one"
    return None
