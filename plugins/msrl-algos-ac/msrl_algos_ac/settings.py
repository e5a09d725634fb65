"""The settings of every algorithm that has both an actor and a critic."""

from typing import Any

import attrs

from msrl_algos_common.components import component_setting
from msrl_core import InputError, setting

__all__ = ["CriticSettings"]


@attrs.frozen(kw_only=True, slots=False)
class CriticSettings:
    """The settings that choose the critics' encoder."""

    critic_network: Any = component_setting(
        None, "The critics' encoder, if it should differ from the actor's `network`."
    )
    share_encoder: bool = setting(
        False,
        "Share one encoder, and one recurrent layer, between the actor and the critics (SB3: "
        "share_features_extractor).",
    )

    def check_sharing(self) -> None:
        """Refuse settings that contradict each other."""
        if self.share_encoder and self.critic_network is not None:
            raise InputError("With algorithm.share_encoder, the critics use the actor's encoder. Unset critic_network.")
