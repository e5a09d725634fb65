import pytest

from msrl_algos_offline.testing import OfflineAlgorithmSuite

slow = pytest.mark.slow


def tiny(name, updates=600, **settings):
    algorithm = {"type": name, "hidden": [32], "batch_size": 64, "learning_rate": {"start": 0.01}, **settings}
    return {"algorithm": algorithm, "updates": updates}


def valued(name, updates=1500, **settings):
    return tiny(name, updates, **{"gamma": 0.5, "tau": 0.1, **settings})


class Imitation(OfflineAlgorithmSuite):
    imitates, has_values = True, False


class TestBC(Imitation):
    config, mixed = tiny("bc"), True


@slow
class TestBCDiscrete(Imitation):
    config = tiny("bc")


@slow
class TestBCContinuousWithMemory(Imitation):
    config, continuous = tiny("bc", memory=16, sequence=4), True


@slow
class TestTD3BC(OfflineAlgorithmSuite):
    config, continuous = valued("td3-bc", bc_weight=0.05), True


@slow
class TestImplicitQ(OfflineAlgorithmSuite):
    config = valued("implicit-q", expectile=0.95, inverse_temperature=3)


@slow
class TestImplicitQContinuous(OfflineAlgorithmSuite):
    config, continuous = valued("implicit-q", expectile=0.99, inverse_temperature=30), True


@slow
class TestImplicitQMixedWithMemory(OfflineAlgorithmSuite):
    config, mixed = valued("implicit-q", expectile=0.99, inverse_temperature=30, memory=16, sequence=4), True


@slow
class TestAWAC(OfflineAlgorithmSuite):
    config = valued("awac", inverse_temperature=10)


@slow
class TestAWACContinuous(OfflineAlgorithmSuite):
    config, continuous = valued("awac", inverse_temperature=30), True


@slow
class TestCQL(OfflineAlgorithmSuite):
    config = valued("cql", conservative_weight=0.1)


@slow
class TestCQLContinuous(OfflineAlgorithmSuite):
    config, continuous = valued("cql", conservative_weight=0.02), True
