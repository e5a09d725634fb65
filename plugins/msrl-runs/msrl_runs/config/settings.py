"""The top-level settings of a run."""

import re
from collections.abc import Iterable
from typing import Any, Literal

import attrs

from msrl_core import InputError, SettingError, setting
from msrl_core.api import Overrides, Source
from msrl_core.config.structure import structure
from msrl_runs.config.layers import BUDGETS, Table, overlay, read_layers
from msrl_runs.sb3.zoo import read_source, with_zoo_entry

__all__ = ["EvalSettings", "RunSettings", "read_run"]

MOST_SEEDS = 10_000
HELD_OUT = "held_out"
"""The `eval.metric` of an offline run that is scored on held-out episodes."""


@attrs.frozen(kw_only=True)
class EvalSettings:
    every: int | None = setting(
        None,
        "The number of steps between evaluations (SB3: eval_freq), or 0 for none. By default, a run has 20.",
        at_least=0,
    )
    episodes: int = setting(
        10,
        "The number of episodes in each evaluation. With cost limits, the default is 50.",
        at_least=1,
        at_most=100_000,
    )
    max_steps: int | None = setting(
        None,
        "The step limit of an evaluation episode. By default the environment's time limit, or else 10,000.",
        at_least=1,
    )
    env: dict[str, Any] | None = setting(None, "Overrides of `env` for evaluation, such as held-out data.")
    metric: str = setting(
        "mean_return",
        "The metric that picks the best checkpoint: mean_return, an `info` key for its last value in an episode, or "
        "KEY_sum for its sum.",
    )
    mode: Literal["max", "min"] = setting("max", "Whether a higher or a lower metric is better.")
    stop_at: float | None = setting(None, "Stop training once the metric reaches this value.")

    @property
    def sign(self) -> int:
        """1 if a higher metric is better, and -1 if a lower one is."""
        return 1 if self.mode == "max" else -1

    def summed(self, limited: Iterable[str], logged: Iterable[str]) -> tuple[str, ...]:
        """Return the `info` keys that evaluation adds up: those with a limit, and that of a metric `KEY_sum`."""
        key = self.metric.removesuffix("_sum")
        return tuple(dict.fromkeys((*limited, *([] if self.metric in (key, *logged) else [key]))))


@attrs.frozen(kw_only=True)
class CheckpointSettings:
    every: int | None = setting(
        None,
        "The number of steps between checkpoints. By default one is saved every minute, or less often if saving is "
        "slow.",
        at_least=1,
    )
    keep: int = setting(5, "The number of recent checkpoints to keep, besides the best one.", at_least=1)


@attrs.frozen(kw_only=True)
class RunSettings:
    """The top-level settings, beside `algorithm`, `env` and `data`."""

    steps: int | None = setting(
        None,
        "The training budget in environment steps, summed over all copies (SB3: total_timesteps).",
        at_least=1,
        below=2**53,
    )
    episodes: int | None = setting(None, "The training budget in episodes, instead of steps.", at_least=1, below=2**53)
    updates: int | None = setting(
        None,
        "The training budget of an offline algorithm, in gradient updates. Its evaluations, checkpoints and logs "
        "count updates as steps.",
        at_least=1,
        below=2**53,
    )
    seed: int = setting(
        0, "The random seed of everything in the run. The same seed gives the same run.", at_least=0, below=2**32
    )
    seeds: tuple[int, ...] | None = setting(
        None,
        "Train one run for each of these seeds, in parallel: a list, or an inclusive range such as 0..4.",
        at_least=0,
        below=2**32,
    )
    engine: str = setting(
        "auto", "The engine that runs the networks: a name from `msrl list engine`, or auto for the fastest."
    )
    preset: bool = setting(
        True, "Start from the algorithm's tuned hyperparameters for this environment, if it has any."
    )
    init_from: str | None = setting(None, "Start from the best weights and the normalisation statistics of this run.")
    log_info: tuple[str, ...] = setting(
        (), "The keys of `info` to log, with their last value in each episode (SB3: info_keywords)."
    )
    callbacks: tuple[Any, ...] = setting((), "Callbacks to add: names, import paths, or tables with `type`.")
    deploy: Any = setting(None, "Distribute the run over processes or machines: a table with `type` and `worker_num`.")
    eval: EvalSettings = setting(EvalSettings(), "Evaluation during training.")
    checkpoint: CheckpointSettings = setting(CheckpointSettings(), "Saving during training.")

    def __attrs_post_init__(self) -> None:
        if len(given := [name for name in BUDGETS if getattr(self, name)]) > 1:
            raise SettingError(given[0], f"and {given[1]} are both given, but a run has one budget. Keep one.")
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

    @property
    def unit(self) -> str:
        """The name of the budget that is given."""
        return next((name for name in BUDGETS if getattr(self, name)), "steps")

    @property
    def total_steps(self) -> int | None:
        """The budget in the run's steps, which offline are updates, or None if it is in episodes."""
        return self.steps or self.updates

    def recording(
        self, keys: Iterable[str], limited: Iterable[str] = (), computed: Iterable[str] = ()
    ) -> "RunSettings":
        """Return the settings with `keys` in `log_info`, and `eval.metric` too unless evaluation computes it.

        A key with a limit is a cost of each step, so as the metric it stands for its sum.
        """
        metric = self.eval.metric + "_sum" * (self.eval.metric in limited)
        computed = ("mean_return", *computed, *[HELD_OUT] * bool(self.updates), *[metric] * metric.endswith("_sum"))
        if metric in ("step", "return", "length", "returns", "lengths"):
            raise InputError(f"eval.metric is {metric!r}. Use mean_return, or a key of the environment's `info`.")
        logged = dict.fromkeys((*keys, *self.log_info, *([] if metric in computed else [metric])))
        base = attrs.evolve(self, eval=attrs.evolve(self.eval, metric=metric))
        return structure(RunSettings, {"log_info": tuple(logged)}, base=base)


def read_run(source: Source, overrides: Overrides = ()) -> Table:
    """Read a config as `read_layers` does, on top of any RL Zoo entry that it names, and validate `seeds`.

    An override of `seed` replaces the `seeds` of the source.
    """
    changes = read_layers({}, overrides)
    if "seed" in changes and changes.setdefault("seeds", None) is not None:
        raise InputError("seed and seeds are both given. Keep one.")
    table = with_zoo_entry(overlay(read_layers(read_source(source)), changes))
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
