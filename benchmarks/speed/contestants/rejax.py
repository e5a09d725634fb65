"""rejax: environment, buffer and updates in one JAX program."""

# mypy: disable-error-code="import-not-found"

import math
from typing import Any

from benchmarks.speed.contestants.protocol import Clock, Job, compete, require, run_in_chunks


def train(job: Job, clock: Clock) -> None:
    import jax
    import rejax

    settings, copies = job.config["algorithm"], job.config["env"]["number"]
    algorithm = getattr(rejax, settings["type"].upper()).create(
        env=job.config["env"]["type"],
        num_envs=copies,
        total_timesteps=job.steps,
        gamma=settings["gamma"],
        learning_rate=settings["learning_rate"],
        max_grad_norm=settings["max_grad_norm"] or math.inf,
        normalize_observations=False,
        normalize_rewards=False,
        **_arguments(settings, copies),
    )
    if "epsilon" in settings:  # `create` has no setting for the widths of DQN and PQN.
        algorithm = algorithm.replace(agent=algorithm.agent.clone(hidden_layer_sizes=tuple(settings["hidden"])))

    # The loop inside `algorithm.train`, with its length as an argument so that warm-up can be left out of the timing.
    def loop(state: Any, count: int) -> Any:
        return jax.lax.fori_loop(0, count, lambda _, state: algorithm.train_iteration(state), state)

    state = jax.jit(algorithm.init_state)(jax.random.PRNGKey(job.config["seed"]))
    compiled = jax.jit(loop).lower(state, 1).compile()

    def advance(count: int) -> tuple[int, int]:
        nonlocal state
        state = jax.block_until_ready(compiled(state, count))
        return int(state.global_step), int((state.q_ts if "epsilon" in settings else state.critic_ts).step)

    per_iteration = copies * settings.get("rollout", 1)
    first = settings["learning_starts"] // copies + 2 if "learning_starts" in settings else 1
    run_in_chunks(advance, first, job.steps // per_iteration, clock)


def _arguments(settings: dict[str, Any], copies: int) -> dict[str, Any]:
    network = {"activation": settings["activation"]}
    if settings["type"] == "pqn":
        require(settings, activation="relu", layer_norm=True)
        return {**_rollouts(settings, copies), **_exploration(settings), "td_lambda": settings["gae_lambda"]}
    if settings["type"] == "ppo":
        require(settings, normalize_advantages=True)
        return {
            **_rollouts(settings, copies),
            "agent_kwargs": {**network, "hidden_layer_sizes": settings["hidden"]},
            "gae_lambda": settings["gae_lambda"],
            "clip_eps": settings["clip"],
            "ent_coef": settings["entropy_weight"],
            "vf_coef": settings["value_weight"],
        }
    require(settings, train_every=copies)
    replay = {
        "agent_kwargs": network,
        "buffer_size": settings["buffer_size"],
        "batch_size": settings["batch_size"],
        "fill_buffer": settings["learning_starts"],
        "num_epochs": settings["gradient_steps"],
        "polyak": 1 - settings["tau"],
    }
    if settings["type"] == "sac":
        return {**replay, "hidden_layer_sizes": settings["hidden"]}
    return {
        **replay,
        **_exploration(settings),
        "target_update_freq": settings["target_every"],
        "ddqn": settings["double"],
    }


def _rollouts(settings: dict[str, Any], copies: int) -> dict[str, Any]:
    return {
        "num_steps": settings["rollout"],
        "num_epochs": settings["epochs"],
        "num_minibatches": settings["rollout"] * copies // settings["batch_size"],
    }


def _exploration(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        "eps_start": settings["epsilon"]["start"],
        "eps_end": settings["epsilon"]["end"],
        "exploration_fraction": settings["epsilon"]["fraction"],
    }


if __name__ == "__main__":
    compete(train, ["rejax", "jax", "gymnax"])
