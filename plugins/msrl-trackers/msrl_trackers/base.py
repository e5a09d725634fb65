"""What all trackers share: what is sent, when, and how a resumed run finds its tracked run."""

import importlib
import importlib.util
import json
import time
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from msrl_core import InputError, Run
from msrl_core.imports import mindspore_lock
from msrl_core.notices import log
from msrl_core.state.files import atomic_write
from msrl_core.utils.callback import Callback, CallbackParam

SECONDS_BETWEEN_SENDS = 5.0
Outcome = Literal["finished", "interrupted", "failed"]


class Point(NamedTuple):
    """One value of a metric. `time` is in seconds since the epoch."""

    step: int
    name: str
    value: float
    time: float


class Tracker(Callback):
    """Sends a run's settings and each row of its metrics to a tracker. A subclass writes `open`, `send` and `close`.

    The file `<library>.json` in the run's directory holds the tracked run's identity and how far each metric was sent.
    So a resume sends no step twice, and first sends the rows of metrics.csv that the tracker lacks.
    """

    library: ClassVar[str]
    """The module that it needs, which is also the name of the extra that installs it."""
    checkpointed = False  # what has been sent does not go back to a checkpoint

    def __init__(self) -> None:
        if importlib.util.find_spec(self.library) is None:
            raise InputError(
                f"The callback {self.library} needs the library of that name, which is not installed. Add it as an "
                f'extra to the command that installed msrl, as in `pip install ".[{self.library}]"`.'
            )
        self._is_open = False

    def open(
        self, module: Any, run: Run | None, settings: Mapping[str, Any], saved: Mapping[str, str]
    ) -> dict[str, str]:
        """Start a tracked run, or resume the one that `saved` identifies. Return its identity, to be saved."""
        raise NotImplementedError

    def send(self, points: Sequence[Point]) -> None:
        """Log values, which come in the order of their steps."""
        raise NotImplementedError

    def close(self, outcome: Outcome) -> None:
        """End the tracked run."""
        raise NotImplementedError

    def begin(self, params: CallbackParam) -> None:
        run = None if params.directory is None else Run(params.directory)
        self._file = run and run.path / f"{self.library}.json"
        saved = self._read_file()
        with mindspore_lock:  # Another thread may be importing protobuf for MindSpore.
            module = importlib.import_module(self.library)
        try:
            self._identity = self.open(module, run, _settings(run), saved["run"])
        except Exception as error:  # the library's own, and those of its database or its connection
            again = f" To begin a new tracked run, remove {self._file}." if saved["run"] else ""
            raise InputError(f"{self.library} could not begin the run: {error}\nCheck its settings.{again}") from error
        self._is_open, self._is_failing, self._interrupted = True, False, False
        self._sent: dict[str, int] = saved["sent"]
        self._sent_before, self._points = dict(self._sent), list[Point]()
        self._write_file()
        for name, rows in run.metrics.items() if run and params.resumed else ():
            for step, value in rows.tolist():
                self._add(int(step), {name: value})
        self._points.sort(key=lambda point: point.step)
        self._flush()

    def log(self, params: CallbackParam) -> None:
        self._add(params.total_steps, params.metrics)
        if time.monotonic() >= self._due and not self._is_failing:
            self._flush()

    def end(self, params: CallbackParam) -> None:
        self._interrupted = params.interrupted
        if best := params.get("best"):
            self._add(params.total_steps, {"best/score": best["score"], "best/steps": best["steps"]})

    def __exit__(self, kind: Any = None, *_: Any) -> None:
        if not self._is_open:
            return
        self._is_open = False
        self._flush()
        stopped = issubclass(kind, KeyboardInterrupt) if kind else self._interrupted
        try:
            self.close("interrupted" if stopped else "failed" if kind else "finished")
        except Exception as error:
            log.warning("%s could not end the tracked run: %s", self.library, error)

    def _add(self, step: int, values: Mapping[str, float]) -> None:
        new = (name for name in values if step > self._sent_before.get(name, -1))
        self._points += [Point(step, name, float(values[name]), time.time()) for name in new]

    def _flush(self) -> None:
        """A tracker that fails is not worth a run. It is tried once more at the end."""
        try:
            if self._points:
                self.send(self._points)
        except Exception as error:
            self._is_failing = True
            log.warning("%s did not take the newest metrics, which metrics.csv still has: %s", self.library, error)
        else:
            self._sent |= {point.name: point.step for point in self._points}
            self._points = []
            self._write_file()
        self._due = time.monotonic() + SECONDS_BETWEEN_SENDS

    def _read_file(self) -> dict[str, Any]:
        if not (self._file and self._file.exists()):
            return {"run": {}, "sent": {}}
        try:
            saved = json.loads(self._file.read_bytes())
            return {"run": dict(saved["run"]), "sent": dict(saved["sent"])}
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{self._file} is damaged. Remove it to begin a new tracked run.") from None

    def _write_file(self) -> None:
        if self._file:
            with atomic_write(self._file) as path:
                path.write_text(json.dumps({"run": self._identity, "sent": self._sent}, indent=1), "utf-8")


def run_name(run: Run | None) -> str | None:
    """Return the name of the run's directory, and for one of several seeds that of their folder before it."""
    return "/".join(filter(None, [seed_group(run), run.path.name])) if run else None


def seed_group(run: Run | None) -> str | None:
    """Return the name of the folder of seeds that the run is in, if it is in one."""
    return run.path.parent.name if run and (run.path.parent / "seeds.json").is_file() else None


def _settings(run: Run | None) -> dict[str, Any]:
    """The callbacks are left out, since a tracker's address may hold a password."""
    config = run.config if run else {}
    settings = {key: value for key, value in config.items() if key not in ("recorded", "callbacks")}
    return settings | {"versions": config["recorded"]["versions"]} if run else settings
