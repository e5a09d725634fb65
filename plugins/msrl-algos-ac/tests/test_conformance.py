import logging

import pytest

from msrl_core.notices import log
from msrl_core.testing import AlgorithmSuite, TeamAlgorithmSuite


class StayOnTheTape(logging.Handler):
    def emit(self, record):
        assert "slower" not in record.getMessage()


@pytest.fixture(scope="module", autouse=True)
def stay_on_the_tape():
    """A fallback would pass too, a hundred times as slowly."""
    log.addHandler(handler := StayOnTheTape())
    yield
    log.removeHandler(handler)


def config(name, steps, **settings):
    return {"algorithm": {"type": name, "hidden": [16], "learning_rate": {"start": 1e-2}, **settings}, "steps": steps}


class TestPG(AlgorithmSuite):
    config = config("pg", 6000, episodes_per_update=3)


class TestAC(AlgorithmSuite):
    config = config("ac", 6000, normalize_advantages=True)


class TestA2C(AlgorithmSuite):
    config = config("a2c", 30_000)


class TestPPO(AlgorithmSuite):
    config = config("ppo", 8000, rollout=13, batch_size=64) | {"env": {"number": 5}}  # 65 steps, batches of 64


class TestContinuousPPO(AlgorithmSuite):
    config, continuous = config("ppo", 12_000, rollout=32), True


@pytest.mark.slow
class TestPPOWithMemory(AlgorithmSuite):
    config = config("ppo", 8000, rollout=18, batch_size=72, epochs=4, memory=8, sequence=6)


class TestIPPO(TeamAlgorithmSuite):
    config = config("ippo", 4000, rollout=10, batch_size=80)


@pytest.mark.slow
class TestMAPPOWithMemory(TeamAlgorithmSuite):
    config = config("mappo", 6000, rollout=10, batch_size=80, memory=8, sequence=5)


class OffPolicy(AlgorithmSuite):
    continuous = True
    small = {"batch_size": 32, "learning_starts": 200, "tau": 0.05, "buffer_size": 2000}


class TestDDPG(OffPolicy):
    config = config("ddpg", 4000, **OffPolicy.small, noise="ornstein-uhlenbeck", noise_scale=1.0, activation="tanh")


class TestTD3(OffPolicy):
    config = config("td3", 4000, **OffPolicy.small, noise_scale=0.5, activation="tanh", prioritized=True)


class TestSAC(OffPolicy):
    config = config("sac", 4000, **OffPolicy.small, temperature=0.05, activation="tanh")


class Mixed(AlgorithmSuite):
    mixed = True
    test_bootstraps_through_a_time_limit = test_learns_whatever_the_units = None  # their tasks are not mixed


class TestMixedPPO(Mixed):
    config = config("ppo", 12_000, rollout=32)


@pytest.mark.slow
class TestMixedSAC(Mixed):
    config = TestSAC.config


@pytest.mark.slow
class TestDiscreteSAC(AlgorithmSuite):
    config = TestSAC.config


@pytest.mark.slow
class TestMixedPPOWithSDE(Mixed):
    config = config("ppo", 12_000, rollout=32, sde=True, sde_every=3)


@pytest.mark.slow
class TestSACWithSDE(OffPolicy):
    config = config("sac", 4000, **OffPolicy.small, temperature=0.05, activation="tanh", sde=True, sde_every=3)
    test_bootstraps_through_a_time_limit = test_learns_whatever_the_units = None  # exploration has no part in them


@pytest.mark.slow
class TestTQC(OffPolicy):
    config = config("tqc", 4000, **OffPolicy.small, temperature=0.05, activation="tanh", quantiles=9)


@pytest.mark.slow
class TestMixedTQC(Mixed):
    config = TestTQC.config


@pytest.mark.slow
class TestCrossQ(OffPolicy):
    # The tasks end at a time that they do not show. With a higher gamma, its critics would fit that noise.
    small = {"gamma": 0.5, "batch_size": 128, "learning_starts": 200, "buffer_size": 2000}
    config = config("crossq", 4000, **small, temperature=0.05, activation="tanh", renorm_warm_up=1000)


@pytest.mark.slow
class TestMixedCrossQ(Mixed):
    config = TestCrossQ.config
