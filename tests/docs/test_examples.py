"""Runs the code blocks of the manual. Each page runs from top to bottom, in a new folder that has a copy of examples/.

| Block | What happens |
|---|---|
| After `<!-- not run: REASON -->` | Nothing |
| Its first line is a comment that names a file, such as `# run.toml` | It is saved there too |
| Python | It runs as the next part of the page's one script, or if it is a file, by itself |
| TOML, JSON, YAML | Unless it is a file or part of a pyproject.toml, it is a config: see `Reader.config` |
| Shell, or no language | `msrl`, `cd`, `python SCRIPT.py` and `pip install -e FOLDER` run. Other lines do not. |
"""

import io
import re
import runpy
import shlex
import shutil
import sys
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

from msrl_core import InputError
from msrl_core.cli import main
from msrl_core.discovery import installed_plugins, installed_registry
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.config.files import read_file
from msrl_runs.config.layers import read_layers
from msrl_runs.environments import open_environment

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "docs/tutorial.md"  # tests/workflow runs it, at its full budgets


class Block(NamedTuple):
    language: str
    text: str
    line: int


def blocks(page):
    tokens = MarkdownIt().parse(page.read_text("utf-8"))
    return [
        Block(token.info.strip(), token.content, token.map[0] + 2)
        for before, token in zip([None, *tokens], tokens, strict=False)
        if token.type == "fence" and not (before and re.match(r"\s*<!-- not run: \S.*-->\s*$", before.content, re.S))
    ]


class Reader:
    """Does what a page shows, in the working directory."""

    def __init__(self, page, monkeypatch):
        self.page, self.patch = page, monkeypatch
        # MindSpore compiles from source files, so the script has one. Its lines are numbered as in the page.
        self.script, self.source = ModuleType("__main__"), Path("page.py").absolute()
        self.script.__file__ = str(self.source)
        monkeypatch.setitem(sys.modules, "__main__", self.script)
        monkeypatch.setattr(sys, "stdin", io.StringIO())
        monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])

    def read(self):
        found, source = blocks(self.page), ""
        for block in found:
            if block.language == "python":
                source += "\n" * (block.line - 1 - source.count("\n")) + block.text
        self.source.write_text(source, "utf-8")
        for block in found:
            print(f"{self.page}:{block.line}")
            if named := re.match(r"# ([\w./-]+\.(py|toml|ya?ml))\n", block.text):
                self.file(Path(named[1]), block.text)
            elif block.language == "python":
                exec(compile("\n" * (block.line - 1) + block.text, self.source, "exec"), vars(self.script))  # noqa: S102
            elif block.language in ("toml", "json", "yaml"):
                self.config(Path(f"line-{block.line}.{block.language}"), block.text)
            elif block.language in ("", "sh", "bash", "shell", "console"):
                for line in block.text.replace("\\\n", " ").splitlines():
                    for command in line.removeprefix("$ ").split(" && "):
                        self.command(command)
            else:
                assert block.language == "text", f"line {block.line}: a {block.language} block cannot be run"

    def file(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        sys.path_importer_cache.clear()
        (runpy.run_path if path.suffix == ".py" else read_file)(str(path))

    def config(self, path, text):
        """Train a whole config and reset an `env` table. Only check a cluster's, or a part, within PPO on CartPole."""
        path.write_text(text, "utf-8")
        table = read_layers(path)
        if "project" in table:
            return
        if {"algorithm", "env"} <= table.keys() and "deploy" not in table:
            self.command(f"msrl train {path}")
        elif table.keys() == {"env"}:
            with closing(open_environment(EnvironmentChoice.resolve(table["env"], installed_registry()), 0, 1)) as env:
                env.reset()
        else:
            defaults = {"algorithm": "ppo", "env": "CartPole-v1"}
            missing = [f"{key}={name}" for key, name in defaults.items() if "type" not in table.get(key, {})]
            self.command(f"msrl describe {path} {' '.join(missing)}")

    def install(self, folder):
        """Leave what an editable install does, but within this page's folder. A plugin of a clone is not there."""
        if (folder / "pyproject.toml").exists():
            project = read_file(folder / "pyproject.toml")["project"]
            record = folder / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
            record.mkdir(exist_ok=True)
            (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
            points = [f"{name} = {module}" for name, module in project["entry-points"]["msrl"].items()]
            (record / "entry_points.txt").write_text("\n".join(["[msrl]", *points]))
            self.patch.syspath_prepend(folder.absolute())
            installed_plugins.cache_clear()

    def command(self, line):
        if editable := re.match(r"\s*pip install .*-e (\S+)", line):
            self.install(Path(editable[1]))
        if not re.match(r"\s*((\S*/)?msrl( |$)|cd |python3? \S+\.py\b)", line):
            return
        program, *words = shlex.split(line, comments=True)
        with ExitStack() as stack:
            while len(words) > 2 and words[-2] in ("<", ">"):
                *words, sign, name = words
                stream = stack.enter_context(Path(name).open("r" if sign == "<" else "w", encoding="utf-8"))
                if sign == "<":
                    self.patch.setattr(sys, "stdin", stream)
                else:
                    stack.enter_context(redirect_stdout(stream))
            try:
                if program == "cd":
                    self.patch.chdir(words[0])
                    self.patch.syspath_prepend(Path.cwd())
                elif program.startswith("python"):
                    self.patch.setattr(sys, "argv", words)
                    self.patch.syspath_prepend(Path(words[0]).absolute().parent)
                    runpy.run_path(words[0], run_name="__main__")
                else:
                    main(words)
            except SystemExit as exit:
                assert not exit.code, f"`{line}` ended with status {exit.code}"


@pytest.fixture
def read(tmp_path, monkeypatch, small_budgets):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("runs", "__pycache__"))
    monkeypatch.chdir(tmp_path)
    yield lambda page: Reader(page, monkeypatch).read()
    installed_plugins.cache_clear()
    for name, module in list(sys.modules.items()):  # Another page may have a module of the same name.
        if name != "__main__" and str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if page != TUTORIAL and blocks(page)]
SLOW = (
    "alphazero",
    "components",
    "gail",
    "maddpg",
    "offline",
    "sb3",
    "shipping",
    "teams",
    "tuning",
    "tutorial-control",
)
"""These compile many graphs, for features that have quick tests of their own."""
MARKS = dict.fromkeys(SLOW, pytest.mark.slow) | {"clusters": pytest.mark.needs_ray}


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=MARKS.get(page.stem, ())) for page in PAGES],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_the_page_runs(page, read):
    read(page)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\nimport msrl_core\nmsrl_core.load('nowhere')\n```", InputError),
        ("```\nmsrl --version && msrl train ppo CartPole-v1 stepz=5\n```", AssertionError),
        ("- a list\n\n  ```toml\n  learning_rate = 1\n  ```", AssertionError),
        ("```toml\n[env]\ntype = 'tag'\npredators = 1\n```", InputError),
        ("```python\n# mine.py\nundefined\n```", NameError),
        ("<!-- not run: -->\n```python\nundefined\n```", NameError),
        ("<!-- not run: it needs a window -->\n```python\n1 / 0\n```\n```python\nundefined\n```", NameError),
    ],
)
def test_a_wrong_example_fails(text, error, read):
    Path("wrong.md").write_text(text)
    with pytest.raises(error):
        read(Path("wrong.md"))
