"""RLtools, which compiles each config from C++, on its own Pendulum and one thread."""

# mypy: disable-error-code="import-not-found"

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.speed.contestants.protocol import Clock, Job, compete, require

_PENDULUM = """
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>
namespace pendulum = rl_tools::rl::environments::pendulum;
template <typename T, typename TI>
using ENVIRONMENT_FACTORY = rl_tools::rl::environments::Pendulum<pendulum::Specification<T, TI>>;
"""
_NEVER = 10**9  # its budget is compiled in, so the loop here ends a run
_STEPS_BETWEEN_MARKS = 50


def train(job: Job, clock: Clock) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    settings, copies = job.config["algorithm"], job.config["env"]["number"]
    require(job.config["env"], type="Pendulum-v1")
    require(settings, hidden=settings["hidden"][:1] * 2, normalize_rewards=False)
    state = _compiled(settings, copies).State(job.config["seed"])
    if settings["type"] == "ppo":
        calls, steps, warm_up = 1, settings["rollout"] * copies, 0
        updates = settings["epochs"] * steps // settings["batch_size"]
    else:
        calls, steps, updates, warm_up = _STEPS_BETWEEN_MARKS, 1, 1, settings["learning_starts"]
    for done in range(calls, job.steps // steps + 1, calls):
        for _ in range(calls):
            state.step()
        if not clock.mark(done * steps, max(done - warm_up, 0) * updates):
            return


def pendulum() -> dict[str, Any]:
    """Return what stands for RLtools' own compiled Pendulum."""
    header = Path(tempfile.gettempdir(), "msrl-speed-rltools", "environment.h")
    header.parent.mkdir(exist_ok=True)
    if not header.exists() or header.read_text() != _PENDULUM:
        header.write_text(_PENDULUM)
    return {"path": str(header.parent), "observation_dim": 3, "action_dim": 1}


def _compiled(settings: dict[str, Any], copies: int) -> Any:
    import rltools
    from rltools.src.accelerate import acceleration_flags

    if not acceleration_flags("probe"):
        sys.exit("RLtools found neither MKL nor OpenBLAS, and is several times slower without them.")
    task, name = pendulum(), f"{settings['hidden'][0]}_{_library()}"
    shared = {"enable_evaluation": False, "interface_name": name, "STEP_LIMIT": _NEVER, "N_ENVIRONMENTS": copies}
    shared |= {"GAMMA": settings["gamma"], "OPTIMIZER_ALPHA": settings["learning_rate"]}
    for network in ("ACTOR", "CRITIC"):
        shared[f"{network}_HIDDEN_DIM"] = settings["hidden"][0]
        shared[f"{network}_ACTIVATION_FUNCTION"] = settings["activation"].upper()
    if settings["type"] == "ppo":
        return rltools.PPO(
            task,
            ON_POLICY_RUNNER_STEPS_PER_ENV=settings["rollout"],
            N_EPOCHS=settings["epochs"],
            BATCH_SIZE=settings["batch_size"],
            ACTION_ENTROPY_COEFFICIENT=settings["entropy_weight"],
            NORMALIZE_OBSERVATIONS=settings["normalize_observations"],
            **shared,
        )
    require(settings, type="sac", train_every=1, gradient_steps=1, tau=0.005)
    return rltools.SAC(
        task,
        ACTOR_BATCH_SIZE=settings["batch_size"],
        CRITIC_BATCH_SIZE=settings["batch_size"],
        REPLAY_BUFFER_CAP=settings["buffer_size"],
        N_WARMUP_STEPS=settings["learning_starts"],
        ALPHA=settings["temperature"],
        **shared,
    )


def _library() -> str:
    return "openblas" if "RL_TOOLS_DISABLE_MKL" in os.environ else "mkl"


if __name__ == "__main__":
    compete(train, ["rltools", "mkl"])
