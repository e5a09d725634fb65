"""Steps every copy of a batch. The loop is written once, and runs compiled or as plain Python."""

from typing import Any, NamedTuple

from msrl_core.arrays import Array
from msrl_core.environment import Spaces
from msrl_envs_compiled.actions import action_reader
from msrl_envs_compiled.declarations import Dynamics
from msrl_envs_compiled.functions import rebuilt
from msrl_envs_compiled.generators import generator
from msrl_envs_compiled.writing import Wrap, writer


class Batch(NamedTuple):
    """All that the loop reads and writes. It is passed as a plain tuple, which a compiled step must take.

    Attributes:
        states: The variables of each copy.
        ended: Those with which each copy's last episode ended, or none if they are not wanted.
        settings: One record.
        action: From `action_source`.
        sizes: The number of categories of each feature of an action, if there are masks.
    """

    states: Any
    ended: Any
    settings: Any
    streams: Array
    elapsed: Array
    action: Any
    observation: Any
    final_observation: Any
    mask: Array | None
    final_mask: Array | None
    sizes: Array | None
    reward: Array
    terminated: Array
    truncated: Array
    done: Array
    limit: int


def build_loop(dynamics: Dynamics, spaces: Spaces, wrap: Wrap) -> Any:
    """Return `play(fields, restart)`, which steps or resets every copy. `wrap` compiles a function, or leaves it."""
    reset, step = rebuilt(dynamics.reset, wrap), rebuilt(dynamics.step, wrap)
    write_observation, write_reward = (
        writer(spaces.observation, "observation", wrap),
        writer(spaces.reward, "reward", wrap),
    )
    write_mask, read_action = _mask_writer(dynamics, spaces, wrap), action_reader(spaces.action, wrap)

    def play(fields: tuple[Any, ...], restart: bool) -> None:
        batch = Batch(*fields)
        settings = batch.settings[0]
        for copy in range(len(batch.elapsed)):
            state, rng = batch.states[copy], generator(batch.streams, copy)
            terminated = truncated = False
            if not restart:
                outcome = step(state, read_action(batch.action, copy), settings, rng)
                write_reward(batch.reward, copy, outcome[1])
                batch.elapsed[copy] += 1
                terminated = bool(outcome[2])
                truncated = not terminated and (batch.elapsed[copy] >= batch.limit or bool(outcome[-1]))
                if terminated or truncated:
                    write_observation(batch.final_observation, copy, outcome[0])
                    write_mask(batch.final_mask, copy, state, settings, batch.sizes, True)
                    if len(batch.ended):
                        batch.ended[copy] = state
                else:
                    write_observation(batch.observation, copy, outcome[0])
            done = terminated or truncated
            batch.terminated[copy], batch.truncated[copy], batch.done[copy] = terminated, truncated, done
            if done or restart:
                batch.elapsed[copy] = 0
                write_observation(batch.observation, copy, reset(state, settings, rng))
            write_mask(batch.mask, copy, state, settings, batch.sizes, False)

    return wrap(play)


def _mask_writer(dynamics: Dynamics, spaces: Spaces, wrap: Wrap) -> Any:
    if dynamics.action_mask is None:
        return wrap(lambda masks, copy, state, settings, sizes, final: None)
    action_mask, store = rebuilt(dynamics.action_mask, wrap), writer(spaces.mask, "action mask", wrap)

    def write(masks: Array, copy: int, state: Any, settings: Any, sizes: Array, final: bool) -> None:
        store(masks, copy, action_mask(state, settings))
        start = 0
        for size in sizes:
            legal = False
            for column in range(start, start + size):
                legal |= masks[copy, column]
            if not (legal or final):
                raise ValueError("The action mask leaves no legal action. End the episode, or allow an idle action.")
            for column in range(start, start + size):  # a target takes its maximum over a final mask
                masks[copy, column] |= not legal
            start += size

    return wrap(write)
