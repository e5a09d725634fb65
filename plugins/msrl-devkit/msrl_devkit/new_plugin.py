"""`msrl new-plugin`: fills in templates/shared and the templates of one kind."""

import enum
import importlib.util
import re
import shlex
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from msrl_core import InputError
from msrl_core.discovery import CORE, installed_registry
from msrl_runs.catalogue import catalogue, install_advice, is_installed, providers

_TEMPLATES = Path(__file__).with_name("templates")
_LONGEST_NAME = 40


class Kind(str, enum.Enum):
    """What there is a template for."""

    env = "env"
    compiled_env = "compiled-env"
    algorithm = "algorithm"
    on_policy = "on-policy"
    continuous = "continuous"
    buffer = "buffer"


def new_plugin(
    kind: Annotated[Kind, typer.Argument(metavar="KIND", case_sensitive=False)],
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name to use in configs, such as maze.")],
    out: Annotated[Path | None, typer.Option(help="A new folder for the package. By default, msrl-NAME.")] = None,
) -> None:
    """Generate a working plugin package, with tests, as a starting point for your own.

    KIND is env, compiled-env, algorithm, continuous, on-policy or buffer. A `compiled-env` is written as plain
    functions, and runs as native code. There are three kinds of algorithm: `algorithm` is off-policy with discrete
    actions, `continuous` is off-policy with continuous actions, and `on-policy` learns from rollouts.

    \b
    msrl new-plugin env maze
    """
    fields = _fields(kind.value, re.sub("^msrl[-_]", "", name, flags=re.IGNORECASE))
    _refuse_clashes(fields)
    folder, files = out or Path(fields["package"]), dict(_files(fields))
    _write(folder, files)
    print(f"Wrote the package {fields['package']} in {folder}, with the {fields['kind']} {fields['name']!r}.")
    needed = [package for package in catalogue() if f'"{package}>=' in files["pyproject.toml"]]
    if lacking := [package for package in needed if not is_installed(package)]:
        print(f"It needs {' and '.join(lacking)}. {install_advice(lacking)}")
    path = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    print(f"Install and test it:\n\n  pip install pytest\n  pip install --no-deps -e {path}\n  pytest {path}")


def _fields(template: str, name: str) -> dict[str, str]:
    if len(name) > _LONGEST_NAME or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise InputError(
            f"{name!r:.80} cannot name a plugin. Begin with a letter, and use at most {_LONGEST_NAME} ASCII letters "
            "and digits, with a single - or _ between words: maze, Maze-v0, soft_q."
        )
    words = re.split("[-_]", name.lower())
    major, minor = metadata.version(CORE).split(".")[:2]
    return {
        "template": template,
        "kind": {"env": "env", "compiled-env": "env", "buffer": "buffer"}.get(template, "algorithm"),
        "name": name,
        "Name": "".join(map(str.capitalize, words)),
        "package": "-".join(["msrl", *words]),
        "module": "_".join(["msrl", *words]),
        "compatible": f">={major}.{minor},<{major}.{int(minor) + 1}",
    }


def _refuse_clashes(fields: dict[str, str]) -> None:
    kind, name, package, module = (fields[key] for key in ("kind", "name", "package", "module"))
    entries = installed_registry().entries(kind)
    if owners := [entry.package for entry in entries if entry.name.lower() == name.lower()] or providers(kind, name):
        raise InputError(f"{owners[0]} already provides the {kind} {name!r}. Choose another name.")
    if package in catalogue() or is_installed(package) or importlib.util.find_spec(module):
        raise InputError(f"Its package would be {package}, imported as {module}, which exists. Choose another name.")


def _files(fields: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each file's path and text. A template's folder `package` becomes the importable one."""
    own = _TEMPLATES / fields["template"]
    for part in (*(_TEMPLATES / fields["kind"]).glob("*.part"), *own.glob("*.part")):  # for the shared files
        fields = fields | {part.stem: Template(part.read_text("utf-8").rstrip()).substitute(fields)}
    for root in (_TEMPLATES / "shared", own):
        for template in root.rglob("*.tmpl"):
            path = template.relative_to(root).with_suffix("").as_posix().replace("package/", f"{fields['module']}/")
            yield path, Template(template.read_text("utf-8")).substitute(fields)


def _write(folder: Path, files: dict[str, str]) -> None:
    created = False
    try:
        folder.mkdir(parents=True)
        created = True
        for path, text in files.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text, "utf-8")
    except FileExistsError:
        raise InputError(f"{folder} already exists, and was left alone. Give a new folder with --out.") from None
    except OSError as error:
        if created:
            shutil.rmtree(folder, ignore_errors=True)
        raise InputError(f"Cannot write {folder}: {error.strerror}. Give another folder with --out.") from None
