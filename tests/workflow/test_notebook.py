"""Notebooks, in a real kernel."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

COURSE = Path(__file__).parents[2] / "examples" / "course.ipynb"

LESSONS = """
assert exploring[sarsa] > exploring[q_learning] and greedy[sarsa] < greedy[q_learning] == -13
assert dqn_score > -15 and ac_score > -15
assert dqn.summary["engine"] == "cpu"
assert msrl_core.train({"algorithm": "sarsa", **cliff}) != sarsa
"""
INTERRUPT = """
import os, signal, time
from msrl_core.utils.callback import Callback

class Interrupt(Callback):
    def iteration_end(self, params):
        global interrupted
        if params.updates:
            interrupted = msrl_core.Run(params.directory)
            os.kill(os.getpid(), signal.SIGINT)  # what Jupyter's stop button does
            time.sleep(0.2)

msrl_core.train({"algorithm": algorithm, "env": puck, "steps": 10**7}, callbacks=[Interrupt()])
"""
RESUME = """
steps = interrupted.summary["steps"]
msrl_core.resume(interrupted, {"env": Puck, "algorithm.network": Features, "steps": steps + 100})
assert interrupted.summary["steps"] == steps + 100
"""
INTERRUPT_WHILE_PREDICTING = """
msrl_core.load(dqn, {"algorithm.network": Features}).predict([0, 0])
os.kill(os.getpid(), signal.SIGINT)
time.sleep(5)
"""
SEEDS = """
def lake():
    return gymnasium.make("FrozenLake-v1")

runs = msrl_core.train_seeds({"algorithm": "sarsa", "env": lake, "steps": 100, "seeds": "0..1"}, workers=2)
assert [run.config["seed"] for run in runs] == [0, 1]
"""
FORGETFUL = "msrl_core.evaluate(actor_critic)"
EXTRA = (LESSONS, INTERRUPT, RESUME, INTERRUPT_WHILE_PREDICTING, SEEDS, FORGETFUL)


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """The outputs of each code cell by its source, after the course and then the cells above have run."""
    notebook = nbformat.read(COURSE, as_version=4)
    notebook.cells += map(nbformat.v4.new_code_cell, EXTRA)
    NotebookClient(notebook, timeout=300, allow_errors=True).execute(cwd=tmp_path_factory.mktemp("course"))
    return {cell.source: cell.outputs for cell in notebook.cells if cell.cell_type == "code"}


def errors(outputs):
    return [f"{output.ename}: {output.evalue}" for output in outputs if output.output_type == "error"]


def text(outputs):
    return "".join(output.get("text", "") for output in outputs)


def test_the_course_is_stored_without_outputs():
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in nbformat.read(COURSE, 4).cells)


def test_the_course_runs_and_its_lessons_hold(outputs):
    assert [error for source in outputs.keys() - EXTRA for error in errors(outputs[source])] == []
    assert errors(outputs[LESSONS]) == []


def test_training_shows_one_bar_that_fills_and_a_curve(outputs):
    training = [shown for source, shown in outputs.items() if "= msrl_core.train(" in source and source not in EXTRA]
    assert len(training) == 4
    for shown in training:
        data = [output.data for output in shown if "data" in output]
        (bar,) = [item["text/html"] for item in data if "text/html" in item]
        assert '<progress value="1.000"' in bar and "%" not in text(shown)
        assert any("image/png" in item for item in data)


def test_an_interrupt_saves_and_the_kernel_lives_on(outputs):
    assert errors(outputs[INTERRUPT]) == errors(outputs[INTERRUPT_WHILE_PREDICTING]) == ["KeyboardInterrupt: "]
    assert "msrl_core.resume('runs/dqn" in text(outputs[INTERRUPT])
    assert errors(outputs[RESUME]) == []


def test_code_from_cells_trains_several_seeds_and_is_asked_for_again(outputs):
    assert errors(outputs[SEEDS]) == [] and "one after another" in text(outputs[SEEDS])
    assert "env.type = '__main__:Puck'" in errors(outputs[FORGETFUL])[0]
