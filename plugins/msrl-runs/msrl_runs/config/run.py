"""The config of a run: the short form that users write, resolved against the registry."""

import contextlib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import attrs

from msrl_core import Algorithm, InputError, Registry
from msrl_core.config.structure import structure
from msrl_core.deployment import Deployment, resolve_deployment
from msrl_core.discovery import find_backend, installed_registry
from msrl_core.registry import Entry
from msrl_runs.config.curriculum import plain_curriculum
from msrl_runs.config.data import DataChoice
from msrl_runs.config.environment import Copies, EnvironmentChoice, find_entry, laid_over
from msrl_runs.config.files import read_file
from msrl_runs.config.layers import RECORDED, SECTIONS, Table, overlay
from msrl_runs.config.plain import unstructure
from msrl_runs.config.settings import HELD_OUT, RunSettings
from msrl_runs.config.tables import NoSettings, refuse_local_paths, type_name, without
from msrl_runs.config.typed import write_settings, write_table, write_value
from msrl_runs.sb3.names import refuse_sb3_algorithm, refuse_sb3_names

__all__ = ["RunConfig", "resolve_algorithm", "upgraded"]

DEFAULT_STEPS = 100_000
NO_ENV = {"type": None, "number": 1}
"""The stored `env` table of a run that has no environment."""
EPISODES_WITH_LIMITS = 50
"""The default of `eval.episodes` with limits. Fewer would leave too wide a margin for noise below each limit."""


@attrs.frozen
class RunConfig:
    """A whole config, checked, with presets and defaults filled in.

    Attributes:
        env: None only for an offline algorithm.
        dataset: What `data` names, once it has been read.
    """

    algorithm_name: str
    algorithm: Algorithm
    env: EnvironmentChoice | None
    settings: RunSettings
    deployment: Deployment | None = None
    data: DataChoice | None = None
    dataset: Any = None

    @classmethod
    def resolve(cls, table: Mapping[str, Any], registry: Registry) -> "RunConfig":
        """Check a config from `read_layers`. MindSpore is not imported.

        A command that was registered with a `config` owns the table of its name, which is not read here.
        """
        unstructure(table)
        table = without(table, RECORDED, *(entry.name for entry in registry.entries("command") if entry.config))
        refuse_local_paths(table)
        refuse_sb3_algorithm(name := type_name(table.get("algorithm"), "algorithm", "ppo"), registry)
        entry = registry.find("algorithm", name)
        recipe = _recipe(entry)
        refuse_sb3_names(table, attrs.fields_dict(entry.load_config() or NoSettings), registry)
        inner = [f"algorithm.{name}" for name in attrs.fields_dict(entry.load_config() or NoSettings)]
        inner += [f"env.{name}" for name in attrs.fields_dict(Copies)]
        own = structure(RunSettings, without(table, *SECTIONS), others=(*SECTIONS, *inner))
        data, env_name = _data(table.get("data") or {}, entry.name, recipe, registry), None
        if not recipe.offline or {**table.get("env", {}), **NO_ENV} != NO_ENV or table.get("env", {}).get("type"):
            _, env_name = find_entry(table.get("env"), registry)
        preset = find_preset(recipe, env_name) if own.preset and isinstance(env_name, str) else {}
        given = frozenset(table["algorithm"])
        general, tuned = {}, {}
        if env_name is not None and (matches := find_backend("match_defaults")):
            general, tuned = matches.load()(overlay(recipe.defaults, preset, table), entry.name, registry)
        budget = {"updates" if recipe.offline else "steps": DEFAULT_STEPS}
        table = overlay(budget, general, recipe.defaults, tuned if own.preset else {}, preset, table)
        settings = structure(RunSettings, without(table, *SECTIONS), others=SECTIONS)
        if recipe.offline:
            settings = _offline(settings, entry.name, has_env=env_name is not None)
        elif settings.updates:
            raise InputError(
                f"{entry.name} is an online algorithm, so its budget is not in updates. Give steps or episodes."
            )
        elif not (settings.steps or settings.episodes):
            raise InputError("steps is empty. Give a budget, such as steps=100000 or episodes=500.")
        if settings.engine.lower() != "auto":
            registry.find("engine", settings.engine)
        algorithm = resolve_algorithm(table["algorithm"], registry)
        algorithm.given = given
        if algorithm.limits() and "episodes" not in table.get("eval", {}):
            settings = attrs.evolve(settings, eval=attrs.evolve(settings.eval, episodes=EPISODES_WITH_LIMITS))
        deployment = None if settings.deploy is None else resolve_deployment(settings.deploy)
        deploy = deployment and {"type": deployment.name, **unstructure(deployment.config)}
        settings = attrs.evolve(settings, deploy=deploy)
        env = None if env_name is None else EnvironmentChoice.resolve(table["env"], registry)
        config = cls(entry.name, algorithm, env, settings, deployment, data)
        if env:
            config.eval_env(registry)
        if recipe.offline and settings.eval.metric == HELD_OUT and settings.eval.every != 0 and not config.held_out:
            raise InputError("data.held_out is 0, which leaves nothing to score policies on. Also set eval.every=0.")
        return config

    def eval_env(self, registry: Registry | None = None) -> EnvironmentChoice:
        """Return the evaluation environment: `env`, with the overrides in `eval.env`."""
        assert self.env
        if not (changes := self.settings.eval.env):
            return self.env
        registry = registry or installed_registry()
        try:
            return EnvironmentChoice.resolve(laid_over(self.env.table(), changes, registry), registry)
        except InputError as error:
            raise InputError(f"In eval.env: {error}") from None

    @property
    def copies(self) -> int:
        """How many copies of the environment collect experience."""
        return self.env.number if self.env and not self.algorithm.offline else 1

    @property
    def held_out(self) -> float:
        """The fraction of the data that is held out of training, for validation."""
        scored = self.algorithm.offline and self.settings.eval.metric == HELD_OUT and self.settings.eval.every != 0
        return self.data.settings.held_out if self.data and scored else 0.0

    def recording(self, keys: Sequence[str], computed: Sequence[str] = ()) -> "RunConfig":
        """Return the config with an environment's own `keys`, and the one that `eval.metric` names, in `log_info`."""
        return attrs.evolve(self, settings=self.settings.recording(keys, self.algorithm.limits(), computed))

    def to_json(self) -> Table:
        """Return the config as plain data that `resolve` turns into the same run."""
        table = write_table({"algorithm": self.algorithm.config, "run": self.settings})
        algorithm = {"type": self.algorithm_name, **table["algorithm"]}
        data = {"data": self.data.to_json()} if self.data else {}
        return {
            "algorithm": algorithm,
            "env": _env_json(self.env) if self.env else dict(NO_ENV),
            **data,
            **table["run"],
        }


