"""The config of a run: the short form that users write, resolved against the registry."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from msrl_core.algorithm import Algorithm
from msrl_core.config.layers import COMPONENTS, Overrides, Source, Table, overlay, read_layers
from msrl_core.config.layers import RECORDED as RECORDED
from msrl_core.config.settings import SettingError, setting
from msrl_core.config.structure import structure, unstructure
from msrl_core.config.typed import LOCAL_PATH, Unsaved, write_settings, write_table
from msrl_core.deployment import Deployment, resolve_deployment
from msrl_core.errors import InputError
from msrl_core.registry import Entry, Registry

DEFAULT_STEPS = 100_000
MOST_SEEDS = 10_000


@attrs.frozen(kw_only=True)
class EvalSettings:
    every: int | None = setting(
        None, "Steps between evaluations; 0 switches them off. By default, 20 times a run.", at_least=0
    )
    episodes: int = setting(10, "Episodes in each evaluation.", at_least=1, at_most=100_000)
    max_steps: int | None = setting(
        None, "Where to cut an episode. By default the environment's limit, or 10,000 if it has none.", at_least=1
    )
    metric: str = setting("mean_return", "What the best checkpoint is highest in: mean_return or a key of log_info.")
    stop_at: float | None = setting(None, "Stop training once the metric reaches this.")


@attrs.frozen(kw_only=True)
class CheckpointSettings:
    every: int | None = setting(
        None, "Steps between checkpoints. By default one a minute, or fewer if saving is slow.", at_least=1
    )
    keep: int = setting(5, "How many of the newest checkpoints to keep, beside the best.", at_least=1)


@attrs.frozen(kw_only=True)
class RunSettings:
    """The top-level settings, beside `algorithm` and `env`."""

    steps: int | None = setting(None, "The budget in environment steps, summed over copies.", at_least=1, below=2**53)
    episodes: int | None = setting(None, "The budget in episodes, instead of steps.", at_least=1, below=2**53)
    seed: int = setting(0, "Seeds everything: the same seed gives the same run.", at_least=0, below=2**32)
    seeds: tuple[int, ...] | None = setting(
        None,
        "Train once for each of these seeds, on all cores: a list, or a range such as 0..4, ends included.",
        at_least=0,
        below=2**32,
    )
    engine: str = setting("auto", "What runs the networks: a name from `msrl list`, or auto for the fastest.")
    preset: bool = setting(True, "Start from the algorithm's tuned settings for this environment, if it has any.")
    init_from: str | None = setting(None, "A run whose best weights and normaliser this one starts from.")
    log_info: tuple[str, ...] = setting((), "Keys of `info` to record: the last value seen in each episode.")
    callbacks: tuple[Any, ...] = setting((), "Callbacks to add: names, import paths, or tables with `type`.")
    deploy: Any = setting(None, "Collect on other processes or machines: a table with `type` and `worker_num`.")
    eval: EvalSettings = setting(EvalSettings(), "Evaluation during training.")
    checkpoint: CheckpointSettings = setting(CheckpointSettings(), "Saving during training.")

    def __attrs_post_init__(self) -> None:
        if self.steps and self.episodes:
            raise SettingError("steps", "and episodes are both given, but a run has one budget. Keep one.")
        if self.seeds is not None and not 0 < len(self.seeds) == len(set(self.seeds)):
            raise SettingError("seeds", f"is {list(self.seeds)}. Give at least one seed, and each only once.")
        if self.eval.stop_at is not None and self.eval.every == 0:
            raise SettingError("eval.stop_at", "needs evaluations. Set eval.every above 0.")
        columns = ["step", "return", "length", "mean_return", "returns", "lengths"]
        for key in self.log_info:
            if key in columns or not re.fullmatch(r"\w[\w./ -]*", key):
                raise SettingError(
                    "log_info", f"cannot hold {key!r}. Use a name of letters, digits and _ other than {columns}."
                )
            columns.append(key)


@attrs.frozen(kw_only=True)
class Copies:
    """What every `env` table takes, beside `type` and the environment's own settings."""

    number: int = setting(1, "Copies of the environment that step together.", at_least=1, at_most=1 << 20)
    num_proc: int = setting(1, "Worker processes that share the copies. With 1, training steps them.", at_least=1)
    timeout: float = setting(
        1800.0, "Seconds that a worker may take over one step or reset before the run stops.", above=0
    )


@attrs.frozen
class _NoSettings:
    pass


