"""Builds every package and installs them in clean environments. It needs uv, git and an index: `tox -e packaging`."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
from packaging.markers import Marker

from scripts.packages import PACKAGES, PLUGINS, ROOT, Package, with_dependencies

SMALL = "steps=300 eval.every=0 --quiet"
REPLAY = f"{SMALL} algorithm.learning_starts=100 algorithm.prioritized=true"
USES = {
    "msrl-devkit": ["check toys:Match"],
    "msrl-algos-ac": [f"train sac toys:Aim {REPLAY}", f"train pg toys:Match {SMALL}"],
    "msrl-algos-central": [f"train maddpg toys:TeamMatch {SMALL} algorithm.learning_starts=100"],
    "msrl-algos-dqn": [f"train dqn toys:Match {REPLAY}"],
    "msrl-algos-offline": [
        f"train dqn toys:Match {SMALL} algorithm.learning_starts=100 --out run",
        "record run --out logs",
        "train bc data.path=logs updates=50 --quiet",
    ],
    "msrl-algos-qmix": [f"train vdn toys:TeamMatch {SMALL} algorithm.learning_starts=100"],
    "msrl-algos-tabular": [f"train sarsa toys:Match {SMALL}"],
    "msrl-deploy-ray": ["describe MultiActorSingleLearnerDP"],
    "msrl-envs-classic": ["check CartPole-v1"],
    "msrl-envs-gym": ["check gym:CartPole-v1"],
    "msrl-envs-smac": ["describe smac-sim:3m"],
    "msrl-envs-tag": ["describe tag"],
    "msrl-envs-tictactoe": ["describe tictactoe"],
}
"""`msrl` commands that work with one package and the command line."""
USES_WITH = {
    "msrl-algos-alphazero": (
        ["msrl-envs-tictactoe"],
        [f"train alphazero connect-four {SMALL} --out run", "play connect-four --against run --second"],
    ),
    "msrl-algos-mcts": (["msrl-envs-tictactoe"], ["play tictactoe --second"]),
    "msrl-algos-tabular": (["msrl-envs-classic"], [f"train sarsa FrozenLake-v1 {SMALL}"]),
    "msrl-bonus-rnd": (["msrl-algos-dqn"], [f"train dqn toys:Match {REPLAY} algorithm.bonus=rnd"]),
    "msrl-encoders": (["msrl-algos-dqn"], [f"train dqn toys:Match {REPLAY} algorithm.network=residual-mlp"]),
    "msrl-compress": (
        ["msrl-algos-dqn"],
        [f"train dqn toys:Match {REPLAY} --out run", "export run --states 50", "compress run quantize --states 50"],
    ),
    "msrl-compare": (
        ["msrl-algos-tabular"],
        [f"train sarsa toys:Match {SMALL} --out run", "compare run random --out page.html"],
    ),
    "msrl-report": (["msrl-algos-tabular"], [f"train sarsa toys:Match {SMALL} --out run", "plot run --out plot.png"]),
    "msrl-selfplay": (
        ["msrl-algos-tabular", "msrl-envs-tictactoe"],
        [f"train sarsa tictactoe env.opponent=self {SMALL} --out run", "eval run env.opponent=search:10"],
    ),
    "msrl-trackers": (["msrl-runs"], ["describe mlflow"]),
    "msrl-tune": (["msrl-algos-tabular"], ["tune sarsa toys:Match steps=300 tune.trials=2 --workers 1 --quiet"]),
}
"""For a package that has nothing to work on alone: its companions, and the commands."""
NEEDS_EXTRA = {
    "msrl-core": {f"msrl_core.testing.{suite}": "testing" for suite in ("algorithm", "buffer", "environment")},
    "msrl-algos-offline": {"msrl_algos_offline.testing": "testing"},
    "msrl-envs-gym": {"msrl_envs_gym.export.team": "pettingzoo"},
}
"""Modules that can be imported only with one of their package's extras."""

