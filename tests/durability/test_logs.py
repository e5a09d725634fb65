"""Logs that another program has saved again."""

import shutil

import numpy as np
import pytest

import msrl_core
from msrl_core import InputError, Run

CONFIG = {"algorithm": "q-learning", "env": "msrl_core.testing.tasks:Match", "steps": 40, "eval": {"every": 40}}
LOGS = ("episodes.csv", "metrics.csv")


def by_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


def upside_down(text):
    header, *rows = text.splitlines(keepends=True)
    return "".join([header, *sorted(rows, key=lambda row: -int(row.partition(",")[0]))])


FORMS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no-last-line-end": str.rstrip,
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ",") + ";;\n",
    "quoted": by_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "columns-moved": by_line(lambda line: "\t".join(["", *reversed(line.split(","))])),
    "sorted": upside_down,
}


@pytest.fixture(autouse=True)
def without_pictures(monkeypatch):
    monkeypatch.setattr("msrl_report.callback.Report.end", lambda *_: None)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return msrl_core.train(CONFIG, out=tmp_path_factory.mktemp("logs"), progress=False)


def saved_again(original, folder, change, names=LOGS):
    run = Run(shutil.copytree(original, folder / "run"))
    for name in names:
        (run.directory / name).write_bytes(change((run.directory / name).read_text()).encode())
    return run


@pytest.mark.parametrize("form", FORMS)
def test_a_log_saved_again_reads_and_resumes_with_every_row(original, tmp_path, form):
    run = saved_again(original, tmp_path, FORMS[form])
    np.testing.assert_equal((run.episodes, run.metrics), (original.episodes, original.metrics))
    msrl_core.resume(run, ["steps=80"], progress=False)
    assert run.episodes["step"].tolist() == list(range(4, 81, 4))
    np.testing.assert_equal(run.episodes["return"][:10], original.episodes["return"])
    assert run.metrics["eval/mean_return"][:, 0].tolist() == [40, 80]


def test_rows_after_the_checkpoint_go_and_a_column_of_notes_stays(original, tmp_path):
    noted = by_line(lambda line: line + (",note" if line.startswith("step") else ",fine"))
    run = saved_again(original, tmp_path, lambda text: noted(text + "44,9,4\n") + "48,", ["episodes.csv"])
    msrl_core.resume(run, ["steps=80"], progress=False)
    assert run.episodes["step"].tolist() == list(range(4, 81, 4)) and run.episodes["return"].max() <= 4
    assert (run.directory / "episodes.csv").read_text().count(",fine") == 10


@pytest.mark.parametrize(("left", "whole"), [("44,9,4\n48,2,4\n52,", 2), ("44,9,4\n", 1), ("44,9,4", 0), ("\0\0", 0)])
def test_a_killed_run_shows_its_whole_rows_and_resumes_without_them(original, tmp_path, left, whole):
    run = saved_again(original, tmp_path, lambda text: text + left, ["episodes.csv"])
    assert run.episodes["step"].tolist() == list(range(4, 41 + 4 * whole, 4))
    msrl_core.resume(run, ["steps=44"], progress=False)
    *kept, new = (run.directory / "episodes.csv").read_text().splitlines()
    assert kept == (original.directory / "episodes.csv").read_text().splitlines() and new != "44,9,4"


@pytest.mark.parametrize("row", ["total,31,40", "1.000,2,4", "8,2,5,4"])
def test_a_row_that_cannot_be_read_is_named_and_nothing_is_cut(original, tmp_path, row):
    run = saved_again(original, tmp_path, lambda text: f"{text}{row}\n", ["episodes.csv"])
    with pytest.raises(InputError, match=r"episodes\.csv, line 12"):
        msrl_core.resume(run, ["steps=80"], progress=False)
    assert run.config["steps"] == 40 and (run.directory / "episodes.csv").read_text().endswith(f"{row}\n")
