"""Steps JaxMARL's SMAX with random legal actions, in one compiled loop over time and copies."""

# mypy: disable-error-code="import-not-found"

import itertools
from typing import Any

from benchmarks.speed.contestants.protocol import Clock, Job, compete

_CHUNK = 25


def play(job: Job, clock: Clock) -> None:
    import jax
    import jax.numpy as jnp
    from jaxmarl import make
    from jaxmarl.environments.smax import map_name_to_scenario

    env = make("HeuristicEnemySMAX", scenario=map_name_to_scenario(job.config["env"].removeprefix("smac-sim:")))
    copies = job.config["copies"]

    def step(carry: Any, _: None) -> Any:
        key, state = carry
        key, for_actions, for_step = jax.random.split(key, 3)
        legal = env.get_avail_actions(state)
        actions = jax.random.categorical(for_actions, jnp.log(jnp.stack([legal[agent] for agent in env.agents])))
        observations, state, rewards, _, _ = env.step(for_step, state, dict(zip(env.agents, actions, strict=True)))
        # Rewards are returned, and observations summed, so that the compiler cannot leave either out.
        seen = sum(observation.sum() for observation in observations.values())
        return (key, state), (seen, rewards[env.agents[0]])

    chunk = jax.jit(jax.vmap(lambda carry: jax.lax.scan(step, carry, None, _CHUNK)))
    keys = jax.random.split(jax.random.PRNGKey(0), copies)
    carry = keys, jax.vmap(env.reset)(keys)[1]
    for done in itertools.count(1):
        carry, _ = jax.block_until_ready(chunk(carry))
        if not clock.mark(done * _CHUNK * copies, done):
            break


if __name__ == "__main__":
    compete(play, ["jaxmarl", "jax"], settling=1)
