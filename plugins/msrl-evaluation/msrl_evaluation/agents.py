"""The trained agent, which validates and batches observations and runs its networks on an engine."""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from msrl_core import InputError
from msrl_core.agent import TrainedAgent
from msrl_core.arrays import Array, as_array, zeros
from msrl_core.engine import Bound, Engine
from msrl_core.environment import BatchedEnvironment, Space, Spaces
from msrl_evaluation.inputs import named_leaves, read_observation

__all__ = ["BoundAgent", "SeededCall", "View", "live_agent", "padded_size", "reseed", "trained_agent"]

_LARGEST_BATCH = 256


class View(NamedTuple):
    """A policy's input for a batch: the arrays of the observations, and any masks and hidden states."""

    observation: tuple[Array, ...]
    mask: Array | None
    memory: Array | None

    @classmethod
    def of(cls, env: BatchedEnvironment, memory_size: int) -> "View":
        """Return a view of the live arrays of `env`, with an empty memory of this width, or for 0 with none."""
        memory = zeros((env.number, memory_size)) if memory_size else None
        return cls(env.observation_space.leaves(env.result.state), env.result.mask, memory)


class SeededCall:
    """A bound query that draws random numbers. It makes `calls` in order, and `seed` restarts their generators."""

    def __init__(self, calls: Sequence[Callable[[], Any]], seed: Callable[[int], None]) -> None:
        self._calls, self.seed = calls, seed

    def __call__(self) -> None:
        for call in self._calls:
            call()


def reseed(call: Callable[[], Any], seed: int) -> None:
    """Make the random draws of a bound query, if it has any, depend on `seed` alone."""
    if isinstance(call, SeededCall):
        call.seed(seed)


