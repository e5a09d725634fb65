"""The callback `mlflow`."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock

from msrl_core import Run
from msrl_trackers.base import Outcome, Point, Tracker, run_name

_SQLITE = "sqlite:///"
_STATUS = {"finished": "FINISHED", "interrupted": "KILLED", "failed": "FAILED"}


class MLflow(Tracker):
    """A callback that logs to MLflow. It uses its own client, so it leaves your program's active run alone.

    Args:
        tracking_uri: By default MLflow's: MLFLOW_TRACKING_URI, or else mlflow.db in the working directory.
        experiment: By default MLFLOW_EXPERIMENT_NAME, or else msrl. It is made if it does not exist.
        name: By default that of the run's directory.
    """

    library = "mlflow"

    def __init__(
        self,
        tracking_uri: str | None = None,
        experiment: str | None = None,
        name: str | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._uri, self._experiment, self._name, self._tags = tracking_uri, experiment, name, tags or {}

    def open(
        self, module: Any, run: Run | None, settings: Mapping[str, Any], saved: Mapping[str, str]
    ) -> dict[str, str]:
        uri = saved.get("store") or self._uri or module.get_tracking_uri()
        store = _SQLITE + str(Path(uri.removeprefix(_SQLITE)).absolute()) if uri.startswith(_SQLITE) else None
        # Seeds that start together would each create the database's tables.
        with FileLock(f"{store.removeprefix(_SQLITE)}.lock") if store else nullcontext():
            self._client, self._entities = module.MlflowClient(store or uri), module.entities
        if saved:
            tracked = self._client.get_run(saved["id"])
            self._client.update_run(saved["id"], "RUNNING")
        else:
            experiment = self._experiment_id(module.MlflowException)
            tracked = self._client.create_run(experiment, tags=dict(self._tags), run_name=self._name or run_name(run))
        self._id, logged, now = tracked.info.run_id, tracked.data.params, dict(_flattened(settings))
        params = [self._entities.Param(key, text) for key, text in now.items() if key not in logged]
        changed = (key for key, text in now.items() if logged.get(key, text) != text)  # a parameter cannot change
        tags = [self._entities.RunTag(f"resumed.{key}", now[key]) for key in changed]
        self._client.log_batch(self._id, params=params, tags=tags, synchronous=True)
        return {"id": self._id} | ({"store": store} if store else {})  # a server's address may hold a password

    def send(self, points: Sequence[Point]) -> None:
        metrics = [self._entities.Metric(_key(name), value, int(1000 * at), step) for step, name, value, at in points]
        self._client.log_batch(self._id, metrics, synchronous=True)

    def close(self, outcome: Outcome) -> None:
        self._client.set_terminated(self._id, _STATUS[outcome])

    def _experiment_id(self, refusal: type[Exception]) -> str:
        name = self._experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "msrl"
        if found := self._client.get_experiment_by_name(name):
            return found.experiment_id
        try:
            return self._client.create_experiment(name)
        except refusal:
            if found := self._client.get_experiment_by_name(name):  # another seed has just made it
                return found.experiment_id
            raise


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield _key(prefix + key), (value if isinstance(value, str) else json.dumps(value))[:6000]  # MLflow's limit


def _key(name: str) -> str:
    """Replace the characters that MLflow refuses in a name."""
    return re.sub(r"[^\w./ -]", "_", name)[:250]
