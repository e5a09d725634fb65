"""The checks of the environment contract, which `msrl check` and `EnvironmentSuite` both run."""

import contextlib
import copy
import itertools
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import SkipTest

import attrs
import numpy as np

from msrl_core.arrays import Array
from msrl_core.environment import BaseSpace, BatchedEnvironment, DictSpace, Space, Spaces, Step, TupleSpace
from msrl_core.environment.build import batched, build_environment
from msrl_core.errors import InputError

__all__ = ["EnvironmentChecks", "Recipe", "random_actions"]

Recipe = tuple[Any, Mapping[str, Any]]

_OBSERVED = ("state", "mask", "global_state")
_SEEDING = (
    "Draw all random numbers from a seeded generator. In Gymnasium, call `super().reset(seed=seed)` and use "
    "`self.np_random`."
)
_FLAGS = ("done", "terminated", "truncated")


class EnvironmentChecks:
    """Each `test_` method takes the class and its `params`, and raises `AssertionError` or `SkipTest`.

    Attributes:
        copies: The size of the batches under test.
        steps: How long each check plays, at random. Some episode must end within that time.
        stochastic: Whether the seed changes what happens. Set it to False for a deterministic task.
    """

    copies = 3
    steps = 200
    stochastic = True

    def test_spaces_can_be_stored(self, environment: Recipe) -> None:
        with self._batch(environment) as env:
            assert Spaces.from_json(env.spaces.to_json()) == env.spaces, "The spaces change when saved and loaded."
            assert env.number == self.copies, f"Asked for {self.copies} copies, but `number` is {env.number}."

    def test_results_lie_in_their_spaces(self, environment: Recipe) -> None:
        with self._batch(environment) as env:
            spaces = (env.observation_space, env.mask_space, env.global_state_space)
            found: dict[str, str] = {}
            for step in self._play(env):
                violations = list(_space_violations(env.reward_space, step.reward, np.ones_like(step.done), "reward"))
                for name, space in zip(_OBSERVED, spaces, strict=True):
                    label = "observation" if name == "state" else name
                    violations += _space_violations(space, getattr(step, name), np.ones_like(step.done), label)
                    violations += _space_violations(space, getattr(step, f"final_{name}"), step.done, label)
                if [isinstance(info, Mapping) for info in step.info] != [True] * env.number:
                    violations.append(("info", "`info` is not a dict for each copy. Give one, even an empty one."))
                found = dict(violations) | found
        assert not found, "\n".join(found.values())

    def test_arrays_are_allocated_once(self, environment: Recipe) -> None:
        with self._batch(environment) as env:
            arrays = _arrays(env)
            for _ in self._play(env):
                for name, array in _arrays(env).items():
                    assert array is arrays[name], f"`{name}` was replaced. Write into it instead."

    def test_episodes_end_for_one_reason_within_the_limit(self, environment: Recipe) -> None:
        with self._batch(environment) as env:
            limit = env.config.get("episode_limit") or np.inf
            lengths = np.zeros(env.number, int)
            for step in itertools.islice(self._play(env), 1, None):
                ended = step.terminated & step.done if env.config.get("episodic_life") else step.terminated
                assert np.array_equal(step.done, ended | step.truncated), (
                    "`done` must be set exactly where `terminated` or `truncated` is."
                )
                assert not np.any(step.terminated & step.truncated), "An episode is both terminated and truncated."
                lengths = np.where(step.done, 0, lengths + 1)
                assert lengths.max() < limit, f"An episode goes on beyond the `episode_limit` of {limit}."

    def test_finished_copies_reset_in_the_same_step(self, environment: Recipe) -> None:
        with self._batch(environment) as env:
            steps, space = list(self._play(env)), env.observation_space
            if env.result.idle is not None:
                raise SkipTest("The environment resets a copy in a step of its own.")
        ends = [(step, i) for step in steps for i in np.flatnonzero(step.done)]
        assert ends, f"No episode ended in {self.steps} random steps. Raise `steps`, or shorten the episodes."
        first = _row(space, steps[0].state, 0)
        if any(_row(space, step.state, 0) != first for step in steps):  # else there is nothing to tell resets by
            assert any(_row(space, step.state, i) != _row(space, step.final_state, i) for step, i in ends), (
                "Where a copy is done, `final_state` must end the old episode and `state` begin the new one."
            )

    def test_final_fields_are_written_at_each_end(self, environment: Recipe) -> None:
        with self._batch(environment) as env, self._batch(environment) as other:
            for step, expected in zip(self._play(env), self._play(other), strict=True):
                assert _comparable(env, step) == _comparable(other, expected), (
                    "A `final_` field is stale where a copy is done."
                )
                for name, array in _arrays(env).items():
                    if name.startswith("final_"):
                        array[...] = _arrays(other)[name] == 0

    def test_masks_leave_a_legal_action(self, environment: Recipe) -> None:
        with self._batch(environment) as env:
            if env.mask_space is None:
                raise SkipTest("The environment has no action mask.")
            shape = (*env.action_space.batch_shape, sum(env.action_space.sizes))
            assert env.mask_space.shape == shape, f"`mask_space` must have the shape {shape}."
            for step in self._play(env):
                for mask in (step.mask, step.final_mask[step.done]):
                    parts = env.action_space.by_feature(mask)
                    assert all(part.any(-1).all() for part in parts), "A mask has no legal action."

    def test_the_same_seed_repeats(self, environment: Recipe) -> None:
        with self._batch(environment) as env, self._batch(environment) as other:
            for step, expected in zip(self._play(env), self._play(other), strict=True):
                assert _comparable(env, step) == _comparable(other, expected), (
                    f"Two environments with one seed differ. {_SEEDING}"
                )

    def test_seeding_equals_building_anew(self, environment: Recipe) -> None:
        with self._batch(environment, seed=1) as used, self._batch(environment, seed=7) as new:
            self._history(used)
            used.seed(7)
            assert self._history(used) == self._history(new), (
                "`seed(7)` differs from being built with seed 7. Make `reset` clear all state from earlier episodes."
            )

    def test_seeds_copies_and_episodes_differ(self, environment: Recipe) -> None:
        if not self.stochastic:
            raise SkipTest("The task is deterministic.")
        with self._batch(environment) as env, self._batch(environment, seed=1) as other:
            history = self._history(env, alike=True)
            assert history != self._history(other, alike=True), (
                f"The seed changes nothing, which is right only for a deterministic task. Otherwise: {_SEEDING}"
            )
            assert history != self._history(env, alike=True), "Each reset repeats the last. Seed only once."
            copies = set(zip(*history, strict=True))
            assert len(copies) == env.number, "Copies repeat each other. Give each its own random numbers."

    def test_bad_actions_are_refused(self, environment: Recipe) -> None:
        with self._batch(environment) as env:
            env.reset()
            space, shape = env.action_space, env.action.shape
            bad = [np.zeros((env.number + 1, *space.shape), space.np_dtype), np.full(shape, np.nan)]
            if space.is_discrete:
                bad += [np.broadcast_to(value, shape) for value in (space.low - 1, space.high, space.low + 0.5)]
            for action in bad:
                with contextlib.suppress(InputError):
                    env.step(action)
                    raise AssertionError(f"`step` must raise InputError for the actions {action}.")

    def test_a_restored_environment_continues_exactly(self, environment: Recipe) -> None:
        with self._batch(environment) as env, self._batch(environment, seed=1) as other:
            if not env.restorable:
                raise SkipTest("The environment is not restorable.")
            *_, last = itertools.islice(self._play(env), self.steps // 2 | 1)
            state = copy.deepcopy(env.save_state())
            assert all(value.dtype.kind in "biuf" for value in state.values()), "Save only arrays of numbers."
            other.restore_state(state)
            for name in _OBSERVED:
                try:
                    np.testing.assert_equal(getattr(other.result, name), getattr(last, name))
                except AssertionError:
                    raise AssertionError(f"`{name}` is not restored. Save it too.") from None
            assert self._history(other, reset=False) == self._history(env, reset=False), (
                "A restored environment behaves differently from the original. Save its whole state, including "
                "generators and counters."
            )

    @contextlib.contextmanager
    def _batch(self, environment: Recipe, seed: int = 0) -> Iterator[BatchedEnvironment]:
        cls, settings = environment
        section = {"type": cls, "params": {**settings, "seed": seed}, "number": self.copies}
        with contextlib.closing(batched(build_environment(section))) as env:
            yield env

    def _play(self, env: BatchedEnvironment, *, reset: bool = True, alike: bool = False) -> Iterator[Step]:
        """Yield copies of the results of a reset and of legal random actions, with `alike` the same in each copy."""
        generator = np.random.default_rng(0)
        if reset:
            env.reset()
            blank = {name: np.zeros_like(getattr(env.result, name)) for name in ("reward", *_FLAGS)}
            yield attrs.evolve(copy.deepcopy(env.result), **blank)
        for _ in range(self.steps):
            env.action[...] = random_actions(env, generator, 1 if alike else env.number)
            env.advance()
            yield copy.deepcopy(env.result)

    def _history(self, env: BatchedEnvironment, **how: bool) -> list[list[int]]:
        return [_comparable(env, step) for step in self._play(env, **how)]


def random_actions(env: BatchedEnvironment, generator: np.random.Generator, draws: int) -> Array:
    space = env.action_space
    if env.mask_space is None:
        return np.stack([space.sample(generator) for _ in range(draws)])
    if draws > 1:
        return space.sample(generator, env.result.mask)
    seed = generator.integers(2**32)  # one draw for all, within each copy's own mask
    return np.stack([space.sample(np.random.default_rng(seed), mask) for mask in env.result.mask])


def _arrays(env: BatchedEnvironment) -> dict[str, Any]:
    """Name every array that the caller may bind to."""
    fields = attrs.asdict(env.result, recurse=False) | {"action": env.action}
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    for name in ("state", "final_state"):
        if name not in arrays:
            arrays |= {f"{name}[{i}]": leaf for i, leaf in enumerate(env.observation_space.leaves(fields[name]))}
    return arrays


def _row(space: BaseSpace, batch: Any, i: Any) -> bytes:
    return b"".join(leaf[i].tobytes() for leaf in space.leaves(batch))


def _comparable(env: BatchedEnvironment, step: Step) -> list[int]:
    """Return for each copy a hash of all that the contract defines of a step. Thousands of steps are kept."""
    facts = []
    for i in range(env.number):
        prefixes = ("", "final_") if step.done[i] else ("",)
        names = ("reward", *_FLAGS, *(prefix + name for prefix in prefixes for name in _OBSERVED[1:]))
        states = [_row(env.observation_space, getattr(step, f"{prefix}state"), i) for prefix in prefixes]
        others = [array[i].tobytes() for name in names if (array := getattr(step, name)) is not None]
        facts.append(hash(b"".join(states + others)))
    return facts


def _space_violations(space: BaseSpace | None, batch: Any, rows: Array, name: str) -> Iterator[tuple[str, str]]:
    """Yield the name of each part of `batch` that does not fit `space` in one of `rows`, and what to say about it."""
    if space is None:
        if batch is not None:
            yield name, f"`{name}` is given, but has no space."
    elif isinstance(space, DictSpace | TupleSpace):
        for key, part in space.parts.items():
            yield from _space_violations(part, batch[key], rows, f"{name}[{key!r}]")
    elif isinstance(space, Space):
        if batch.dtype != space.np_dtype:
            yield name, f"`{name}` is {batch.dtype}, but its space is {space}."
        for value in batch[rows]:
            if not np.isfinite(value).all():
                yield f"{name} finite", f"`{name}` is {_short(value)}. Give finite numbers that fit in float32."
            elif not space.contains(value):
                yield name, f"`{name}` is {_short(value)}, not in {space}. Clip the value, or widen the space."


def _short(value: Array) -> str:
    return " ".join(np.array2string(np.asarray(value), precision=4, threshold=20).split())
