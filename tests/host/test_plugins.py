import sys
from importlib import metadata

import pytest

from msrl_core import InputError, Registry
from msrl_core.discovery import installed_plugins, installed_registry
from msrl_runs.catalogue import PATH, catalogue
from scripts.catalogue import catalogue_text

HOOK = "import msrl_core\n@msrl_core.hookimpl\ndef {hook}(registry):\n    {body}\n"


@pytest.fixture
def install(tmp_path, msrl):
    """Install a package in the test's folder, as pip would."""

    def install(name, body, hook="msrl_register", requires="msrl-core"):
        module = f"{name}_{tmp_path.name}".replace("-", "_")
        (tmp_path / f"{module}.py").write_text(HOOK.format(hook=hook, body=body))
        info = tmp_path / f"{name}-1.2.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\nRequires-Dist: {requires}\n"
        )
        (info / "entry_points.txt").write_text(f"[msrl]\nsame = {module}\n")
        installed_plugins.cache_clear()

    yield install
    installed_plugins.cache_clear()


def test_a_plugins_names_are_listed_and_used(install, msrl):
    install("toys", "registry.add('env', 'match', 'msrl_core.testing.tasks:Match', summary='Say what you see.')")
    assert "Say what you see." in msrl("list env")[1]
    assert "toys 1.2\n  env: match\n" in msrl("plugins")[1]
    assert "mean_return 4.00 " in msrl("train sarsa MATCH steps=2000")[1]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"body": "registry.add('env', 'half', 'a:b'); import absent"}, "No module named 'absent'"),
        ({"body": "pass", "hook": "msrl_registre"}, "unknown hook 'msrl_registre'"),
        ({"body": "registry.add('environment', 'x', 'a:b')"}, "no kind 'environment'"),
        ({"body": "raise SystemExit('no licence key')"}, "SystemExit: no licence key"),
        ({"body": "pass\ndel msrl_register"}, "has no function `msrl_register`"),
        ({"body": "pass", "requires": "msrl_core>=99"}, "needs msrl_core>=99"),
    ],
)
def test_a_broken_plugin_is_reported_and_stops_no_other(install, msrl, fault, reason):
    install("broken", **fault)
    status, names, warning = msrl("list")
    assert status == 0 and "ppo" in names and "half " not in names and "broken failed to load" in warning
    assert reason in msrl("plugins")[1]


def test_a_clash_names_both_packages_and_spares_other_names(install, msrl):
    install("rival", "registry.add('algorithm', 'Sarsa', 'a:b')")
    status, _, message = msrl("train sarsa CliffWalking-v1")
    assert status == 2 and "both msrl-algos-tabular and rival" in message
    assert msrl("train q-learning CliffWalking-v1 episodes=1")[0] == 0


def test_a_path_that_does_not_import_names_its_package():
    registry = Registry("toys")
    registry.add("env", "gone", "absent:Env")
    with pytest.raises(InputError, match="Reinstall toys"):
        registry.find("env", "gone").load()


@pytest.fixture
def without(monkeypatch):
    """Hide installed packages, as uninstalling them would."""
    discover = metadata.Distribution.discover

    def without(*names):
        def others(**where):
            return (found for found in discover(**where) if found.name not in names)

        monkeypatch.setattr(metadata.Distribution, "discover", others)
        installed_plugins.cache_clear()

    yield without
    installed_plugins.cache_clear()


@pytest.mark.parametrize(
    ("line", "package"),
    [
        ("train DQN CartPole-v1", "msrl-algos-dqn"),
        ("train ppo tag", "msrl-envs-tag"),
        ("check smac-sim:2s3z", "msrl-envs-smac"),
        ("train ppo gym:Taxi-v3", "msrl-envs-gym"),
        ("train ppo LunarLander-v3", "msrl-envs-gym"),
        ("train ppo CartPole-v1 engine=cpu", "msrl-engine-cpu"),
        ("plot runs", "msrl-report"),
    ],
)
def test_a_missing_name_says_which_package_provides_it(without, msrl, line, package):
    without(package)
    status, _, message = msrl(line)
    assert status == 2 and f"{package}, which is not installed" in message
    assert f'`pip install ".[{package.rpartition("-")[2]}]"`' in message


def test_every_name_in_the_catalogue_is_explained_when_its_package_is_absent(without):
    absent = catalogue().keys() - {"msrl-runs"}  # which holds the catalogue
    provided = [entry for entry in installed_registry() if entry.package in absent]
    without(*absent)
    for entry in provided:
        with pytest.raises(InputError, match=f"comes with {entry.package},"):
            installed_registry().get(entry.kind, entry.name)


def test_a_new_plugin_is_told_what_it_lacks(without, msrl):
    without("msrl-algos-dqn", "msrl-algos-common", "msrl-buffers-uniform")
    assert '`pip install ".[common,uniform]"`' in msrl("new-plugin algorithm a")[1]
    assert "msrl-algos-dqn already provides" in msrl("new-plugin algorithm dqn")[2]


def test_gymnasium_stands_in_for_a_missing_twin(without, msrl):
    without("msrl-envs-classic")
    assert "from msrl-envs-gym" in msrl("describe CartPole-v1")[1]


def test_a_name_of_a_plugin_that_failed_points_to_the_reason(msrl, monkeypatch):
    monkeypatch.setitem(sys.modules, "msrl_report.plugin", None)
    installed_plugins.cache_clear()
    message = msrl("plot runs")[2]
    installed_plugins.cache_clear()
    assert "msrl-report, which failed to load" in message


def test_a_dependency_that_is_not_installed_is_shown(install, msrl):
    install("needy", "pass", requires="Not_There>=2")
    install("easy", "pass", requires="not-there; extra == 'more'")
    shown = msrl("plugins")[1]
    assert "needy 1.2\n  needs, but lacks: not-there.\n" in shown and shown.count("not-there") == 1


@pytest.mark.needs_ray
def test_the_catalogue_is_current():
    assert PATH.read_text("utf-8") == catalogue_text(), "run python -m scripts.catalogue"
