"""MindSpore RL's way to its built-in environment."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from msrl_core import InputError, setting
from msrl_core.config.structure import structure
from msrl_core.environment import Space, Step, Wrapper
from msrl_envs_tag.environment import Tag
from msrl_envs_tag.settings import TagConfig


@attrs.frozen(kw_only=True)
class NativeConfig(TagConfig):
    environment_num: int = setting(2, "The number of games that are played in parallel.", at_least=1, at_most=1 << 24)
    seed: int | None = setting(42, "Has no effect, as nothing in Tag is random.")


class MsEnvironment(Wrapper):
    """Tag through MindSpore RL's interface: `environment_num` games, whose spaces include an axis for the games.

    A finished game restarts at once.

    Unlike a batch's, the arrays that `reset` and `step` return are the caller's to keep. `render` shows game 0.

    Args:
        kwargs: `name`, which must be "Tag", and any of `environment_num`, `seed` and the settings of `TagConfig`.

    Attributes:
        tag: The games, as a batched environment.
    """

    uses_global_random = False
    restorable = True

    def __init__(self, kwargs: Mapping[str, Any] | None = None) -> None:
        own = dict(kwargs or {})
        name = own.pop("name", None)
        if str(name).lower() != "tag":
            raise InputError(f"There is no built-in environment {name!r}. Give MsEnvironment({{'name': 'Tag'}}).")
        self._settings = structure(NativeConfig, own)
        number = self._settings.environment_num
        self.tag = tag = Tag({key: getattr(self._settings, key) for key in attrs.fields_dict(TagConfig)}, number)
        super().__init__(lambda: tag)
        self.observation_space, self.action_space, self.reward_space = (
            space.with_batch((number, *space.batch_shape))
            for space in (*tag.observation_space.leaf_spaces, tag.action_space, tag.reward_space)
        )
        self.done_space = Space((), np.bool_, batch_shape=number)

    @property
    def config(self) -> Mapping[str, Any]:
        return {**self.tag.config, **attrs.asdict(self._settings)}

    def step(self, action: Any) -> Step:
        step = self.tag.step(action)
        kept = ("state", "reward", "done", "terminated", "truncated", "info", "final_state")
        return Step(**{name: getattr(step, name) for name in kept})

    def state_parts(self) -> Mapping[str, Any]:
        return {"tag": self.tag}