IMPORT_ALL = """
import importlib, pkgutil, sys
from msrl_core.discovery import installed_plugins

name, module, *left_out = sys.argv[1:]
assert not [plugin for plugin in installed_plugins() if plugin.failure], installed_plugins()
for found in pkgutil.walk_packages(importlib.import_module(module).__path__, module + "."):
    if not found.name.startswith(tuple(left_out)) and not found.name.endswith("__main__"):
        importlib.import_module(found.name)
for entry in (entry for plugin in installed_plugins() for entry in plugin.entries):
    entry.load(), entry.load_config()
"""


def run(*command, cwd, status=0, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, input="", capture_output=True, text=True, timeout=900)
    assert done.returncode == status, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout + done.stderr


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packaging")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def clone(home):
    """A git repository of the checkout as it is now, committed or not."""
    clone = home / "clone"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    author = "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message=snapshot"]):
        run("git", *arguments, cwd=clone)
    return clone


@pytest.fixture(scope="session")
def dist(clone):
    run("uv", "build", "--all-packages", "--python", sys.executable, cwd=clone)
    return clone / "dist"


class Clean:
    """An empty virtual environment, and a working folder beside it."""

    def __init__(self, home, clone, dist):
        self.clone, self.dist = clone, dist
        self.folder, self.bin = home / "clean/work", home / "clean/venv/bin"
        self.folder.mkdir(parents=True)
        shutil.copy(ROOT / "msrl_core/testing/tasks.py", self.folder / "toys.py")
        # Every environment has the same path, so that they share bytecode and kernels.
        self.variables = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")} | {
            "VIRTUAL_ENV": str(self.bin.parent),
            "PYTHONPYCACHEPREFIX": str(home / "bytecode"),
            "MSRL_CACHE_DIR": str(home / "kernels"),
        }
        self.run("uv", "venv", "--python", sys.executable, self.bin.parent)

    def run(self, *command, status=0):
        return run(*command, cwd=self.folder, status=status, env=self.variables)

    def msrl(self, line, status=0):
        return self.run(self.bin / "msrl", *line.split(), status=status)

    def pip(self, *arguments):
        return self.run("uv", "pip", *arguments)

    def install(self, *names):
        """Give each of msrl's packages that is needed by its place, so that none is looked up by name."""
        self.pip("install", *(self.wheel(PACKAGES[name]) for name in with_dependencies(names)))

    def wheel(self, package):
        return next(self.dist.glob(f"{package.module}-*.whl"))

    def install_extras(self, extras, source, installer):
        """Run the one command that docs/plugins.md gives for this source."""
        requirement = {
            "clone": [f"{self.clone}[{extras}]"],
            "wheels": ["-f", self.dist, f"msrl-core[{extras}]=={PACKAGES['msrl-core'].project['version']}"],
            "git": [f"msrl-core[{extras}] @ git+{self.clone.as_uri()}"],
        }[source]
        if installer == "uv":
            return self.pip("install", *requirement)
        self.pip("install", "pip", "mindspore", "numba", "numpy<2")  # pip would take minutes over these
        return self.run(self.bin / "pip", "install", *requirement)


@pytest.fixture
def clean(home, clone, dist):
    try:
        yield Clean(home, clone, dist)
    finally:
        shutil.rmtree(home / "clean")


@pytest.mark.parametrize("name", PACKAGES)
def test_each_archive_has_the_licence_and_every_file_of_its_package(name, clone, dist):
    package = Package.read(clone / PACKAGES[name].folder.relative_to(ROOT))
    sources = (package.folder / package.module).rglob("*")
    files = {file.relative_to(package.folder).as_posix() for file in sources if file.is_file()}
    stem = f"{package.module}-{package.project['version']}"
    with zipfile.ZipFile(dist / f"{stem}-py3-none-any.whl") as wheel, tarfile.open(dist / f"{stem}.tar.gz") as sdist:
        assert {path for path in wheel.namelist() if ".dist-info/" not in path} == files
        assert wheel.read(f"{stem}.dist-info/licenses/LICENSE") == (ROOT / "LICENSE").read_bytes()
        assert {f"{stem}/{path}" for path in (*files, "LICENSE", f"{package.module}/py.typed")} <= set(sdist.getnames())


