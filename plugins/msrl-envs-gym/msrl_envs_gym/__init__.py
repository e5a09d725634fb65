"""Any Gymnasium environment in msrl."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_envs_gym.environment import GymEnvironment
    from msrl_envs_gym.export.single import AsGymnasium
    from msrl_envs_gym.export.team import AsPettingZoo
    from msrl_envs_gym.vector.environment import GymVectorEnvironment
    from msrl_envs_gym.zoo.environment import PettingZooEnvironment

__all__ = ["AsGymnasium", "AsPettingZoo", "GymEnvironment", "GymVectorEnvironment", "PettingZooEnvironment"]
__getattr__ = lazy_exports(
    __name__,
    AsGymnasium="export.single",
    AsPettingZoo="export.team",
    GymEnvironment="environment",
    GymVectorEnvironment="vector.environment",
    PettingZooEnvironment="zoo.environment",
)
