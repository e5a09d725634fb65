"""The callback `wandb`."""

import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from msrl_core import Run
from msrl_trackers.base import Outcome, Point, Tracker, run_name, seed_group

_EXIT_CODES = {"finished": 0, "interrupted": 255, "failed": 1}


class WandB(Tracker):
    """A callback that logs to Weights & Biases, against environment steps. Its files go into the run's directory.

    Args:
        project: By default WANDB_PROJECT, or else msrl.
        name: By default that of the run's directory.
        group: By default, for one of several seeds, the name of their folder.
        entity: As for `wandb.init`.
        tags: As for `wandb.init`.
        mode: As for `wandb.init`.
    """

    library = "wandb"

    def __init__(
        self,
        project: str | None = None,
        entity: str | None = None,
        name: str | None = None,
        group: str | None = None,
        tags: Sequence[str] | None = None,
        mode: str | None = None,
    ) -> None:
        super().__init__()
        self._project, self._entity, self._name, self._group = project, entity, name, group
        self._tags, self._mode = [tags] if isinstance(tags, str) else tags, mode

    def open(
        self, module: Any, run: Run | None, settings: Mapping[str, Any], saved: Mapping[str, str]
    ) -> dict[str, str]:
        self._run = module.init(
            id=saved.get("id"),
            project=saved.get("project") or self._project or os.environ.get("WANDB_PROJECT") or "msrl",
            entity=saved.get("entity") or self._entity,
            name=self._name or run_name(run),
            group=self._group or seed_group(run),
            tags=self._tags,
            mode=self._mode,
            dir=run and run.path,
            config=dict(settings),
            resume="allow" if saved else None,
            reinit="create_new",  # it leaves a program's own run alone
            settings={"console": "off"},  # or it would record each redraw of the progress bar
        )
        return {"id": self._run.id, "project": self._run.project, "entity": self._run.entity}

    def send(self, points: Sequence[Point]) -> None:
        for step, row in itertools.groupby(points, lambda point: point.step):
            self._run.log({point.name: point.value for point in row}, step=step)

    def close(self, outcome: Outcome) -> None:
        self._run.finish(_EXIT_CODES[outcome])