class BoundAgent(TrainedAgent):
    """A trained agent that binds one call for each query and batch size. A subclass implements `bind`."""

    scored: tuple[int, ...] = ()
    """In a team, the agents that learned, whose mean reward is its score. Empty means all."""
    scripted: tuple[int, ...] = ()
    """In a team, the agents that Python code plays. `policy` gives no action for them."""
    ranked = True
    """Whether a higher return means a better agent, which it does not if opposed teams both learned."""
    stochastic = False
    """Whether it learned a distribution over actions, so that `sample` is its policy and not just exploration."""
    searches = False
    """Whether it plays by tree search, with `moves`, when it is given whole games instead of observations."""
    columns: Sequence[Sequence[str]] = ()
    """If it learned from a table, the names of the values in each leaf of the observation."""
    adapter: Callable[[], Any] | None = None
    """If its environment's agents have names, returns that environment, for its `read_agents` and `name_actions`."""

    def __init__(self, spaces: Spaces) -> None:
        self.spaces = spaces
        self._leaf_names = [name for name, _ in named_leaves(spaces.observation, "observation")]
        self._bound: dict[tuple[str, int], tuple[tuple[Any, ...], Bound]] = {}
        self._lock = threading.Lock()

    def bind(self, query: str, view: View, into: Array | None = None) -> Bound:
        """Attach a query to `view`, writing its answer to `into` if that is given.

        `action` and `sample` give the environment's actions and advance `view.memory` in place. The other queries
        are `q_values`, `value` and `probabilities`.
        """
        raise InputError(f"This agent's algorithm has no `{query}`. Its docs page lists what it offers.")

    def distribution(self) -> Any:
        """If it is `stochastic`, return a Cell that takes what `policy` does, and returns the `probabilities`."""
        raise NotImplementedError

    def moves(self, games: Sequence[Any]) -> Array:
        """If it `searches`, return its move in each game, or 0 in one that is over. The games stay as they are."""
        raise NotImplementedError

    def samples_in(self, env_config: Mapping[str, Any]) -> bool:
        """Return whether it samples its actions, as it must where an opponent could exploit a deterministic policy."""
        return self.stochastic and bool(env_config.get("sample_actions"))

    def predict(
        self, observation: Any, mask: Any = None, memory: Any = None, *, deterministic: bool | None = None
    ) -> Any:
        deterministic = not self.samples_in(self.env_config) if deterministic is None else deterministic
        if not (self.adapter and isinstance(observation, Mapping)):
            return super().predict(observation, mask, memory, deterministic=deterministic)
        with self._lock:
            rows, mask = (env := self.adapter()).read_agents(observation, mask)
        action, memory = self.answer("action" if deterministic else "sample", rows, mask, memory)
        actions = env.name_actions(action, observation)
        return (actions, memory) if self.memory_size else actions

    def answer(self, query: str, observation: Any, mask: Any, memory: Any) -> tuple[Any, Any]:
        spaces = self.spaces.observation.leaf_spaces
        leaves, held = read_observation(observation, self.spaces.observation, self.columns)
        batch = leaves[0].shape[:1] if leaves[0].ndim > len(spaces[0].shape) else ()
        if batch == (0,):
            raise InputError("The batch of observations is empty. Pass at least one.")
        names = self._leaf_names
        given: list[Array | None] = [_checked(names[i], leaf, spaces[i], batch) for i, leaf in enumerate(leaves)]
        given += self._mask(mask, held, batch, query not in ("q_values", "value")), self._memory(memory, batch)
        with self._lock:
            if not batch:
                answer, memory = self._run(query, given, 1, 1)
                return answer[0, ...], None if memory is None else memory[0]
            chunks = []
            for start in range(0, batch[0], _LARGEST_BATCH):
                rows = [None if part is None else part[start : start + _LARGEST_BATCH] for part in given]
                count = min(batch[0] - start, _LARGEST_BATCH)
                chunks.append(self._run(query, rows, count, padded_size(count)))
        answers, memories = zip(*chunks, strict=True)
        return np.concatenate(answers), np.concatenate(memories) if self.memory_size else None

    def _run(self, query: str, given: list[Array | None], count: int, size: int) -> tuple[Array, Any]:
        """Answer for `count` rows of the leaves, the mask and the memory, in a batch of `size`."""
        if (query, size) not in self._bound:
            view = self.blank_view(size)
            self._bound[query, size] = (*view.observation, view.mask, view.memory), self.bind(query, view)
        targets, bound = self._bound[query, size]
        for index, source in enumerate(given):
            if source is not None:
                targets[index][:count] = source
        bound.run()
        return bound.outputs[0][:count].copy(), targets[-1][:count].copy() if self.memory_size else None

    def view_of(self, env: BatchedEnvironment) -> View:
        """Return a view of the live arrays of `env`, whose Dict observations may list their keys in any order."""
        leaves = self.spaces.observation.leaves(env.result.state)
        return View.of(env, self.memory_size)._replace(observation=leaves)

    def blank_view(self, size: int) -> View:
        """Allocate a view of `size` rows, with valid observations and every action legal."""
        leaves = self.spaces.observation.leaves(self.spaces.observation.zeros(size))
        for leaf, space in zip(leaves, self.spaces.observation.leaf_spaces, strict=True):
            leaf[...] = space.low if space.is_discrete else 0
        mask = None if self.spaces.mask is None else ~self.spaces.mask.zeros(size)
        return View(leaves, mask, zeros((size, self.memory_size)) if self.memory_size else None)

    def _mask(self, mask: Any, held: Any, batch: tuple[int, ...], needed: bool) -> Array | None:
        space = self.spaces.mask
        if space is None:
            if mask is not None:
                raise InputError("This agent was trained without action masks. Leave `mask` out, or train with them.")
            return None
        mask = held if mask is None else mask
        if mask is None:
            if needed:
                raise InputError("This agent was trained with action masks. Pass the legal actions as `mask`.")
            mask = np.ones(batch + space.shape, np.bool_)
        legal = _checked("mask", as_array(self.spaces.action.flat_mask(mask)).astype(np.bool_), space, batch)
        if not np.logical_or.reduceat(legal, self._mask_starts, axis=-1).all():
            raise InputError("The mask allows no action. At least one must be legal.")
        return legal

    def _memory(self, memory: Any, batch: tuple[int, ...]) -> Array | None:
        if not self.memory_size:
            if memory is not None:
                raise InputError("This agent has no memory. Leave `memory` out.")
            return None
        memory = np.zeros((*batch, self.memory_size)) if memory is None else as_array(memory)
        return _checked("memory", memory, self._memory_space, batch)

    @functools.cached_property
    def _mask_starts(self) -> Array:
        return self.spaces.action.starts

    @functools.cached_property
    def _memory_space(self) -> Space:
        return Space(self.memory_size, np.float32)


