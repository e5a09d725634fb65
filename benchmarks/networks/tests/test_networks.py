import types

import pytest

from benchmarks.networks.__main__ import table
from benchmarks.networks.cases import CASES
from benchmarks.networks.cells import NETWORKS
from benchmarks.speed.processes import RunError


@pytest.mark.parametrize("name", ["batch-norm", "dropout", "residual"])
def test_a_perceptron_multiplies_once_by_each_weight(name):
    case, (network, features) = CASES[name], NETWORKS[name]
    weights = network(types.SimpleNamespace(shape=case.shape)).trainable_params()
    assert case.operations("act") == 2 * (sum(each.size for each in weights if each.ndim == 2) + features * 6)


def test_the_table_compares_with_the_faster_peer_and_refuses_unlike_networks():
    def figures(seconds, weights=9):
        return {"lstm": {"update": seconds, "act": seconds / 10, "weights": weights}}

    peak = CASES["lstm"].operations("update") / 0.001
    rows = table({"msrl": figures(0.002), "a": figures(0.009), "b": figures(0.003)}, peak).splitlines()
    assert rows[2] == "| `lstm` | update | 2,000 | 9,000 | 3,000 | 1.50 | 50% | missed |"
    with pytest.raises(RunError, match="different numbers of weights"):
        table({"msrl": figures(1), "a": figures(1, 8)}, peak)
