"""Conformance suites that plugins run on what they provide. They need pytest."""

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{name}" for name in ("algorithm", "buffer", "environment")))

from msrl_core.testing.algorithm import AlgorithmSuite, StopAt, TeamAlgorithmSuite  # noqa: E402
from msrl_core.testing.buffer import BufferSuite  # noqa: E402
from msrl_core.testing.environment import EnvironmentSuite  # noqa: E402

__all__ = ["AlgorithmSuite", "BufferSuite", "EnvironmentSuite", "StopAt", "TeamAlgorithmSuite"]
