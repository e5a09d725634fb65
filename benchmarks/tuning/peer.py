"""Optuna over Stable-Baselines3's PPO, in the peer's own environment: `peer.py CONFIG_AS_JSON WORKERS`."""

# mypy: disable-error-code="import-not-found"

import functools
import json
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import optuna

from benchmarks.speed.contestants.baselines import _NAMES

STORAGE = "sqlite:///study.db"


def suggest(trial: optuna.Trial, name: str, given: Any) -> Any:
    """Choose a value for one entry of a `tune.space`."""
    if isinstance(given, list):
        return trial.suggest_categorical(name, given)
    choose = trial.suggest_int if isinstance(given["low"], int) else trial.suggest_float
    return choose(name, given["low"], given["high"], log=given.get("log", False))


def objective(config: dict[str, Any], trial: optuna.Trial) -> float:
    """Train and evaluate as a trial of msrl's does."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecNormalize, sync_envs_normalization

    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    tune, name, episodes = config["tune"], config["env"]["type"], config["eval"]["episodes"]
    seed = 1000 * trial.number  # each copy of the environment adds its index
    chosen = {key: suggest(trial, key, given) for key, given in tune["space"]["algorithm"].items()}
    settings = config["algorithm"] | chosen
    normalising = {"norm_obs": settings["normalize_observations"], "gamma": settings["gamma"]}
    env = make_vec_env(name, config["env"]["number"], seed)
    env = VecNormalize(env, norm_reward=settings["normalize_rewards"], **normalising)
    exam = VecNormalize(make_vec_env(name, episodes), training=False, norm_reward=False, **normalising)
    activation = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[settings["activation"]]
    model = PPO(
        "MlpPolicy",
        env,
        policy_kwargs={"net_arch": settings["hidden"], "activation_fn": activation},
        max_grad_norm=settings["max_grad_norm"] or math.inf,
        seed=seed,
        device="cpu",
        **{theirs: settings[ours] for ours, theirs in _NAMES.items() if ours in settings},
    )
    scores: list[float] = []

    class Judge(BaseCallback):
        def _on_step(self) -> bool:
            if model.num_timesteps * tune["evaluations"] < config["steps"] * (len(scores) + 1):
                return True
            sync_envs_normalization(env, exam)
            exam.seed(seed)
            scores.append(float(evaluate_policy(model, exam, episodes)[0]))
            trial.report(scores[-1], len(scores))
            if len(scores) < tune["evaluations"] and tune["prune"] and trial.should_prune():
                raise optuna.TrialPruned
            return len(scores) < tune["evaluations"]

    try:
        model.learn(config["steps"], Judge(), log_interval=None)
    finally:
        trial.set_user_attr("steps", model.num_timesteps)
    return scores[-1]


def run_trial(config: dict[str, Any], index: int) -> None:
    """Add one trial to the study that the processes share."""
    tune = config["tune"]
    pruner = optuna.pruners.MedianPruner(n_warmup_steps=math.ceil(tune["prune_after"] * tune["evaluations"]))
    sampler = optuna.samplers.TPESampler(seed=index)
    study = optuna.load_study(study_name=None, storage=STORAGE, sampler=sampler, pruner=pruner)
    study.optimize(functools.partial(objective, config), n_trials=1, catch=(ValueError,))  # a policy that went NaN


if __name__ == "__main__":
    shared = json.loads(sys.argv[1])
    optuna.create_study(storage=STORAGE, direction="maximize")
    with ProcessPoolExecutor(int(sys.argv[2])) as processes:
        list(processes.map(functools.partial(run_trial, shared), range(shared["tune"]["trials"])))
