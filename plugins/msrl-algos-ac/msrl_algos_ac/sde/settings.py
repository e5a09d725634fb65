"""The settings of state-dependent exploration. This module does not import MindSpore."""

import attrs

from msrl_core import InputError, setting
from msrl_core.environment import Space


@attrs.frozen(kw_only=True, slots=False)
class SDESettings:
    sde: bool = setting(
        False, "Use generalised state-dependent exploration (gSDE), whose noise is smooth over time (SB3: use_sde)."
    )
    sde_every: int = setting(
        32,
        "With sde, the number of steps after which each environment copy resamples its noise (SB3: sde_sample_freq).",
        at_least=1,
        needs="sde",
    )

    def check_sde(self, actions: Space) -> None:
        """Refuse actions that it could not change."""
        if self.sde and not actions.continuous:
            raise InputError(
                f"algorithm.sde explores continuous actions, but the environment takes {actions}. Unset it."
            )
