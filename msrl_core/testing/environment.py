"""The conformance suite for environments."""

import pytest

from msrl_core.testing.checks import EnvironmentChecks, Recipe


class EnvironmentSuite(EnvironmentChecks):
    """Conformance tests for a single or a batched environment. Subclass it with one fixture::

        class TestCorridor(EnvironmentSuite):
            @pytest.fixture
            def environment(self):
                return Corridor, {"length": 5}

    `EnvironmentChecks` has the attributes that tune it.
    """

    @pytest.fixture
    def environment(self) -> Recipe:
        """Return the class under test and its `params`, without `seed`."""
        raise NotImplementedError("Override the `environment` fixture to return (cls, params).")
