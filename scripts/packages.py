"""The packages in this repository, as their pyproject.toml files describe them. It does not need msrl installed."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).parents[1]


class Package(NamedTuple):
    """A folder, and the `[project]` table of its pyproject.toml."""

    folder: Path
    project: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Package":
        """Return the package in `folder`."""
        return cls(folder, tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"])

    @property
    def name(self) -> str:
        """The name that it is installed by."""
        return self.project["name"]

    @property
    def module(self) -> str:
        """The name that it is imported by."""
        return self.name.replace("-", "_")

    @property
    def python_marker(self) -> str:
        """The environment marker that holds on the versions of Python that it supports."""
        limits = sorted(SpecifierSet(self.project["requires-python"]), key=str)
        return " and ".join(f"python_version {limit.operator} '{limit.version}'" for limit in limits)

    def requires(self, extras: bool = False) -> set[str]:
        """Return the names of its dependencies."""
        optional = self.project.get("optional-dependencies", {}).values() if extras else ()
        groups = (self.project["dependencies"], *optional)
        return {canonicalize_name(Requirement(line).name) for group in groups for line in group}


PLUGINS = {
    package.name: package
    for package in (Package.read(file.parent) for file in sorted(ROOT.glob("plugins/*/pyproject.toml")))
}
PACKAGES = {"msrl-core": Package.read(ROOT), **PLUGINS}


def with_dependencies(names: Iterable[str]) -> set[str]:
    """Return those of `names` that are in this repository, and all there that they need."""
    ours = set(names) & PACKAGES.keys()
    return ours.union(*(with_dependencies(PACKAGES[name].requires()) for name in ours))
