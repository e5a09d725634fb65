"""An algorithm is a recipe: it expands a short config into the long `algorithm_config`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import attrs

if TYPE_CHECKING:
    from msrl_core.environment import Spaces
    from msrl_core.state import State


class Algorithm:
    """Declares an algorithm's settings and parts. Keep MindSpore out of its module, so configs are checked quickly."""

    Config: ClassVar[type | None] = None
    """The frozen attrs class of its settings."""
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Its defaults for settings outside the `algorithm` table, such as `{"env": {"number": 8}}`."""
    presets: ClassVar[Path | None] = None
    """A config file with a table of tuned settings for each environment name."""
    search_space: ClassVar[Path | None] = None
    """A config file that gives, for each setting worth tuning, a list of choices or a range from `low` to `high`."""
    neural: ClassVar[bool] = True
    """Whether it needs an engine. If not, MindSpore is never imported."""
    uses_data: ClassVar[Literal["never", "optional", "required"]] = "never"
    """Whether a run has a `data` section. The actor and the learner get the data set as `params["data"]`."""
    offline: ClassVar[bool] = False
    """Whether it learns from data alone. It then needs no environment, and each step of its runs is one update."""
    adapts_weights = False
    """Whether `init_from` passes weights through `adapt_weights`, which allows different action bounds."""
    given: frozenset[str] = frozenset()
    """The settings that the user set explicitly, as opposed to those from defaults and presets."""

    def __init__(self, config: Any) -> None:
        self.config = config

    @classmethod
    def upgrade(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Return an older run's settings, with each newer setting at the value that keeps the old behaviour."""
        return dict(stored)

    def start_from(self, source: Mapping[str, Any] | None) -> None:
        """Adapt `config` to `source`, the settings of the `init_from` run or None. A resume skips this."""

    def change_defaults(self, changes: Mapping[str, Any]) -> None:
        """Apply to `config` those of `changes` that the user has not `given` a value for."""
        self.config = attrs.evolve(self.config, **{name: changes[name] for name in changes.keys() - self.given})

    def adapt_weights(self, saved: "State", own: "State", trained: "Spaces", spaces: "Spaces") -> "State":
        """Return the initial weights, from its `own` new ones and those `saved` for the `trained` spaces."""
        return saved

    def after_loading(self, networks: Any) -> None:
        """Adjust `policy_and_network`, which has just been given the weights of the `init_from` run."""

    def limits(self) -> Mapping[str, float]:
        """Return the cost limits that the best policy must satisfy, by `info` key."""
        return {}

    def check(self, spaces: "Spaces") -> None:
        """Raise `InputError` if the algorithm cannot handle these spaces."""

    def check_data(self, data: Any) -> None:
        """Raise `InputError` if the algorithm cannot learn from this data set."""

    def expand(self, spaces: "Spaces", copies: int) -> dict[str, Any]:
        """Return the sections `policy_and_network`, `actor`, `learner`, `trainer` and, if used, `replay_buffer`."""
        raise NotImplementedError
