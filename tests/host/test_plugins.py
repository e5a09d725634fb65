import pytest

from msrl_core import InputError, Registry
from msrl_core.discovery import installed_plugins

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
    assert "mean_return 4 " in msrl("train sarsa MATCH steps=2000")[1]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"body": "registry.add('env', 'half', 'a:b'); import absent"}, "No module named 'absent'"),
        ({"body": "pass", "hook": "msrl_registre"}, "unknown hook 'msrl_registre'"),
        ({"body": "registry.add('environment', 'x', 'a:b')"}, "no kind 'environment'"),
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
