"""The `data` table of a config. The registry's backend `data` declares its settings, and reads what they name."""

import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from msrl_core import InputError, Registry
from msrl_core.config.structure import structure
from msrl_core.discovery import backend
from msrl_core.environment import Spaces
from msrl_runs.config.layers import Table
from msrl_runs.config.memory import InMemory
from msrl_runs.config.tables import refuse_local_paths
from msrl_runs.config.typed import write_settings

__all__ = ["DataChoice"]


@attrs.frozen
class DataChoice:
    """The validated settings of a data set that has not been read yet."""

    settings: Any

    @classmethod
    def resolve(cls, table: Mapping[str, Any], registry: Registry) -> "DataChoice":
        """Check a `data` table. A relative path is fixed now, so that the run can go on from any working directory."""
        refuse_local_paths(table)
        backend("data")  # which says what to install
        settings = structure(registry.find("backend", "data").load_config(), anchored(table, Path.cwd()), "data")
        if settings.path is None:
            raise InputError("data.path is missing. Give the logs, as in data.path=logs.csv.")
        return cls(settings)

    def read(self, spaces: Spaces | None) -> Any:
        """Return the data set, in the `spaces` of the environment if there is one."""
        path = self.settings.path
        return backend("data")(
            attrs.evolve(self.settings, path=path.value) if isinstance(path, InMemory) else self.settings, spaces
        )

    def to_json(self) -> Table:
        """Return the table as plain data."""
        return write_settings(type(self.settings), attrs.asdict(self.settings, recurse=False))


def anchored(table: Mapping[str, Any], home: Path) -> Table:
    """Return a `data` table in which each path or pattern that matches something under `home` is absolute."""

    def anchor(source: Any) -> Any:
        if isinstance(source, list | tuple):
            return [anchor(member) for member in source]
        if not isinstance(source, str | os.PathLike):
            return source
        if os.path.lexists(home / source):
            return str(home / source)
        pattern = str(Path(glob.escape(str(home)), source))
        return pattern if glob.glob(pattern) else os.fspath(source)  # noqa: PTH207 (the pattern is absolute)

    return {**table, "path": anchor(table.get("path"))}
