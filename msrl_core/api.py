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
    """What is worth knowing, but may be intended."""
    algorithms: dict[str, str | None]
    """For each installed algorithm, None if it fits the spaces, or why it does not."""
    spaces: Spaces | None
    """As agents see them. None if the environment cannot be built."""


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
        callbacks: Hooks into training.
        progress: Whether to show progress on standard error.

    Raises:
        InputError: Something in the config is wrong. No directory has been made.
        KeyboardInterrupt: Training was interrupted, and has been saved.
    """
    return backend("train")(config, overrides, out, callbacks, progress)


def resume(
    run: RunPath, overrides: Overrides = (), *, callbacks: Iterable[Callback] = (), progress: bool = True
) -> Run:
    """Go on from the last checkpoint of `run`, or without one from step 0. An override of `steps` is the new total."""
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
        workers: How many runs go on at once. By default one for each core, as far as memory allows. With one, or if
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
    """Finish what `train_seeds` began in `folder`. An override of `steps` is the new total of each run."""
    return backend("resume_seeds")(folder, overrides, workers, progress)


def load(run: RunPath, overrides: Overrides = (), *, checkpoint: str = "best") -> TrainedAgent:
    """Return the agent of a run. Only its policy file is read, and its environment is not imported.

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
    """Score a run's deterministic policy, on other episodes than those that chose its best checkpoint.

    Args:
        run: The run's directory.
        overrides: Changes to `env`, `engine`, `log_info` or `eval`, and those of `load`. It plays in `eval.env`.
        episodes: How many to play. By default the override of `eval.episodes`, or else 10.
        checkpoint: As in `load`.
        seed: Which episodes to play.
        render: Whether to show them in a window.
        video: A `.gif` or `.mp4` file to write them to. Episodes that are shown or written are played by one copy,
            so after the first they are other episodes than without.
        overwrite: Whether `video` may replace a file.
    """
    return backend("evaluate")(run, overrides, episodes, checkpoint, seed, render, video, overwrite)


def check(env: Any, overrides: Overrides = ()) -> Findings:
    """Play an environment at random, and return all that is wrong with it.

    Args:
        env: What a config takes as `env`: a name, a class, a factory, or a table with `type`.
        overrides: Changes to it, such as `["env.kwargs.size=5"]`.
    """
    return backend("check")(env, overrides)
