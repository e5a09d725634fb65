import sys

import numpy as np
import pytest

import msrl_core

collect_ignore_glob = ["test_*.py"] if sys.version_info < (3, 11) else []


@pytest.fixture
def train(tmp_path):
    def train(name, config, *overrides, **keywords):
        return msrl_core.train(config, list(overrides), out=tmp_path / name, progress=False, **keywords)

    return train


@pytest.fixture
def assert_same():
    """Two runs ended with the same weights and normalisers, by default to the bit, after the same episodes."""

    def assert_same(one, other, within=0):
        ours, theirs = (run.checkpoints.find("last").read("policy") for run in (one, other))
        assert one.summary["updates"] == other.summary["updates"] > 0
        assert len(one.episodes["return"])
        for got, wanted in ((ours, theirs), (one.episodes, other.episodes)):
            assert got.keys() == wanted.keys()
            for name in got:
                np.testing.assert_allclose(got[name], wanted[name], within, within, err_msg=name)

    return assert_same
