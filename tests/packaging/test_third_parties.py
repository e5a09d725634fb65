"""The example plugin, and those that `msrl new-plugin` writes. `tox -e packaging` installs them for real."""

import os
import subprocess
import sys

import pytest

from scripts.packages import ROOT, Package

EXAMPLE, DROQ = ROOT / "examples/munchausen", ROOT / "examples/droq"


@pytest.mark.slow
def test_the_example_and_each_new_plugin_pass_their_own_tests(msrl, tmp_path):
    algorithms = ("algorithm", "replay"), ("on-policy", "simple"), ("continuous", "steer")
    for kind, name in (("env", "Maze-v0"), ("compiled-env", "rope"), *algorithms, ("buffer", "class_2")):
        assert msrl(f"new-plugin {kind} {name}")[0] == 0
    folders = [EXAMPLE, DROQ, *tmp_path.glob("msrl-*")]
    for package in map(Package.read, folders):
        info = tmp_path / f"{package.module}-0.1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package.name}\nVersion: 0.1.0\n")
        ((key, target),) = package.project["entry-points"]["msrl"].items()
        (info / "entry_points.txt").write_text(f"[msrl]\n{key} = {target}\n")
    command = [sys.executable, "-m", "pytest", "-v", "-W", "error::pytest.PytestWarning", "--rootdir=."]
    command += ["--import-mode=importlib", *folders]  # the algorithms' tests share a file name
    command += ["-k", "not whatever_the_units"]  # `tox -e packaging` runs them all
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    for suite in ("results_lie_in_their_spaces", "bootstraps_through_a_time_limit", "keeps_and_returns_copies"):
        assert f"TestConformance::test_{suite} " in done.stdout


def test_the_examples_algorithm_takes_under_100_lines():
    files = [file for file in EXAMPLE.glob("msrl_*/*.py") if file.name != "catch.py"]
    assert len(files) == 4 and sum(len(file.read_text().splitlines()) for file in files) < 100


def test_droq_takes_under_80_lines():
    assert 0 < sum(len(file.read_text().splitlines()) for file in DROQ.glob("msrl_*/*.py")) < 80


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        *((odd, "cannot name a plugin") for odd in ("", "2fast", "a b", "../up", "a--b", "a-", "a:", "é", "a" * 41)),
        ("a\n", "cannot name a plugin"),
        ("msrl-", "cannot name a plugin"),
        ("TAG", "msrl-envs-tag already provides the env"),
        ("core", "would be msrl-core"),
        ("msrl_Envs_gym", "would be msrl-envs-gym"),
    ],
)
def test_a_bad_name_is_refused_and_nothing_is_written(msrl, tmp_path, name, reason):
    status, _, message = msrl("new-plugin env", name)
    assert status == 2 and reason in message and not any(tmp_path.iterdir())


def test_a_folder_that_exists_or_cannot_be_made_is_refused(msrl, tmp_path):
    (tmp_path / "msrl-maze").mkdir()
    (notes := tmp_path / "msrl-maze/notes").write_text("mine")
    for line, reason in (("", "already exists"), ("--out msrl-maze/notes/below", "Cannot write")):
        status, _, message = msrl(f"new-plugin env maze {line}")
        assert status == 2 and reason in message
    assert list(notes.parent.iterdir()) == [notes] and notes.read_text() == "mine"


def test_the_printed_commands_look_up_no_name_but_pytest(msrl):
    printed = msrl("new-plugin algorithm mine --out", "my work")[1].splitlines()
    assert [line.strip() for line in printed if "pip" in line] == [
        "pip install pytest",
        "pip install --no-deps -e './my work'",
    ]
