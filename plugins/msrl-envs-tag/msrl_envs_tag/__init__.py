"""Tag: predators and a prey on a grid, compiled for CPU threads and CUDA."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports

if TYPE_CHECKING:
    from msrl_envs_tag.cell import TagOperator
    from msrl_envs_tag.environment import Tag
    from msrl_envs_tag.native import MsEnvironment
    from msrl_envs_tag.policies import chase, flee

__all__ = ["MsEnvironment", "Tag", "TagOperator", "chase", "flee"]
__getattr__ = lazy_exports(
    __name__, MsEnvironment="native", Tag="environment", TagOperator="cell", chase="policies", flee="policies"
)