def _env_json(env: EnvironmentChoice) -> Table:
    copies: Table = {"number": env.number, "num_proc": env.num_proc}
    if env.timeout != Copies().timeout:  # it changes no result, so a stored study without it is the same
        copies |= {"timeout": env.timeout}
    if env.curriculum:
        copies |= {"curriculum": write_value(plain_curriculum(env.curriculum))}
    own = write_settings(env.entry.load_config() or NoSettings, env.settings)
    return write_table({"env": {"type": env.name}})["env"] | copies | own


def _data(table: Table, name: str, recipe: type[Algorithm], registry: Registry) -> DataChoice | None:
    if all(value is None for value in table.values()) and recipe.uses_data != "required":
        return None
    if recipe.uses_data == "never":
        raise InputError(f"{name} does not learn from data. Leave `data` out, or use an algorithm such as bc.")
    return DataChoice.resolve(table, registry)


def _offline(settings: RunSettings, name: str, has_env: bool) -> RunSettings:
    """Check the settings of an offline run. Without an environment, it is scored on held-out episodes."""
    if not settings.updates:
        raise InputError(
            f"{name} learns from data alone, so its budget is in updates. Give, for example, updates=20000."
        )
    if settings.deploy is not None:
        raise InputError(f"{name} is an offline algorithm, so it has no use for workers. Leave `deploy` out.")
    scoring = settings.eval
    if has_env:
        return settings
    if scoring.env or scoring.metric not in ("mean_return", HELD_OUT) or scoring.mode != "max":
        raise InputError("eval.env, eval.metric and eval.mode need an environment. Give one as env, or leave them out.")
    return attrs.evolve(settings, eval=attrs.evolve(scoring, metric=HELD_OUT))


def resolve_algorithm(table: Mapping[str, Any], registry: Registry) -> Algorithm:
    """Check an `algorithm` table and return the recipe with its settings."""
    refuse_local_paths(table)
    entry = registry.find("algorithm", type_name(table, "algorithm", "ppo"))
    config, given = entry.load_config() or NoSettings, without(table, "type")
    for key in given:
        if key not in attrs.fields_dict(config):
            _refuse_others_setting(key, entry.name, registry)
    return _recipe(entry)(structure(config, given, "algorithm"))


def _refuse_others_setting(key: str, name: str, registry: Registry) -> None:
    """Raise an error if `key` is no misspelling, but a setting of other algorithms."""
    owners = []
    for entry in registry.entries("algorithm"):
        with contextlib.suppress(Exception):  # a broken plugin is reported when it is used
            owners += [entry.name] * (key in attrs.fields_dict(entry.load_config() or NoSettings))
    if owners:
        raise InputError(
            f"There is no setting algorithm.{key} in {name}, only in {', '.join(sorted(owners))}. Leave it out. "
            f"`msrl describe {name}` lists its settings."
        )


def upgraded(stored: Mapping[str, Any], registry: Registry) -> Table:
    """Return a resolved config that an earlier version may have stored, with the settings added since."""
    table = stored["algorithm"]
    refuse_local_paths(table)
    recipe = _recipe(registry.find("algorithm", type_name(table, "algorithm", "ppo")))
    return {**stored, "algorithm": recipe.upgrade(table)}


def all_presets(recipe: type[Algorithm]) -> Table:
    """Return an algorithm's tuned settings, by environment name."""
    return read_file(recipe.presets) if recipe.presets else {}


def find_preset(recipe: type[Algorithm], env: str) -> Table:
    """Return the first tuned settings for an environment, whatever prefix its name has, or none.

    A key may list several names with spaces between them, and a name may hold `*`.
    """
    wanted, presets = env.rpartition(":")[2].lower(), all_presets(recipe)
    return next((presets[key] for key in presets for name in key.lower().split() if fnmatchcase(wanted, name)), {})


def _recipe(entry: Entry) -> type[Algorithm]:
    recipe = entry.load()
    if not (isinstance(recipe, type) and issubclass(recipe, Algorithm)):
        raise InputError(f"{entry.name} is not an algorithm. Name a subclass of msrl_core.Algorithm.")
    return recipe
