"""The defaults of Stable-Baselines3 2.9 and its contrib package, in its own names. An RL Zoo entry builds on them."""

from typing import Any

_ON_POLICY = {"gamma": 0.99, "ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5}
_PPO = _ON_POLICY | {"learning_rate": 3e-4, "n_epochs": 10, "gae_lambda": 0.95, "clip_range": 0.2}
_OFF_POLICY = {"gamma": 0.99, "buffer_size": 1_000_000, "learning_starts": 100, "gradient_steps": 1, "n_steps": 1}
_CONTINUOUS = _OFF_POLICY | {"batch_size": 256, "tau": 0.005, "train_freq": 1}

ARGUMENTS: dict[str, dict[str, Any]] = {
    "ppo": _PPO | {"n_steps": 2048, "batch_size": 64, "normalize_advantage": True},
    "ppo_lstm": _PPO | {"n_steps": 128, "batch_size": 128, "normalize_advantage": True},
    "a2c": _ON_POLICY | {"learning_rate": 7e-4, "n_steps": 5, "gae_lambda": 1.0, "normalize_advantage": False},
    "dqn": _OFF_POLICY
    | {"learning_rate": 1e-4, "batch_size": 32, "tau": 1.0, "train_freq": 4, "max_grad_norm": 10}
    | {"target_update_interval": 10_000}
    | {"exploration_initial_eps": 1.0, "exploration_final_eps": 0.05, "exploration_fraction": 0.1},
    "qrdqn": _OFF_POLICY
    | {"learning_rate": 5e-5, "batch_size": 32, "tau": 1.0, "train_freq": 4, "target_update_interval": 10_000}
    | {"exploration_initial_eps": 1.0, "exploration_final_eps": 0.01, "exploration_fraction": 0.005},
    "sac": _CONTINUOUS | {"learning_rate": 3e-4, "ent_coef": "auto"},
    "tqc": _CONTINUOUS | {"learning_rate": 3e-4, "ent_coef": "auto", "top_quantiles_to_drop_per_net": 2},
    "crossq": _OFF_POLICY
    | {"learning_rate": 1e-3, "batch_size": 256, "train_freq": 1, "ent_coef": "auto", "policy_delay": 3},
    "td3": _CONTINUOUS
    | {"learning_rate": 1e-3, "policy_delay": 2, "target_policy_noise": 0.2, "target_noise_clip": 0.5},
    "ddpg": _CONTINUOUS | {"learning_rate": 1e-3},
}
"""The constructor's arguments."""

NETWORKS: dict[str, dict[str, Any]] = {
    **{name: {"hidden": [64, 64], "activation": "tanh"} for name in ("ppo", "ppo_lstm", "a2c")},
    "dqn": {"hidden": [64, 64], "activation": "relu", "double": False, "huber": True},
    "qrdqn": {"hidden": [64, 64], "activation": "relu", "double": False, "atoms": 200},
    **{name: {"hidden": [256, 256], "activation": "relu"} for name in ("sac", "tqc")},
    "crossq": {"hidden": [256, 256], "critic_hidden": [1024, 1024], "activation": "relu"},
    **{name: {"hidden": [400, 300], "activation": "relu"} for name in ("td3", "ddpg")},
}
"""What its `MlpPolicy` and its loss are, as msrl's settings."""

ALGORITHMS = {"ppo_lstm": "ppo", "qrdqn": "qr-dqn"}
"""msrl's algorithm for each that has another name there."""
