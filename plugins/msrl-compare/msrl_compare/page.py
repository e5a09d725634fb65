"""Writes a comparison as one HTML page, which needs no other file, no network and no script."""

import base64
import io
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2

from msrl_compare.results import Comparison
from msrl_compare.tables import Table, tables
from msrl_core import InputError, Run
from msrl_core.run import RunPath
from msrl_core.state.files import atomic_write
from msrl_runs.config.plain import flattened, unstructure
from msrl_runs.viewing import using_matplotlib

_MARK = b'<meta name="generator" content="msrl compare">'
_SECTIONS = ("algorithm", "env", "eval", "steps", "episodes", "seed", "engine", "init_from")
"""What the page shows of a config. `deploy` and `callbacks` change no score, and may hold addresses and credentials."""
_SECRET = re.compile(r"secret|passw|credential|api_?key|(?<![a-z])token(?![a-z])", re.IGNORECASE)


def check_place(path: RunPath) -> Path:
    """Return `path` as an absolute one, unless it holds something other than an earlier page."""
    path = Path(path).absolute()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"The report cannot be written to {path}. Give a file's name that ends in .html.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.stat().st_size and _MARK not in path.read_bytes():
            raise InputError(f"{path} exists, and `msrl compare` did not write it. Choose another name.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    return path


def write_page(comparison: Comparison, path: RunPath) -> None:
    """Write the tables, the curves and the settings to `path`, which may hold an earlier page."""
    path = check_place(path)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("msrl_compare", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    tasks = [
        {"name": task.name, "figures": list(_figures(comparison, number)), "settings": _settings(comparison, number)}
        for number, task in enumerate(comparison.tasks)
    ]
    names = [rows[0].name for rows in comparison.scores]
    text = templates.get_template("page.html").render(
        names=names, tables=list(tables(comparison)), tasks=tasks, seed=comparison.seed
    )
    try:
        with atomic_write(path) as draft:
            draft.write_text(text, "utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def _figures(comparison: Comparison, task: int) -> Iterator[tuple[str, str]]:
    """Return each caption with its SVG in Base64. As an image, no text in a figure can become a part of the page."""
    drawn = []
    with using_matplotlib(), warnings.catch_warnings():
        import matplotlib

        from msrl_compare.figures import task_figures

        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "msrl"}):
            for caption, figure in task_figures(comparison, task):
                figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
                drawn.append((caption, base64.b64encode(file.getvalue()).decode()))
    return iter(drawn)


def _settings(comparison: Comparison, number: int) -> dict[str, Table]:
    """Return the environment that was played, the settings in which the runs differ, and those that they share."""
    task, columns = comparison.tasks[number], []
    played = _shown({"env": {"type": task.plan.env.name, **task.plan.env.settings}})
    found = {"played": Table("The environment that was played", ["setting", "value"], [*map(list, played.items())], 2)}
    for (scores, *_), players in zip(comparison.scores, task.players, strict=True):
        if configs := [player.policy.config for player in players if isinstance(player.policy, Run)]:
            columns.append((scores.name, _joined(_shown({k: c.get(k) for k in _SECTIONS}) for c in configs)))
    keys = dict.fromkeys(key for _, settings in columns for key in settings)
    rows = [[key, *(settings.get(key, "") for _, settings in columns)] for key in keys]
    head = ["setting", *(name for name, _ in columns)]
    if differing := [row for row in rows if len(set(row[1:])) > 1 and set(row[1:]) != {"", "null"}]:
        found["differing"] = Table("Training settings that differ", head, differing, len(head))
    if shared := [row[:2] for row in rows if len(set(row[1:])) == 1]:
        found["shared"] = Table("Training settings that all runs share", ["setting", "value"], shared, 2)
    return found


def _shown(table: Mapping[str, Any]) -> dict[str, str]:
    flat = flattened(_without_secrets(unstructure(table)))
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for key, value in flat.items()
    }


def _without_secrets(value: Any) -> Any:
    """The page is made to be passed on."""
    if isinstance(value, dict):
        return {key: "(hidden)" if _SECRET.search(key) else _without_secrets(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_secrets(each) for each in value]
    return re.sub(r"(?<=://)[^/@\s]+(?=@)", "(hidden)", value) if isinstance(value, str) else value


def _joined(tables: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """List the distinct values that several runs have for each setting."""
    values: dict[str, dict[str, None]] = {}
    for table in tables:
        for key, value in table.items():
            values.setdefault(key, {})[value] = None
    return {key: ", ".join(each) for key, each in values.items()}