def test_no_archive_names_a_folder_of_the_machine_that_built_it(clone, dist):
    with zipfile.ZipFile(next(dist.glob("msrl_core-*.whl"))) as wheel:
        (metadata,) = (wheel.read(name).decode() for name in wheel.namelist() if name.endswith("/METADATA"))
    assert "msrl-algos-ac==" in metadata and "file:" not in metadata and str(clone) not in metadata


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12"])
def test_the_whole_install_resolves_on_each_supported_python(python, clone, dist):
    (clone / "all.in").write_text(f"msrl-core[all]=={PACKAGES['msrl-core'].project['version']}")
    pins = run("uv", "pip", "compile", "--find-links", dist, "--python-version", python, "all.in", cwd=clone)
    assert "msrl-tune==" in pins and ("msrl-deploy-ray==" in pins) == (python != "3.10")


@pytest.mark.parametrize(
    ("source", "installer"), [("clone", "pip"), ("wheels", "pip"), ("git", "pip"), ("wheels", "uv"), ("git", "uv")]
)
def test_one_command_installs_ppo_for_a_gymnasium_class_and_another_adds_to_it(clean, source, installer):
    clean.install_extras("ppo,gym", source, installer)
    (clean.folder / "mine.py").write_text("from gymnasium.envs.classic_control import CartPoleEnv as Pole\n")
    clean.msrl("train ppo mine:Pole env.max_episode_steps=200 steps=30000 --quiet --out run")
    score = "import msrl_core; print(msrl_core.Run('run').summary['engine'], msrl_core.evaluate('run').mean_return)"
    engine, mean_return = clean.run(clean.bin / "python", "-c", score).split()[-2:]
    assert engine == "cpu" and float(mean_return) > 100  # random play scores 22

    before = clean.msrl("list")
    clean.install_extras("smac", source, installer)
    assert "smac" not in before and "smac-sim:" in clean.msrl("list")
    clean.pip("uninstall", "msrl-envs-smac")
    assert clean.msrl("list") == before
    assert "msrl-envs-smac, which is not installed" in clean.msrl("check smac-sim:3m", status=2)


@pytest.mark.parametrize("name", PACKAGES)
def test_each_package_works_with_only_its_declared_dependencies(clean, name):
    if not Marker(PACKAGES[name].python_marker).evaluate():
        pytest.skip("it needs a newer Python")
    clean.install(name)
    package, extras = PACKAGES[name], NEEDS_EXTRA.get(name, {})
    clean.run(clean.bin / "python", "-c", IMPORT_ALL, name, package.module, *extras)
    clean.install("msrl-devkit")
    for line in USES.get(name, ()):
        clean.msrl(line)
    companions, lines = USES_WITH.get(name, ((), ()))
    if companions:
        clean.install(*companions)
    for line in lines:
        clean.msrl(line)
    for module, extra in extras.items():
        clean.pip("install", f"{clean.wheel(package)}[{extra}]")
        clean.run(clean.bin / "python", "-c", f"import {module}")


def test_each_plugin_is_used_alone_or_by_one_that_needs_it():
    assert with_dependencies([*USES, *USES_WITH]) >= PLUGINS.keys()


def test_the_example_and_new_plugins_install_and_pass_their_tests(clean):
    clean.install("msrl-algos-dqn", "msrl-devkit", "msrl-envs-compiled", "msrl-buffers-episode")
    clean.pip("install", "pytest")
    folders = [shutil.copytree(clean.clone / "examples/munchausen", clean.folder / "example")]
    for kind in ("env", "compiled-env", "algorithm", "on-policy", "continuous", "buffer"):
        clean.msrl(f"new-plugin {kind} my-{kind}")
        folders.append(clean.folder / f"msrl-my-{kind}")
    clean.pip("install", "--no-deps", *(f"--editable={folder}" for folder in folders))
    clean.pip("check")
    clean.run(clean.bin / "pytest", "--import-mode=importlib", *folders)