@attrs.frozen
class EnvironmentChoice:
    """An environment with its settings, checked but not built."""

    entry: Entry
    name: Any
    number: int
    settings: Table
    num_proc: int = 1
    timeout: float = 1800.0

    @classmethod
    def resolve(cls, table: Mapping[str, Any], registry: Registry) -> "EnvironmentChoice":
        """Check an `env` table."""
        _refuse_local_paths(table)
        entry, name = find_environment(_type_of(table, "env", "CartPole-v1"), registry)
        shared = tuple(attrs.fields_dict(Copies))
        copies = structure(Copies, {key: table[key] for key in shared if key in table}, "env")
        own = _without(table, "type", *shared)
        entry = _entry_taking(own, entry, registry)
        settings = structure(entry.load_config() or _NoSettings, own, "env", others=("type", *shared))
        if copies.num_proc > 1:
            from msrl_core.environment.build import check_workers

            check_workers(entry.load(), copies.number, copies.num_proc)
        return cls(entry, name, copies.number, attrs.asdict(settings, recurse=False), copies.num_proc, copies.timeout)

    def section(self, seed: int, number: int) -> Table:
        """Return this environment as a section of an `algorithm_config`."""
        params = {**self.settings, "name": self.name, "seed": seed}
        workers = {"num_parallel": min(self.num_proc, number), "timeout": self.timeout}
        return {"type": self.entry.load(), "number": number, **workers, "params": params}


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
        table = _without(table, RECORDED, *(entry.name for entry in registry.entries("command") if entry.config))
        _refuse_local_paths(table)
        entry = registry.find("algorithm", _type_of(table.get("algorithm"), "algorithm", "ppo"))
        recipe = _recipe(entry)
        inner = [f"algorithm.{name}" for name in attrs.fields_dict(entry.load_config() or _NoSettings)]
        inner += [f"env.{name}" for name in attrs.fields_dict(Copies)]
        own = structure(RunSettings, _without(table, *COMPONENTS), others=(*COMPONENTS, *inner))
        _, env_name = find_environment(_type_of(table.get("env"), "env", "CartPole-v1"), registry)
        preset = recipe.preset(env_name) if own.preset and isinstance(env_name, str) else {}
        given = frozenset(table["algorithm"])
        table = overlay({"steps": DEFAULT_STEPS}, recipe.defaults, preset, table)
        settings = structure(RunSettings, _without(table, *COMPONENTS), others=COMPONENTS)
        if not (settings.steps or settings.episodes):
            raise InputError("steps is empty. Give a budget, such as steps=100000 or episodes=500.")
        if settings.engine.lower() != "auto":
            registry.find("engine", settings.engine)
        algorithm = resolve_algorithm(table["algorithm"], registry)
        algorithm.given = given
        deployment = None if settings.deploy is None else resolve_deployment(settings.deploy)
        settings = attrs.evolve(settings, deploy=deployment and deployment.to_json())
        return cls(entry.name, algorithm, EnvironmentChoice.resolve(table["env"], registry), settings, deployment)

    def recording(self, keys: Sequence[str]) -> "RunConfig":
        """Return the config with an environment's own `keys` added to `log_info`, which `eval.metric` may name."""
        logged, metric = tuple(dict.fromkeys((*keys, *self.settings.log_info))), self.settings.eval.metric
        if metric not in ("mean_return", *logged):
            raise InputError(
                f"eval.metric is {metric!r}. Use {' or '.join(('mean_return', *logged))}, or add it to log_info."
            )
        return attrs.evolve(self, settings=structure(RunSettings, {"log_info": logged}, base=self.settings))

    def to_json(self) -> Table:
        """Return the config as plain data that `resolve` turns into the same run."""
        copies: Table = {"number": self.env.number, "num_proc": self.env.num_proc}
        if self.env.timeout != Copies().timeout:  # it changes no result, so a stored study without it is the same
            copies |= {"timeout": self.env.timeout}
        own = write_settings(self.env.entry.load_config() or _NoSettings, self.env.settings)
        table = write_table({"algorithm": self.algorithm.config, "env": {"type": self.env.name}, "run": self.settings})
        return {
            "algorithm": {"type": self.algorithm_name, **table["algorithm"]},
            "env": table["env"] | copies | own,
            **table["run"],
        }