class _PolicyAgent(BoundAgent):
    """Acts with a Cell that maps a batch of observations to actions, such as a `GreedyPolicy`."""

    def __init__(self, spaces: Spaces, policy: Any, engine: Engine) -> None:
        super().__init__(spaces)
        self._policy, self._engine = policy, engine

    def bind(self, query: str, view: View, into: Array | None = None) -> Bound:
        if query != "action":
            return super().bind(query, view, into)
        (choose, outputs), space = self._engine.bind(self.policy(), *view, into=[into]), self.spaces.action

        def choose_and_check() -> None:
            choose()
            if space.is_discrete and ((outputs[0] < space.low) | (outputs[0] >= space.high)).any():
                raise InputError(f"`evaluate_policy` chose an action outside {space}. To an index, add its `low`.")

        return Bound(choose_and_check, outputs)

    def policy(self) -> Any:
        from msrl_evaluation.acting import Acting

        return Acting(self._policy, self.spaces.action.shape)


def trained_agent(networks: Any, spaces: Spaces, engine: Engine | None) -> BoundAgent:
    """Return an agent that shares the weights of `networks`, from its `trained_agent()` or its `evaluate_policy`."""
    if isinstance(networks, list):
        raise InputError(
            "With several agents, there is no single policy to evaluate. Give the Trainer its own `evaluate`."
        )
    if hasattr(networks, "trained_agent"):
        return networks.trained_agent()
    if engine is None or not hasattr(networks, "evaluate_policy"):
        raise InputError(f"{type(networks).__name__} cannot be evaluated. Give it a Cell named `evaluate_policy`.")
    return _PolicyAgent(spaces, networks.evaluate_policy, engine)


def live_agent(msrl: Any) -> BoundAgent:
    """Return an agent that acts with the weights that `msrl` is training."""
    agent = trained_agent(msrl.policy_and_network, msrl.first_environment.spaces, msrl.engine)
    agent.env_config = msrl.first_environment.config
    return agent


def _checked(what: str, value: Array, space: Space, batch: tuple[int, ...]) -> Array:
    """Return `value`, or say what is wrong with it."""
    if value.shape != batch + space.shape:
        raise InputError(f"The {what} has shape {value.shape}. It must be {space.shape}, or a batch of those.")
    kind = value.dtype.kind
    if kind not in "biuf" or (kind == "f" and np.count_nonzero(np.isfinite(value)) < value.size):  # quicker than all()
        raise InputError(f"The {what} holds something other than finite numbers. Check where it comes from.")
    if space.np_dtype.kind in "iu" and (space.is_discrete or value.dtype != space.np_dtype):
        under = value < space.high if space.is_discrete else value <= space.high
        if not np.all((value >= space.low) & under & (value % 1 == 0)):
            raise InputError(f"The {what} is outside {space}. Pass it as the environment gives it.")
    return value


def padded_size(rows: int) -> int:
    """Round a batch size up to a power of 4, to limit the number of sizes that must be compiled."""
    return 1 << ((rows - 1).bit_length() + 1) // 2 * 2
