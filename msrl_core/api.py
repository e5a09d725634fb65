"""The functions that users call. Each finds its implementation in the registry, as a `backend`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from msrl_core.discovery import backend

if TYPE_CHECKING:
    from msrl_core.agent import Evaluation, TrainedAgent
    from msrl_core.environment import Spaces
    from msrl_core.run import Run, RunPath
    from msrl_core.utils.callback import Callback

__all__ = ["Findings", "Overrides", "Source"]

Source = Mapping[str, Any] | str | os.PathLike[str]
"""A config: a dict, or the path of a TOML, JSON or YAML file."""
Overrides = Mapping[str, Any] | Iterable[str]
"""Changes to a config: `{"algorithm.gamma": 0.9}` or `["algorithm.gamma=0.9"]`."""


class Findings(Protocol):
    """What `check` found. Printing it gives the report of `msrl check`."""

    faults: list[str]
    """What is wrong, each with its fix. It is empty if the environment is sound."""
    notes: list[str]
    """Warnings about behaviour that may be intended."""
    algorithms: dict[str, str | None]
    """For each installed algorithm, None if it fits the spaces, or why it does not."""
    spaces: Spaces | None
    """The environment's spaces, as agents see them, or None if it cannot be built."""


def train(
    config: Source,
    overrides: Overrides = (),
    *,
    out: RunPath | None = None,
    callbacks: Iterable[Callback] = (),
    progress: bool = True,
) -> Run:
    """Train an agent and return its run.

    Args:
        config: A dict, or the path of a TOML, JSON or YAML file.
        overrides: Changes to it, as `{"algorithm.gamma": 0.9}` or `["algorithm.gamma=0.9"]`.
        out: The run's directory, which must be new or empty. By default a new one under runs/.
        callbacks: The `Callback` objects to call during training.
        progress: Whether to show progress on standard error.

    Raises:
        InputError: Something in the config is wrong. No directory has been made.
        KeyboardInterrupt: Training was interrupted, and has been saved.
    """
    return backend("train")(config, overrides, out, callbacks, progress)


def resume(
    run: RunPath, overrides: Overrides = (), *, callbacks: Iterable[Callback] = (), progress: bool = True
) -> Run:
    """Resume `run` from its last checkpoint, and return it. An override of `steps` sets the new total."""
    return backend("resume")(run, overrides, callbacks, progress)


def train_seeds(
    config: Source,
    overrides: Overrides = (),
    *,
    out: RunPath | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> list[Run]:
    """Train once for each of the config's `seeds`, in `<out>/seed-N`, and return the runs in that order.

    Each run is the one that `train` makes with that `seed`. Give callbacks in the config, so that each has its own.

    Args:
        workers: How many train in parallel. By default one for each core, as far as memory allows. With one, or if
            the config holds a class that only this process has, they run here, one after another.

    Raises:
        InputError: Something in the config is wrong.
        TrainingError: Some seeds failed. The others have finished and are kept.
        KeyboardInterrupt: Training was interrupted, and each run that had begun has been saved.
    """
    return backend("train_seeds")(config, overrides, out, workers, progress)


def resume_seeds(
    folder: RunPath, overrides: Overrides = (), *, workers: int | None = None, progress: bool = True
) -> list[Run]:
    """Resume the runs of `train_seeds` in `folder`, and return them. A `steps` override is each one's new total."""
    return backend("resume_seeds")(folder, overrides, workers, progress)


def load(run: RunPath, overrides: Overrides = (), *, checkpoint: str = "best") -> TrainedAgent:
    """Load and return a run's trained agent. This reads only its policy file, and does not import its environment.

    Args:
        run: The run's directory.
        overrides: Changes to its config: `engine`, or a class that cannot be imported, as `algorithm.network`.
        checkpoint: `best`, `last`, or the name of a folder under checkpoints/.
    """
    return backend("load")(run, overrides, checkpoint=checkpoint)


def evaluate(
    run: RunPath,
    overrides: Overrides = (),
    *,
    episodes: int | None = None,
    checkpoint: str = "best",
    seed: int = 0,
    render: bool = False,
    video: RunPath | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Evaluate a run's deterministic policy, on different episodes from those that chose its best checkpoint.

    Args:
        run: The run's directory.
        overrides: Changes to `env`, `engine`, `log_info` or `eval`, and those of `load`. It plays in `eval.env`.
        episodes: How many to play. By default the override of `eval.episodes`, or else 10.
        checkpoint: As in `load`.
        seed: The random seed of the episodes.
        render: Whether to show them in a window.
        video: A `.gif` or `.mp4` file to write them to. Episodes that are shown or written are played by one copy,
            so after the first they are other episodes than without.
        overwrite: Whether `video` may replace a file.
    """
    return backend("evaluate")(run, overrides, episodes, checkpoint, seed, render, video, overwrite)


def check(env: Any, overrides: Overrides = ()) -> Findings:
    """Check an environment by acting at random, like SB3's `check_env`, and return the faults found.

    Args:
        env: What a config takes as `env`: a name, a class, a factory, or a table with `type`.
        overrides: Changes to it, such as `["env.kwargs.size=5"]`.
    """
    return backend("check")(env, overrides)