def read_run(source: Source, overrides: Overrides = ()) -> Table:
    """As `read_layers`, with `seeds` as a checked list. An override of `seed` replaces the `seeds` of the source."""
    changes = read_layers({}, overrides)
    if "seed" in changes and changes.setdefault("seeds", None) is not None:
        raise InputError("seed and seeds are both given. Keep one.")
    table = overlay(read_layers(source), changes)
    if (seeds := table.get("seeds")) is None:
        return table
    if isinstance(seeds, str) and (ends := re.fullmatch(r"(\d{1,10})\.\.(\d{1,10})", seeds.strip())):
        seeds = range(int(ends[1]), int(ends[2]) + 1)
    if not (isinstance(seeds, range | list | tuple) and 0 < len(seeds) <= MOST_SEEDS):
        raise InputError(
            f"seeds is {table['seeds']!r:.80}. Give a rising range such as 0..4, or a list such as [1, 5, 9], "
            f"of at most {MOST_SEEDS:,} seeds. For one run, write seed=N."
        )
    return table | {"seeds": structure(RunSettings, {"seeds": list(seeds)}).seeds}


def resolve_algorithm(table: Mapping[str, Any], registry: Registry) -> Algorithm:
    """Check an `algorithm` table and return the recipe with its settings."""
    _refuse_local_paths(table)
    entry = registry.find("algorithm", _type_of(table, "algorithm", "ppo"))
    return _recipe(entry)(structure(entry.load_config() or _NoSettings, _without(table, "type"), "algorithm"))


def upgraded(stored: Mapping[str, Any], registry: Registry) -> Table:
    """Return a resolved config that an earlier version may have stored, with the settings added since."""
    table = stored["algorithm"]
    _refuse_local_paths(table)
    recipe = _recipe(registry.find("algorithm", _type_of(table, "algorithm", "ppo")))
    return {**stored, "algorithm": recipe.upgrade(table)}


def find_environment(name: Any, registry: Registry) -> tuple[Entry, Any]:
    """Return the entry that builds `name`, and the name to give it: as registered, with the user's suffix."""
    from msrl_core.environment import Environment

    if isinstance(name, str) and (entry := registry.get("env", name)):
        return entry, entry.name + name[len(entry.name) :]
    fallback = registry.defaults("env")
    if isinstance(name, str) and ":" not in name:
        return (fallback[0] if fallback else registry.find("env", name)), name
    entry = registry.find("env", name)
    target = entry.load()
    if isinstance(target, type) and issubclass(target, Environment):
        return entry, name
    if not fallback:
        raise InputError(
            f"{entry.name} is not an msrl Environment, and no installed plugin adapts other kinds. "
            "For a Gymnasium or PettingZoo class, install msrl-envs-gym."
        )
    return fallback[0], name


def _entry_taking(settings: Table, entry: Entry, registry: Registry) -> Entry:
    """An entry whose config `stands_in` for the default adapter gives way to it if only that has `settings`."""
    if not getattr(entry.load_config(), "stands_in", False):
        return entry
    candidates = (entry, *registry.defaults("env"))
    fitting = (
        each for each in candidates if settings.keys() <= attrs.fields_dict(each.load_config() or _NoSettings).keys()
    )
    return next(fitting, entry)


def _refuse_local_paths(value: Any) -> None:
    """Here `__main__` is another program than the one that wrote the path, and may have something else of that name."""
    if isinstance(value, str) and LOCAL_PATH.search(value):
        raise InputError(
            f"{value!r} was defined in a notebook, a script or a function, and cannot be imported by that name. "
            "In Python, pass the class itself. For the command line, move it into a module and write module:Name."
        )
    if isinstance(value, Unsaved):
        raise InputError(f"The config had a {value.name}, which could not be saved. In Python, pass it as an override.")
    if isinstance(value, Mapping | list | tuple):
        for member in value.values() if isinstance(value, Mapping) else value:
            _refuse_local_paths(member)


def _recipe(entry: Entry) -> type[Algorithm]:
    recipe = entry.load()
    if not (isinstance(recipe, type) and issubclass(recipe, Algorithm)):
        raise InputError(f"{entry.name} is not an algorithm. Name a subclass of msrl_core.Algorithm.")
    return recipe


def _type_of(table: Mapping[str, Any] | None, key: str, example: str) -> Any:
    name = (table or {}).get("type")
    if not name or isinstance(name, int | float | list | Mapping):
        raise InputError(f'The config names no {key}. Add, for example, {key} = "{example}", or a table with `type`.')
    return name.strip() if isinstance(name, str) else name


def _without(table: Mapping[str, Any], *keys: str) -> Table:
    return {key: value for key, value in table.items() if key not in keys}
