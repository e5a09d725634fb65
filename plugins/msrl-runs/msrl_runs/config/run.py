"""The config of a run: the short form that users write, resolved against the registry."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import attrs

from msrl_core import Algorithm, InputError, Registry
from msrl_core.config.structure import structure
from msrl_core.deployment import Deployment, resolve_deployment
from msrl_core.discovery import installed_registry
from msrl_core.environment.build import find_environment
from msrl_core.registry import Entry
from msrl_runs.config.environment import Copies, EnvironmentChoice, laid_over
from msrl_runs.config.files import read_file
from msrl_runs.config.layers import COMPONENTS, RECORDED, Table, overlay
from msrl_runs.config.plain import unstructure
from msrl_runs.config.settings import RunSettings
from msrl_runs.config.tables import NoSettings, refuse_local_paths, type_name, without
from msrl_runs.config.typed import write_settings, write_table

__all__ = ["RunConfig", "resolve_algorithm", "upgraded"]

DEFAULT_STEPS = 100_000
EPISODES_WITH_LIMITS = 50
"""The default of `eval.episodes` with limits. Fewer would leave too wide a margin for noise below each limit."""


@attrs.frozen
class RunConfig:
    """A whole config, checked, with presets and defaults filled in."""

    algorithm_name: str
    algorithm: Algorithm
    env: EnvironmentChoice
    settings: RunSettings
    deployment: Deployment | None = None

    @classmethod
    def resolve(cls, table: Mapping[str, Any], registry: Registry) -> "RunConfig":
        """Check a config from `read_layers`. MindSpore is not imported.

        A command that was registered with a `config` owns the table of its name, which is not read here.
        """
        unstructure(table)
        table = without(table, RECORDED, *(entry.name for entry in registry.entries("command") if entry.config))
        refuse_local_paths(table)
        entry = registry.find("algorithm", type_name(table.get("algorithm"), "algorithm", "ppo"))
        recipe = _recipe(entry)
        inner = [f"algorithm.{name}" for name in attrs.fields_dict(entry.load_config() or NoSettings)]
        inner += [f"env.{name}" for name in attrs.fields_dict(Copies)]
        own = structure(RunSettings, without(table, *COMPONENTS), others=(*COMPONENTS, *inner))
        _, env_name = find_environment(type_name(table.get("env"), "env", "CartPole-v1"), registry)
        preset = find_preset(recipe, env_name) if own.preset and isinstance(env_name, str) else {}
        given = frozenset(table["algorithm"])
        table = overlay({"steps": DEFAULT_STEPS}, recipe.defaults, preset, table)
        settings = structure(RunSettings, without(table, *COMPONENTS), others=COMPONENTS)
        if not (settings.steps or settings.episodes):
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
        config = cls(entry.name, algorithm, EnvironmentChoice.resolve(table["env"], registry), settings, deployment)
        config.eval_env(registry)
        return config

    def eval_env(self, registry: Registry | None = None) -> EnvironmentChoice:
        """Return the environment that evaluation plays: `env`, with `eval.env` laid over it."""
        if not (changes := self.settings.eval.env):
            return self.env
        registry = registry or installed_registry()
        try:
            return EnvironmentChoice.resolve(laid_over(self.env.table(), changes, registry), registry)
        except InputError as error:
            raise InputError(f"In eval.env: {error}") from None

    def recording(self, keys: Sequence[str]) -> "RunConfig":
        """Return the config with an environment's own `keys`, and the one that `eval.metric` names, in `log_info`."""
        return attrs.evolve(self, settings=self.settings.recording(keys, self.algorithm.limits()))

    def to_json(self) -> Table:
        """Return the config as plain data that `resolve` turns into the same run."""
        copies: Table = {"number": self.env.number, "num_proc": self.env.num_proc}
        if self.env.timeout != Copies().timeout:  # it changes no result, so a stored study without it is the same
            copies |= {"timeout": self.env.timeout}
        own = write_settings(self.env.entry.load_config() or NoSettings, self.env.settings)
        table = write_table({"algorithm": self.algorithm.config, "env": {"type": self.env.name}, "run": self.settings})
        algorithm = {"type": self.algorithm_name, **table["algorithm"]}
        return {"algorithm": algorithm, "env": table["env"] | copies | own, **table["run"]}


def resolve_algorithm(table: Mapping[str, Any], registry: Registry) -> Algorithm:
    """Check an `algorithm` table and return the recipe with its settings."""
    refuse_local_paths(table)
    entry = registry.find("algorithm", type_name(table, "algorithm", "ppo"))
    return _recipe(entry)(structure(entry.load_config() or NoSettings, without(table, "type"), "algorithm"))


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
