"""The contract of one copy of an environment, and how it reads the `params` that it is built from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from msrl_core.arrays import Array
from msrl_core.config.structure import structure
from msrl_core.discovery import backend
from msrl_core.environment.randomness import reseed_generators
from msrl_core.environment.rows import Writer
from msrl_core.environment.space import BaseSpace, Space, packed, space_from_json
from msrl_core.errors import InputError
from msrl_core.state import Stateful

SPACE_ATTRIBUTES = ("observation_space", "action_space", "reward_space", "mask_space", "global_state_space", "teams")
"""The attributes of an environment that make up its `Spaces`, in their order there."""


@attrs.frozen
class Spaces:
    """The spaces of an environment. For a team, their `batch_shape` is the axis of its agents."""

    observation: BaseSpace
    action: Space = attrs.field(converter=packed)
    reward: Space = attrs.Factory(lambda: Space((), np.float32))
    mask: Space | None = None
    global_state: Space | None = None
    teams: Mapping[str, tuple[int, ...]] = attrs.Factory(dict)
    episode_limit: int | None = None

    def to_json(self) -> dict[str, Any]:
        """Return plain data for `from_json`."""
        fields = attrs.asdict(self, recurse=False).items()
        spaces = {name: space.to_json() for name, space in fields if isinstance(space, BaseSpace)}
        teams = {name: list(agents) for name, agents in self.teams.items()}
        return {**spaces, "teams": teams, "episode_limit": self.episode_limit}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Spaces":
        """Return the spaces whose `to_json` gave `data`."""
        teams = {name: tuple(agents) for name, agents in data["teams"].items()}
        spaces = {name: space_from_json(data[name]) for name in data.keys() - {"teams", "episode_limit"}}
        return cls(**spaces, teams=teams, episode_limit=data["episode_limit"])


@attrs.define(eq=False)
class Step:
    """The result of an environment step. It unpacks as `state, reward, done`, and has more fields by name.

    One copy fills in the first five fields at most. A batch fills in all that apply, with a leading axis for
    its copies. Where a copy in a batch is `done` it has already been reset: `state`, `mask` and
    `global_state` begin the next episode, and the `final_` fields end this one. Elsewhere those are stale.

    Attributes:
        done: The episode is over, for either reason.
        truncated: A time limit ended the episode, so values still bootstrap. In a batch it is never set
            together with `terminated`: a task that ends on its last allowed step has terminated.
        terminated: The task itself ended. By default, done and not truncated. Without `done` it is a lost life:
            no value is bootstrapped across the step, but the episode goes on.
        idle: Only in a batch that needs a step to reset a copy: where this step was that. It is given as a truncated
            episode of its own, which is neither counted nor learned from.
        info: A dict; in a batch one for each copy, from the step just taken and never from a reset.
    """

    state: Any
    reward: Any
    done: Any
    truncated: Any = False
    info: Any = attrs.Factory(dict)
    terminated: Any = attrs.Factory(lambda step: step.done and not step.truncated, takes_self=True)
    mask: Any = None
    global_state: Any = None
    final_state: Any = None
    final_mask: Any = None
    final_global_state: Any = None
    idle: Any = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.state, self.reward, self.done))

    def __getitem__(self, index: int) -> Any:
        return (self.state, self.reward, self.done)[index]


class Environment(Stateful):
    """The base class of a single environment, built as `cls(params, env_id)`. It does not reset automatically.

    `params` holds `name`, `seed` and the environment's own settings. A subclass sets `observation_space` and
    `action_space` and writes `reset` and `step`. Actions are int32 if discrete, otherwise float32. With a `DictSpace`
    or a `TupleSpace` of actions, `step` is given a dict or a tuple.
    """

    observation_space: BaseSpace
    action_space: Any
    reward_space: Space = Space((), np.float32)
    done_space: Space = Space((), np.bool_)
    mask_space: Space | None = None
    """The space of action masks: a boolean for each value of each discrete action. None without masks."""
    global_state_space: Space | None = None
    """The space of a team's global state, which a central critic sees. None if there is no global state."""
    teams: Mapping[str, tuple[int, ...]] = {}
    """The indices of each team's agents, by its name. Empty if all agents are on one side."""
    restorable: bool = False
    """Whether `save_state` holds the whole state, so that an episode continues exactly after a restore."""
    render_settings: ClassVar[Mapping[str, Any]] = {}
    """The settings that `render` needs, if they would slow training down and so are off by default."""
    uses_global_random: bool = True
    """Whether it may draw from `np.random` or `random`. If so, each copy is given its own seeded state of them."""
    _copy_index: int | None = None

    @property
    def spaces(self) -> Spaces:
        """The spaces of one copy."""
        attributes = [getattr(self, name) for name in SPACE_ATTRIBUTES]
        return Spaces(*attributes, self.config.get("episode_limit"))  # type: ignore[call-arg]

    @property
    def config(self) -> Mapping[str, Any]:
        """Facts about the task, such as `episode_limit`, `render_fps`, and `grid` (rows, columns) for a grid world."""
        return {}

    def reset(self) -> Any:
        """Begin an episode and return its first state."""
        raise NotImplementedError

    def step(self, action: Any) -> Step | Sequence[Any]:
        """Take `action`, and return a `Step`, or `(state, reward, done)` if episodes are never truncated."""
        raise NotImplementedError

    def bind_step(self, write_state: Writer, write_reward: Writer, write_info: Writer) -> Callable[[Any], Any]:
        """Return what a batch calls as `step`. To save time, it may write an ordinary step itself and return `...`."""
        return self.step

    def action_mask(self) -> Array:
        """Return which actions are legal now. Needed only with a `mask_space`."""
        raise NotImplementedError

    def global_state(self) -> Array:
        """Return the global state now. Needed only with a `global_state_space`."""
        raise NotImplementedError

    def seed(self, seed: int) -> None:
        """Reseed, so that the episodes from the next `reset` on are those of a new environment with `seed`.

        A copy keeps its `env_id`, so by default the generators that it holds are seeded with `copy_seed(seed, env_id)`.
        """
        reseed_generators(self, copy_seed(seed, self._copy_index or 0))

    def set_attr(self, name: str, value: Any) -> None:
        """Set an attribute that the task has, in every copy of a batch. A curriculum calls this between steps."""
        backend("set_attribute")([self], name, value)

    def render(self) -> Array:
        """Return the current frame as uint8 `[height, width, 3]`. A batch renders its copy 0."""
        raise InputError(f"{type(self).__name__} does not render. Give it a `render` that returns an RGB frame.")

    def faults(self) -> Iterable[str]:
        """Return the faults of the last step that its converted result hides, for `msrl check` to report."""
        return ()

    def map_method(self, name: str, *columns: Sequence[Any]) -> list[Any] | None:
        """Return `list(map(method, *columns))` for the task's own method `name`, or None if it has none.

        A batch asks copy 0, in whichever process that runs.
        """
        method = getattr(self, name, None)
        return None if method is None else list(map(method, *columns))

    def close(self) -> None:
        """Release whatever the environment holds."""


def copy_seed(seed: int | None, env_id: int) -> int | None:
    """Return the seed of copy `env_id` among environments that were built with `seed`."""
    return None if seed is None else int(seed) + 1000 * env_id


def read_settings(config: Any, params: Mapping[str, Any]) -> Any:
    """Return an instance of the attrs class `config`, from all that `params` holds besides `name` and `seed`."""
    return structure(config, {key: value for key, value in params.items() if key not in ("name", "seed")})
