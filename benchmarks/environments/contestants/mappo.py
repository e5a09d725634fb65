"""JaxMARL's recurrent MAPPO on SMAX, run unchanged from a checkout: its installed package has no baselines."""

# mypy: disable-error-code="import-not-found"

import itertools
import runpy
import sys
import types
from typing import Any

from benchmarks.speed.contestants.protocol import Clock, Job, compete, require

SCRIPT = "baselines/MAPPO/mappo_rnn_smax.py"


def train(job: Job, clock: Clock) -> None:
    import jax

    config = baseline_config(job)
    iterations = itertools.count(1)

    def mark(_: Any) -> None:
        done = next(iterations)
        updates = config["UPDATE_EPOCHS"] * config["NUM_MINIBATCHES"]
        clock.mark(done * config["NUM_ENVS"] * config["NUM_STEPS"], done * updates)

    # The script's whole run is one compiled call that logs to wandb after each iteration. The clock stands in for that.
    logger: Any = types.SimpleNamespace(log=mark)
    sys.modules["wandb"] = logger
    make_train = runpy.run_path(f"{job.config['checkout']}/{SCRIPT}")["make_train"]
    jax.block_until_ready(jax.jit(make_train(config))(jax.random.PRNGKey(job.config["seed"])))
    jax.effects_barrier()


def baseline_config(job: Job) -> dict[str, Any]:
    """Return the workload in the script's terms."""
    settings, copies = job.config["algorithm"], job.config["env"]["number"]
    # The script fixes these: it starts its memories at a width of 128, and unrolls whole rollouts.
    require(settings, memory=128, hidden=[128], activation="relu", sequence=settings["rollout"])
    require(settings, normalize_advantages=True, normalize_observations=False, normalize_rewards=False)
    return {
        "MAP_NAME": job.config["env"]["type"].removeprefix("smac-sim:"),
        "ENV_KWARGS": {"see_enemy_actions": True, "walls_cause_death": True, "attack_mode": "closest"},
        "TOTAL_TIMESTEPS": job.steps,
        "NUM_ENVS": copies,
        "NUM_STEPS": settings["rollout"],
        "UPDATE_EPOCHS": settings["epochs"],
        "NUM_MINIBATCHES": copies * settings["rollout"] // settings["batch_size"],
        "FC_DIM_SIZE": settings["memory"],
        "GRU_HIDDEN_DIM": settings["memory"],
        "LR": settings["learning_rate"],
        "ANNEAL_LR": False,
        "GAMMA": settings["gamma"],
        "GAE_LAMBDA": settings["gae_lambda"],
        "CLIP_EPS": settings["clip"],
        "SCALE_CLIP_EPS": False,
        "ENT_COEF": settings["entropy_weight"],
        "VF_COEF": settings["value_weight"],
        "MAX_GRAD_NORM": settings["max_grad_norm"],
        "OBS_WITH_AGENT_ID": True,
    }


if __name__ == "__main__":
    compete(train, ["jaxmarl", "jax"], settling=0)
