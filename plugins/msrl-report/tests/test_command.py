from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.image import imread

import msrl_core
from msrl_core import InputError
from msrl_core.cli import main
from msrl_report import plot_policy
from msrl_report.command import plot

GRID = {"grid": [2, 3], "cells": ["SFF", "HFG"], "moves": [[0, -1], [1, 0], [0, 1], [-1, 0]]}
Q_VALUES = np.float32([[0, 0, 3, 0], [0, 4, 1, 0], [2, 2, 2, 2], [9, 0, 0, 0], [0, 0, 0, 5], [0, 9, 0, 0]])
AGENT = SimpleNamespace(env_config=GRID, q_values=Q_VALUES.__getitem__)


def test_one_run_redraws_its_own_curve(write_run, capsys):
    run = write_run(returns=[1, 2, 3])
    plot([run])
    assert capsys.readouterr().out == f"{run / 'curve.png'}\n"
    assert imread(run / "curve.png").shape[:2] == (540, 960)


@pytest.mark.parametrize("arguments", [["a"], ["a/0", "b/0"], ["a", "b"]])
def test_several_runs_go_to_the_working_directory(write_run, capsys, arguments):
    for name in ("a/0", "a/1", "b/0"):
        write_run(name, [1, 2])
    plot([Path(argument) for argument in arguments])
    assert capsys.readouterr().out == "plot.png\n"
    assert Path("plot.png").is_file()


def test_runs_of_the_same_name_are_told_apart(write_run):
    write_run("a/0", [1]), write_run("b/0", [2])
    plot([Path("a/0"), Path("b/0")], out=Path("new/both.svg"))
    assert all(label in Path("new/both.svg").read_text() for label in ("a/0", "b/0"))


@pytest.mark.parametrize(
    ("run", "options", "message"),
    [
        ("missing", {}, "no folder missing"),
        ("run/checkpoints", {}, "holds no run"),
        ("run", {"metric": "los"}, "Did you mean 'loss'"),
        ("run", {"out": Path("curve")}, r"End its name with \.png"),
        ("run", {"out": Path("run/config.json/curve.png")}, "Cannot write"),
    ],
)
def test_bad_input_is_explained(write_run, run, options, message):
    (write_run(metrics=[(1, "loss", 1)]) / "checkpoints").mkdir()
    with pytest.raises(InputError, match=message):
        plot([Path(run)], **options)


def test_arrows_follow_the_best_action_where_there_is_a_choice(axes):
    plot_policy(axes, AGENT)
    (arrows,) = axes.collections
    assert arrows.get_offsets().tolist() == [[0, 0], [1, 0], [1, 1]]
    assert np.sign([arrows.U, arrows.V]).T.tolist() == [[1, 0], [0, 1], [0, -1]]  # right, down, up
    assert axes.yaxis_inverted()
    assert axes.images[0].get_array().tolist() == [[3, 4, 2], [None, 5, None]]


def test_a_grid_run_gains_a_panel_only_if_its_agent_has_q_values(write_run, monkeypatch, capsys):
    def no_q_values(states):
        raise InputError("It has no `q_values`.")

    run = write_run(returns=[0, 1], env_config=GRID)
    for agent, height in [(AGENT, 900), (SimpleNamespace(env_config=GRID, q_values=no_q_values), 540)]:
        monkeypatch.setattr(msrl_core, "load", lambda run, agent=agent: agent)
        plot([run])
        assert imread(run / "curve.png").shape[0] == height
    assert capsys.readouterr().err == "The policy is not drawn. It has no `q_values`.\n"


def test_the_command_line_reaches_plot(write_run, capsys):
    write_run(returns=[1, 2])
    for metric, status in [("length", 0), ("nothing", 2)]:
        with pytest.raises(SystemExit) as stopped:
            main(["plot", "run", "--metric", metric, "--out", "length.pdf"])
        assert stopped.value.code == status
    assert capsys.readouterr().out == "length.pdf\n"
    assert Path("length.pdf").read_bytes().startswith(b"%PDF")
