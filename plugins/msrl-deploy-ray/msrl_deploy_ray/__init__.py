"""MindSpore RL's distribution policies, on Ray."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_deploy_ray.policies import (
        AsyncMultiActorSingleLearnerDP,
        MultiActorSingleLearnerDP,
        MultiLearnerDP,
        SingleActorLearnerMultiEnvDP,
        SingleActorLearnerMultiEnvHeterDP,
    )

MSRL_NAMES_STATE = True

__all__ = [
    "AsyncMultiActorSingleLearnerDP",
    "MultiActorSingleLearnerDP",
    "MultiLearnerDP",
    "SingleActorLearnerMultiEnvDP",
    "SingleActorLearnerMultiEnvHeterDP",
]
__getattr__ = lazy_exports(__name__, **dict.fromkeys(__all__, "policies"))
