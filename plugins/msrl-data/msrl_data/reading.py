"""Reads a data set: finds each source's reader, checks what it returns, and joins the results."""

import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from msrl_core import InputError
from msrl_core.config.structure import structure
from msrl_core.discovery import installed_registry
from msrl_core.environment import Spaces
from msrl_core.notices import log
from msrl_data.config import DataConfig
from msrl_data.dataset import Dataset, concatenate
from msrl_data.faults import Checked, check_steps
from msrl_data.frames import MemoryTable
from msrl_data.spaces import fit_actions, unbounded_spaces
from msrl_data.steps import Steps
from msrl_envs_common.packing import unpacked
from msrl_evaluation.inputs import named_leaves


def read_data(source: Any, spaces: Spaces | None = None, **settings: Any) -> Dataset:
    """Read and validate logged episodes, and return them as a `Dataset`.

    Args:
        source: A file, a Minari data set, a DataFrame, a dict of arrays, a `Dataset`, or a list of these to read
            as one. It may also be a `DataConfig`, or a dict of its settings.
        spaces: Those of the environment. By default they come from the data.
        settings: Those of `DataConfig`, such as `observation=["a", "b"]`.

    Raises:
        InputError: The data cannot be read, or has faults and `on_fault` is not `skip`.
    """
    config = data_config(source, settings)
    checked = read_checked(config, spaces)
    if checked.faults and (config.on_fault == "refuse" or not len(checked.data)):
        skip = ", or set data.on_fault=skip to leave such rows out and truncate episodes there" * bool(
            len(checked.data)
        )
        fix = skip or ": values must be plain numbers, such as 1234.5, and flags true and false or 1 and 0"
        raise InputError("\n".join([*checked.faults, f"Repair the data{fix}."]))
    for fault in checked.faults:
        log.warning("Skipped: %s", fault)
    for note in checked.notes:
        log.info("%s", note)
    return checked.data


def data_config(source: Any, settings: Mapping[str, Any]) -> DataConfig:
    """Return the config of `read_data`'s arguments."""
    if isinstance(source, Mapping) and "path" in source:
        return structure(DataConfig, {**source, **settings}, "data")
    return structure(
        DataConfig, settings, "data", source if isinstance(source, DataConfig) else DataConfig(path=source)
    )


def read_checked(config: DataConfig, spaces: Spaces | None) -> Checked:
    """Return the sound steps of all sources, with the faults of the others."""
    if spaces is not None:
        require_one_agent(spaces)
    parts: list[Checked] = []
    inferred = False
    for source in _sources(config.path):
        with np.errstate(over="ignore"):  # a number too large for float32 is reported with its row
            name, steps = _read(source, config, spaces)
        if spaces is None:
            spaces, inferred = steps.spaces or unbounded_spaces(steps, config.discrete), steps.spaces is None
        if spaces.mask is not None and steps.mask is None and config.mask is not False:
            raise InputError(
                f"Actions are masked, but {name} has no masks. Name their columns with data.mask, "
                "or set data.mask=false to take every action as legal."
            )
        parts.append(check_steps(steps, spaces, name, clip_actions=config.clip_actions))
    assert spaces is not None
    if len({part.data.rewards is None for part in parts}) > 1:
        raise InputError("Only some of the data sets have rewards. Give all a reward, or set data.reward=false.")
    data = parts[0].data if len(parts) == 1 else concatenate([part.data for part in parts], spaces)
    notes = [note for part in parts for note in part.notes]
    if inferred and spaces.mask is None and len(data):
        data = fit_actions(data, config.discrete, steps.columns)
        notes.append(f"The action space, from the logged values, is {data.spaces.action}. See data.discrete.")
    return Checked(data, [fault for part in parts for fault in part.faults], notes)


def require_one_agent(spaces: Spaces) -> None:
    """Refuse the spaces of a team."""
    if spaces.action.batch_shape:
        raise InputError(
            "A data set holds the steps of one agent, and this environment has a team. Use a single agent."
        )


def format_of(path: Path) -> str | None:
    """Return the name of the reader for a file or folder, or None if it is not a data set."""
    if any((folder / "metadata.json").is_file() for folder in (path, path / "data", _downloaded(path) / "data")):
        return "minari"
    names = [entry.name for entry in installed_registry().entries("reader")]
    return suffix if (suffix := path.suffix[1:].lower()) in names and not path.is_dir() else None


def _sources(given: Any) -> list[Any]:
    if isinstance(given, list | tuple) and given:
        return [source for item in given for source in _sources(item)]
    if isinstance(given, Mapping | Dataset) or hasattr(given, "columns"):
        return [given]
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise InputError(
            "data.path must be a CSV or Parquet file, a Minari data set, a DataFrame or a dict of arrays, "
            "or a list of them."
        )
    path = Path(given).expanduser()
    if existing := [place for place in (path, _downloaded(path)) if place.exists()]:
        return existing[:1]
    if matches := sorted(glob.glob(str(path))):  # noqa: PTH207, as Path.glob takes no absolute pattern
        return list(map(Path, matches))
    raise InputError(f"There is no data at {path}. Check data.path; it is relative to {Path.cwd()}.")


def _downloaded(name: Path) -> Path:
    """Return where Minari keeps the data set with this ID."""
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser() / name


def _read(source: Any, config: DataConfig, spaces: Spaces | None) -> tuple[str, Steps]:
    if isinstance(source, Dataset):
        name, steps = "the data set", _steps_of(source)
    elif isinstance(source, Path):
        registry, name = installed_registry(), str(source)
        if not (reader := config.format or format_of(source)):
            names = ", ".join(entry.name for entry in registry.entries("reader"))
            raise InputError(f"Cannot tell what kind of data {source} is. Set data.format to one of: {names}.")
        steps = registry.find("reader", reader).load()(source, config, spaces)
    else:
        table = MemoryTable(source)
        name, steps = table.name, table.steps(config, spaces)
    return name, attrs.evolve(steps, reward=None) if config.reward is False else steps


def _steps_of(data: Dataset) -> Steps:
    leaves = named_leaves(data.spaces.observation, "observation")
    return Steps(
        observation=data.spaces.observation.assemble(iter(data.observations)),
        action=unpacked(data.spaces.action).assemble(leaf.copy() for leaf in data.action_parts),  # they may be clipped
        reward=data.rewards,
        terminated=data.terminated,
        mask=data.masks,
        starts=data.starts,
        final_rows=data.final_rows,
        spaces=data.spaces,
        columns={name: list(columns) for (name, _), columns in zip(leaves, data.columns, strict=False)},
    )
