"""Trains what has not been trained, prints the table, and exits with 1 if a target is missed."""

import argparse
import importlib
import json
import shutil
import statistics
import sys
from pathlib import Path

import msrl_core
from benchmarks.learning import report
from benchmarks.learning.cases import CASES, Case
from benchmarks.learning.measures import TRAINING_RETURN
from msrl_core import Run
from msrl_core.core import Session
from msrl_core.utils.callback import EvaluateCallback
from msrl_runs.directory import write_json


def score(case: Case, seed: int, out: Path) -> float:
    """Return one seed's figure. Runs and figures that `out` holds already are used as they are."""
    run = Run(out / case.name / f"seed-{seed}")
    record = run.directory / "figures.json"
    if not record.exists():
        shutil.rmtree(run, ignore_errors=True)  # it did not finish
        train(case, seed, run)
        write_json(run, record.name, {})
    figures = json.loads(record.read_bytes())
    if case.measure.label not in figures:
        figures[case.measure.label] = case.measure.take(run)
        write_json(run, record.name, figures)
    print(f"{case.name} seed {seed}: {case.measure.label} {figures[case.measure.label]:.4g}", file=sys.stderr)
    return figures[case.measure.label]


def train(case: Case, seed: int, run: Run) -> None:
    """Train one seed into `run`."""
    if case.algorithm != "own-dqn":
        config = {"algorithm": case.algorithm, "env": case.env, "seed": seed}
        if "+" in (engine := msrl_core.train(config, case.overrides, out=run, progress=False).summary["engine"]):
            sys.exit(f"{case.name} fell back on {engine} with seed {seed}.")
        return
    own_dqn = importlib.import_module("examples.own_dqn")  # it imports MindSpore
    session, evaluation = Session(own_dqn.algorithm_config | {"seed": seed}), EvaluateCallback(10)
    session.run(own_dqn.DQNTrainer, episode=650, params=own_dqn.trainer_params, callbacks=[evaluation])
    run.directory.mkdir(parents=True)
    write_json(run, "scores.json", evaluation.scores)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learning", description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases whose ALGORITHM-ENV holds one of these")
    parser.add_argument("--out", type=Path, default=Path("runs/learning"), help="where runs are kept, and reused from")
    parser.add_argument("--write-docs", action="store_true", help="rewrite the tables and curves under docs/")
    options = parser.parse_args()
    cases = [case for case in CASES if any(name in case.name for name in options.names or [""])]
    if not cases or (options.names and options.write_docs):
        parser.error("name some of the cases in benchmarks/learning/cases.py, or with --write-docs none")

    results = {case: [score(case, seed, options.out) for seed in range(case.seeds)] for case in cases}
    print(report.table(results, options.out))
    if options.write_docs:
        report.write_docs(results, options.out)
    earned = {case.algorithm: statistics.median(results[case]) for case in cases if case.measure is TRAINING_RETURN}
    sarsa_earns_more = len(earned) < 2 or earned["sarsa"] > earned["q-learning"]
    if not sarsa_earns_more:
        print("Missed: Sarsa must earn more than Q-learning while training on the cliff.")
    return 0 if sarsa_earns_more and all(case.met(scores) for case, scores in results.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
