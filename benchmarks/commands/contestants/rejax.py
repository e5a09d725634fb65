"""rejax, with the settings from its repository: TASK SEED."""

# mypy: disable-error-code="import-not-found"

import sys
from typing import Any

from benchmarks.commands.contestants.criterion import TASKS

_BUDGET = 100_000
_PPO: dict[str, Any] = {"agent_kwargs": {"activation": "tanh"}, "learning_rate": 7.5e-4, "max_grad_norm": 0.5}
_PPO |= {"num_envs": 5, "num_steps": 100, "num_epochs": 5, "num_minibatches": 5}
_SAC: dict[str, Any] = {"agent_kwargs": {"activation": "swish"}, "learning_rate": 0.01, "polyak": 0.98}
_SAC |= {"buffer_size": 10_000, "fill_buffer": 256, "batch_size": 256, "normalize_observations": True}
_SETTINGS = {"CartPole-v1": _PPO, "Acrobot-v1": _PPO | {"normalize_observations": True}, "Pendulum-v1": _SAC}


def solve(name: str, seed: int) -> None:
    import jax
    import rejax
    from rejax.evaluate import evaluate

    task = TASKS[name]
    algorithm = rejax.get_algo(task.algorithm).create(env=name, **_SETTINGS[name])

    def greedy(state: Any, observation: Any) -> Any:
        if algorithm.normalize_observations:
            observation = algorithm.normalize_obs(state.obs_rms_state, observation)
        actor, weights = algorithm.actor, state.actor_ts.params
        mode = actor.apply(weights, observation[None], method="_action_dist").mode()[0]
        return actor.action_loc + jax.numpy.tanh(mode) * actor.action_scale if task.algorithm == "sac" else mode

    # Its own `train` cannot stop early, and evaluates a sampling policy. This is one program, as that is.
    def going(carry: Any) -> Any:
        state, score = carry
        return (score < task.score) & (state.global_step < _BUDGET)

    def train_and_evaluate(carry: Any) -> Any:
        due = (carry[0].global_step // task.every + 1) * task.every
        state = jax.lax.while_loop(lambda state: state.global_step < due, algorithm.train_iteration, carry[0])
        played = evaluate(
            lambda seen, _: greedy(state, seen), state.rng, algorithm.env, algorithm.env_params, task.episodes
        )
        return state, played[1].mean()

    @jax.jit
    def run(key: Any) -> Any:
        state, score = jax.lax.while_loop(going, train_and_evaluate, (algorithm.init_state(key), -jax.numpy.inf))
        return state.global_step, score

    steps, score = run(jax.random.PRNGKey(seed))
    if score >= task.score:
        print(steps)


if __name__ == "__main__":
    solve(sys.argv[1], int(sys.argv[2]))
