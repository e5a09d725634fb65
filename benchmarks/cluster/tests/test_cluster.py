import pytest

from benchmarks.cluster import learners
from benchmarks.cluster.__main__ import RUNS, tables
from benchmarks.cluster.messages import SIZES, Cost, speedup
from benchmarks.speed.contestants.protocol import Result
from benchmarks.speed.workloads import Workload
from msrl_runs.building import check_run
from scripts.reference import DOCS, filled


def test_the_projection_leaves_learning_and_messages_to_one_process():
    # One process: 10 steps x 4 copies x (9 + 1) = 400. Workers: 10 x (9 + 4 x 1) + 40 + 3 x 10 = 200.
    assert speedup(step=9, learning=1, workers=4, steps_a_message=10, cost=Cost(40, 10)) == pytest.approx(2)


@pytest.mark.parametrize("name", RUNS)
def test_each_run_is_a_valid_config_with_the_same_updates_a_step(name):
    workload = Workload("ppo", RUNS[name][2])
    check_run(workload.config)
    assert workload.updates_per_step == 4 / 128


def test_the_docs_have_a_place_for_each_table():
    results = dict.fromkeys(RUNS, Result(1, 1000, 30, 1, 0, {})) | {"waiting 8": Result(1, 7000, 210, 1, 0, {})}
    made = tables(results, dict.fromkeys(SIZES.values(), Cost(1e-3, 1e-4)))
    assert "8 actors over 1: 7.00" in made["speeds"]
    assert made["projection"].startswith("Projected, not measured")
    for name, text in made.items():
        assert text in filled(DOCS / "clusters.md", name, text)


def test_a_projected_sum_is_two_rounds_of_a_slice_for_each_other_learner():
    # Each of 3 slices of 1,000 bytes takes 1 + 1,000 x 0.01 = 11 s.
    assert learners.sum_seconds(4000, 4, message=1, byte=0.01) == pytest.approx(66 + 2 * learners.LATENCY)


def test_the_docs_have_a_place_for_the_learners_tables():
    results = dict.fromkeys(learners.CASES, (Result(1, 1000, 100, 3, 0, {}), Result(1, 1000, 100, 2, 0, {})))
    made = learners.tables(results, dict.fromkeys(learners.SIZES.values(), (1e-4, 1e-3)))
    assert "**1.50**" in made["learners"]
    for name, text in made.items():
        assert text in filled(DOCS / "clusters.md", name, text)
