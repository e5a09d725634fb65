"""The names of Stable-Baselines3 and RL Zoo, and what msrl has in their place."""

from collections.abc import Collection, Mapping
from typing import Any

import attrs

from msrl_core import InputError, Registry
from msrl_core.environment.build import find_environment
from msrl_runs.config.tables import NoSettings, type_name

PAGE = "docs/sb3.md"

RENAMED = {
    "n_steps": ("rollout", "n_step"),
    "n_epochs": ("epochs",),
    "clip_range": ("clip",),
    "ent_coef": ("entropy_weight", "temperature"),
    "vf_coef": ("value_weight",),
    "normalize_advantage": ("normalize_advantages",),
    "train_freq": ("train_every",),
    "target_update_interval": ("target_every",),
    "target_policy_noise": ("target_noise",),
    "n_critics": ("critics",),
    "n_quantiles": ("quantiles", "atoms"),
    "top_quantiles_to_drop_per_net": ("dropped_quantiles",),
    "batch_norm_momentum": ("renorm_momentum",),
    "renorm_warmup_steps": ("renorm_warm_up",),
    "noise_std": ("noise_scale",),
    "noise_type": ("noise",),
    "action_noise": ("noise",),
    "net_arch": ("hidden",),
    "activation_fn": ("activation",),
    "log_std_init": ("log_std",),
    "optimizer_class": ("optimizer",),
    "optimizer_kwargs": ("optimizer",),
    "use_rms_prop": ("optimizer",),
    "rms_prop_eps": ("optimizer",),
    "features_extractor_class": ("network",),
    "features_extractor_kwargs": ("network",),
    "share_features_extractor": ("share_encoder",),
    "lstm_hidden_size": ("memory",),
    "norm_obs": ("normalize_observations",),
    "norm_reward": ("normalize_rewards",),
    "normalize": ("normalize_observations",),
    "exploration_fraction": ("epsilon",),
    "exploration_initial_eps": ("epsilon",),
    "exploration_final_eps": ("epsilon",),
    "use_sde": ("sde",),
    "sde_sample_freq": ("sde_every",),
    "use_sde_at_warmup": ("warm_up",),
    "replay_buffer_class": ("hindsight",),
    "replay_buffer_kwargs": ("hindsight",),
    "n_sampled_goal": ("hindsight",),
    "goal_selection_strategy": ("hindsight",),
    "rollout_buffer_class": ("buffer",),
}
"""For each name, the settings of an algorithm that may stand for it. An algorithm has at most one of them."""

_ELSEWHERE = {
    "n_envs": "env.number",
    "num_envs": "env.number",
    "vec_env_cls": "env.num_proc",
    "env_kwargs": "env.kwargs",
    "env_wrapper": "env.wrappers",
    "wrapper_class": "env.wrappers",
    "frame_stack": 'env.wrappers=[{type="gymnasium.wrappers:FrameStackObservation",stack_size=4}]',
    "n_timesteps": "steps",
    "total_timesteps": "steps",
    "callback": "callbacks",
    "eval_freq": "eval.every",
    "n_eval_episodes": "eval.episodes",
    "eval_episodes": "eval.episodes",
    "reward_threshold": "eval.stop_at",
    "save_freq": "checkpoint.every",
    "info_keywords": "log_info",
    "device": "engine",
}
_EXAMPLES = {
    "epsilon": "algorithm.epsilon={start=1.0,end=0.05,fraction=0.1}",
    "hindsight": 'algorithm.hindsight=true for HER, or algorithm.hindsight={strategy="future",share=0.8}',
    "warm_up": "algorithm.warm_up=policy",
    "memory": 'algorithm.memory={type="lstm",width=256}',
    "noise": "algorithm.noise and algorithm.noise_scale",
    "normalize_observations": "algorithm.normalize_observations (and algorithm.normalize_rewards), on by default",
    "renorm_momentum": "algorithm.renorm_momentum, which is 1 minus it: 0.99 for 0.01",
    "train_every": "algorithm.train_every, which counts the steps of all copies",
    "temperature": "algorithm.temperature, with algorithm.learn_temperature=false to fix it",
}
_NOT_NEEDED = {
    "policy": "msrl chooses the network from the observation space. Leave it out, or set algorithm.network.",
    "policy_kwargs": "Its keys are settings of their own, such as algorithm.hidden and algorithm.activation.",
    "tensorboard_log": "With msrl-report, every run writes to its folder tensorboard/. Leave it out.",
    "verbose": "Leave it out. --quiet, or progress=False, hides the progress.",
    "stats_window_size": "Leave it out: episodes.csv has every episode.",
    "optimize_memory_usage": "Leave it out: replay always stores an observation once.",
    "clip_range_vf": "msrl does not clip values. Leave it out.",
    "ortho_init": "On-policy networks always start orthogonal. Leave it out.",
}
_ALGORITHMS = {
    "rainbow": "Use c51 with algorithm.noisy, dueling and prioritized true, and algorithm.n_step=3.",
    "her": "Use dqn, sac or td3 with algorithm.hindsight=true.",
    **dict.fromkeys(("ppo_lstm", "recurrentppo"), "Use ppo with algorithm.memory=lstm."),
    **dict.fromkeys(("ppo_mask", "maskableppo"), "Use ppo, which finds the environment's action masks by itself."),
}


def setting_for(name: str, settings: Collection[str]) -> str | None:
    """Return which of an algorithm's `settings` stands for SB3's `name`, if any does."""
    return next((each for each in (*RENAMED.get(name, ()), name) if each in settings), None)


def refuse_sb3_algorithm(name: Any, registry: Registry) -> None:
    """Say what to use for an algorithm that is a setting here, unless a plugin provides it."""
    if (advice := _ALGORITHMS.get(str(name).lower())) and not registry.get("algorithm", name):
        raise InputError(f"There is no algorithm named {name!r}. {advice} See {PAGE}.")


def refuse_sb3_names(config: Mapping[str, Any], settings: Collection[str], registry: Registry) -> None:
    """Say what to write for the first key of a config that is SB3's. `settings` are those of the run's algorithm."""
    for section in ("", "algorithm", "env", "eval", "checkpoint"):
        table = config.get(section) if section else config
        for key in table if isinstance(table, Mapping) else ():
            if not (advice := _advice(key, settings)) or (section in ("", "algorithm") and key in settings):
                continue
            if section != "env" or key not in _environment_settings(config["env"], registry):
                raise InputError(f"There is no setting {f'{section}.{key}'.lstrip('.')}. {advice} See {PAGE}.")


def _environment_settings(table: Mapping[str, Any], registry: Registry) -> Collection[str]:
    entry, _ = find_environment(type_name(table, "env", "CartPole-v1"), registry)
    return attrs.fields_dict(entry.load_config() or NoSettings)


def _advice(key: str, settings: Collection[str]) -> str | None:
    if key in _ELSEWHERE:
        return f"For SB3's {key}, use {_ELSEWHERE[key]}."
    if key in _NOT_NEEDED:
        return f"It is SB3's. {_NOT_NEEDED[key]}"
    if key in ("v_min", "v_max") and "atoms" in settings:
        return "C51 fits its support to the returns by itself. Leave it out."
    if key in ("n_atoms", "num_atoms") and "atoms" in settings:
        return "Use algorithm.atoms."
    if key not in RENAMED:
        return None
    if own := setting_for(key, settings):
        return f"For SB3's {key}, use {_EXAMPLES.get(own, f'algorithm.{own}')}."
    return f"SB3's {key} is algorithm.{RENAMED[key][0]} here, which this algorithm does not have. Leave it out."
