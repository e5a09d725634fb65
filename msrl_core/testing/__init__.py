"""Conformance suites that plugins run on what they provide. They need pytest; `checks` and `tasks` do not."""

import sys
from typing import TYPE_CHECKING

from msrl_core.imports import lazy_exports

if TYPE_CHECKING:
    from msrl_core.testing.algorithm import AlgorithmSuite, StopAt, TeamAlgorithmSuite
    from msrl_core.testing.buffer import BufferSuite
    from msrl_core.testing.environment import EnvironmentSuite

__all__ = ["AlgorithmSuite", "BufferSuite", "EnvironmentSuite", "StopAt", "TeamAlgorithmSuite"]
__getattr__ = lazy_exports(
    __name__, **dict.fromkeys(__all__, "algorithm") | {"BufferSuite": "buffer", "EnvironmentSuite": "environment"}
)

if pytest := sys.modules.get("pytest"):
    pytest.register_assert_rewrite(*(f"{__name__}.{name}" for name in ("algorithm", "buffer", "environment")))
