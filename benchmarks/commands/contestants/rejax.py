"""rejax's PPO, with the settings for the task from its repository."""

# mypy: disable-error-code="import-not-found"

import sys
from typing import Any

from benchmarks.commands.contestants.criterion import BUDGET, EPISODES, EVERY, SCORE, TASK


def solve(seed: int) -> None:
    import jax
    import rejax
    from rejax.evaluate import evaluate

    ppo = rejax.PPO.create(
        env=TASK,
        agent_kwargs={"activation": "tanh"},
        num_envs=5,
        num_steps=100,
        num_epochs=5,
        num_minibatches=5,
        learning_rate=7.5e-4,
        max_grad_norm=0.5,
    )

    # Its own `train` cannot stop early, and evaluates a sampling policy. This is one program, as that is.
    def going(carry: Any) -> Any:
        state, score = carry
        return (score < SCORE) & (state.global_step < BUDGET)

    def train_and_evaluate(carry: Any) -> Any:
        due = (carry[0].global_step // EVERY + 1) * EVERY
        state = jax.lax.while_loop(lambda state: state.global_step < due, ppo.train_iteration, carry[0])

        def greedy(observation: Any, _: Any) -> Any:
            return ppo.actor.apply(state.actor_ts.params, observation[None], method="_action_dist").mode()[0]

        return state, evaluate(greedy, state.rng, ppo.env, ppo.env_params, EPISODES)[1].mean()

    @jax.jit
    def run(key: Any) -> Any:
        state, score = jax.lax.while_loop(going, train_and_evaluate, (ppo.init_state(key), 0.0))
        return state.global_step, score

    steps, score = run(jax.random.PRNGKey(seed))
    if score >= SCORE:
        print(steps)


if __name__ == "__main__":
    solve(int(sys.argv[1]))
