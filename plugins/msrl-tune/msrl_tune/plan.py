"""What a study is to do, checked before any work."""

import itertools
import math
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import attrs

from msrl_core import InputError
from msrl_core.api import Overrides, Source
from msrl_core.config.structure import structure
from msrl_core.discovery import installed_registry
from msrl_core.notices import log
from msrl_runs.building import check_run, with_absolute_paths
from msrl_runs.config.files import read_file
from msrl_runs.config.layers import RECORDED, Table, overlay, read_layers
from msrl_runs.config.plain import flattened, unstructure
from msrl_runs.config.run import RunConfig, upgraded
from msrl_runs.config.settings import read_run
from msrl_runs.config.typed import write_table
from msrl_tune.settings import DEFAULT_FINALISTS, DEFAULT_TRIALS, TuneSettings
from msrl_tune.space import Space, dimension, entries

MOST_POINTS = 100_000
MAY_CHANGE = ("tune.trials", "tune.finalists", "tune.fresh_seeds")
"""With `deploy`, the settings that a resumed study may change."""
_FINAL_SEEDS, _TRIAL_SEEDS = 100_000, 1_000_000
"""How far after the config's seed each kind begins, so that no two kinds meet."""


@attrs.frozen
class Plan:
    """A checked config with its search.

    Attributes:
        base: The config that each trial changes. It has no `tune` and no `deploy`.
        given: `base` without the former defaults that a resumed study keeps.
        resolved: `base` with its presets and defaults.
        grid: For grid search, what the study stores for each point, in the order of the trials.
        home: The working directory when the study was asked for, which an environment may change.
    """

    base: Table
    given: Table
    resolved: RunConfig
    deploy: Any
    settings: TuneSettings
    space: Space
    grid: list[Table]
    home: Path

    @classmethod
    def read(cls, config: Source, overrides: Overrides = (), stored: Table | None = None) -> "Plan":
        """Check all of a config. A setting that is overridden keeps that value, and leaves the space.

        Args:
            stored: What `to_json` gave for the study that is to go on, whose defaults hold though they have changed.
        """
        changes, home = read_layers({}, overrides), Path.cwd()
        table = read_run(config, changes)
        base = written = {key: value for key, value in table.items() if key not in ("tune", "deploy", RECORDED)}
        if stored:
            base = overlay(_former_defaults(stored, base), base)
        settings, resolved = _settings(table.get("tune", {})), check_run(base, home)
        if settings.seeds and resolved.settings.seeds:
            raise InputError("seeds gives all trials the same seeds, and tune.seeds gives each its own. Keep one.")
        given, space = _space(settings, with_absolute_paths(base, home), resolved, flattened(changes))
        grid = _grid(space, settings.points, resolved.settings.seed) if settings.search == "grid" else []
        return cls(base, written, resolved, table.get("deploy"), attrs.evolve(settings, space=given), space, grid, home)

    @property
    def trials(self) -> int:
        """How many trials the study has once it is done."""
        asked = self.settings.trials
        return min(asked or len(self.grid), len(self.grid)) if self.grid else asked or DEFAULT_TRIALS

    @property
    def finalists(self) -> int:
        """How many of the best trials train again, if that many are complete."""
        return self.settings.finalists or min(max(self.trials // 5, 1), DEFAULT_FINALISTS)

    @property
    def sign(self) -> int:
        """The factor that makes a better score the higher one."""
        return self.resolved.settings.eval.sign

    @property
    def direction(self) -> Literal["maximize", "minimize"]:
        """`eval.mode`, as Optuna names it."""
        return "maximize" if self.sign > 0 else "minimize"

    @property
    def seed(self) -> int:
        """The seed of the search itself, from which those of its runs are counted."""
        return max(self.resolved.settings.seeds or (self.resolved.settings.seed,))

    @property
    def fresh_seeds(self) -> list[int]:
        """The seeds that score the winner, and have no part in choosing it."""
        return self._seeds(1, self.settings.fresh_seeds)

    def final_seeds(self, count: int) -> list[int]:
        """Return the first seeds that all finalists train with."""
        return self._seeds(_FINAL_SEEDS, count)

    def trial_seeds(self, number: int) -> list[int]:
        """Return the config's `seeds`, or else the trial's own: a search learns to exploit a seed that all share."""
        count = self.settings.seeds or 1
        return list(self.resolved.settings.seeds or self._seeds(_TRIAL_SEEDS + number * count, count))

    def _seeds(self, offset: int, count: int) -> list[int]:
        later, taken = (seed % 2**32 for seed in itertools.count(self.seed + offset)), self.resolved.settings.seeds
        return list(itertools.islice((seed for seed in later if seed not in (taken or ())), count))

    def values(self, stored: Mapping[str, Any]) -> Table:
        """Return the settings that a trial's stored parameters stand for."""
        return {key: each.value(stored[key]) for key, each in self.space.items()}

    def config(self, stored: Mapping[str, Any]) -> Table:
        """Return the config of a trial."""
        return read_layers(self.base, self.values(stored))

    def portable(self, config: Table) -> Table:
        """Return a config as a worker can use it, whatever its working directory."""
        return with_absolute_paths(config, self.home)

    def to_json(self) -> Table:
        """Return the config that makes this plan again, and each setting that a resumed study must share with it."""
        tune = unstructure(self.settings)
        fixed = flattened({**self.resolved.to_json(), "tune": tune | {"space": {}}})
        fixed |= {f"tune.space.{key}": given for key, given in tune["space"].items()}
        if self.resolved.data:
            fixed["the data's fingerprint"] = self.resolved.dataset.fingerprint
        given = self.given | {"tune": attrs.asdict(self.settings, recurse=False)}
        config = write_table(given | ({"deploy": self.deploy} if self.deploy else {}))
        return {"config": config, "fixed": {key: value for key, value in fixed.items() if key not in MAY_CHANGE}}


def _former_defaults(stored: Table, base: Table) -> Table:
    """Return the settings that a stored study left to defaults or presets which are no longer the same."""
    registry = installed_registry()
    now, fixed = flattened(RunConfig.resolve(base, registry).to_json()), stored["fixed"]
    if any(fixed.get(key) != now[key] for key in ("algorithm.type", "env.type")):
        return {}
    algorithm = read_layers({}, {key: value for key, value in fixed.items() if key.startswith("algorithm.")})
    algorithm["algorithm"]["type"] = base["algorithm"]["type"]
    was = fixed | flattened(upgraded(algorithm, registry))
    named = {_setting(key) for key in flattened(read_layers(stored["config"]))} | {"log_info"}
    changed = {_setting(key) for key, value in was.items() if value != now.get(key)} - named
    kept = {key: value for key, value in was.items() if _setting(key) in changed}
    return read_layers({}, {key: value for key, value in kept.items() if not key.startswith("tune.")})


def _setting(key: str) -> str:
    """Return the setting that a dotted key is or lies in."""
    return ".".join(key.split(".")[:2])


def _settings(table: Any) -> TuneSettings:
    if not isinstance(table, Mapping):
        raise InputError(f"tune is {table!r:.80}, but it must be a table. Write, for example, tune.trials=50.")
    if "seed" in table:
        raise InputError("The config's own seed also seeds the search. Write seed=N, outside tune.")
    return structure(TuneSettings, table, "tune")


def _space(settings: TuneSettings, base: Table, resolved: RunConfig, held: Table) -> tuple[Table, Space]:
    """Return the entries that are searched, as written and as read."""

    def resolve(key: str, value: Any) -> Any:
        table = read_layers(base, {key: value})
        builds = key.startswith("env.") or key == "algorithm.type"  # Only building shows whether these fit.
        config = check_run(table) if builds else RunConfig.resolve(table, installed_registry())
        return flattened(config.to_json()).get(key)

    written = settings.space
    if written is None:
        if (path := resolved.algorithm.search_space) is None:
            raise InputError(f"{resolved.algorithm_name} has no default search space. Add a table tune.space.")
        written = read_file(path)
    given, space = entries(written), Space()
    for key, entry in given.items():
        if any(f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.") for other in held):
            log.info("%s is not searched, since it is given as an override.", key)
            continue
        try:
            space[key] = dimension(key, entry, resolve)
        except InputError as error:
            if settings.space is not None:
                raise
            log.info("The default space does not fit this config in full. %s", error)
    if not space:
        raise InputError(
            "The search space is empty. Add a setting to tune.space, such as algorithm.gamma = [0.9, 0.99], "
            "or leave tune.space out for the algorithm's own."
        )
    if space.keys() >= {"steps", "episodes"}:
        raise InputError("tune.space has both steps and episodes, but a run has one budget. Keep one.")
    return {key: given[key] for key in space}, space


def _grid(space: Space, points: int, seed: int) -> list[Table]:
    """Shuffled, so that a part of the grid is a fair sample and the first trials set a fair bar for pruning."""
    axes = {key: dict.fromkeys(itertools.islice(space[key].grid(points), MOST_POINTS + 1)) for key in sorted(space)}
    if math.prod(map(len, axes.values())) > MOST_POINTS:
        raise InputError(
            f"The grid has over {MOST_POINTS:,} points. Search fewer settings or values, or use tune.search=random."
        )
    grid = [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]
    random.Random(seed).shuffle(grid)
    return grid
