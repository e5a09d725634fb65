"""The callback that joins every run. It imports its libraries late, so that they do not delay training."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msrl_core import InputError
from msrl_core.imports import mindspore_lock
from msrl_core.notices import log
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_report.painter import Painter

FLUSH_SECONDS = 10.0


class Report(Callback):
    """Writes the logged metrics to `<run>/tensorboard/`, and `<run>/curve.png` when training ends."""

    def __init__(self) -> None:
        self._events: EventFile | None = None
        self._painter = Painter()

    def begin(self, params: CallbackParam) -> None:
        if params.directory is not None:
            first_step = params.total_steps + 1 if params.resumed else 0
            self._events = EventFile(Path(params.directory, "tensorboard"), first_step)
            self._due = time.monotonic() + FLUSH_SECONDS

    def log(self, params: CallbackParam) -> None:
        if self._events is not None:
            self._events.add(params.total_steps, params.metrics)
            if time.monotonic() >= self._due:
                self._events.flush()
                self._painter.dismiss()  # a long run would gain little, and its memory is better freed
                self._due = time.monotonic() + FLUSH_SECONDS

    def end(self, params: CallbackParam) -> None:
        if params.directory is None:
            return
        try:
            self._painter.draw(Path(params.directory))
        except InputError as error:  # A picture is not worth failing a finished run for.
            log.warning("curve.png was not drawn. %s", error)

    def __exit__(self, *error: Any) -> None:
        self._painter.dismiss()
        if self._events is not None:
            events, self._events = self._events, None
            events.close()


class EventFile:
    """A TensorBoard event file, written without a thread.

    It keeps rows of scalars in memory until `flush`, which is the first to import tensorboardX and open the file.
    TensorBoard forgets what the folder's earlier files hold from `first_step` on.
    """

    def __init__(self, folder: Path, first_step: int) -> None:
        self._folder, self._first_step = folder, first_step
        self._rows: list[tuple[float, int, dict[str, float]]] = []
        self._writer: Any = None

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        """Remember a row."""
        self._rows.append((time.time(), step, dict(scalars)))

    def flush(self) -> None:
        """Write the rows remembered so far."""
        with mindspore_lock:  # Another thread may be importing protobuf for MindSpore.
            from tensorboardX import RecordWriter
            from tensorboardX.proto.event_pb2 import Event, SessionLog

        events = []
        if self._writer is None:
            self._folder.mkdir(exist_ok=True)
            # TensorBoard reads the files in the order of their names.
            self._writer = RecordWriter(str(self._folder / f"events.out.tfevents.{time.time_ns()}"))
            start = self._rows[0][0] if self._rows else time.time()
            events.append(Event(wall_time=start, file_version="brain.Event:2"))
            # A new run writes this too: TensorBoard purges only from the second START on.
            events.append(Event(wall_time=start, step=self._first_step, session_log={"status": SessionLog.START}))
        for wall_time, step, scalars in self._rows:
            values = [{"tag": name, "simple_value": value} for name, value in scalars.items()]
            events.append(Event(wall_time=wall_time, step=step, summary={"value": values}))
        self._rows.clear()
        for event in events:
            self._writer.write(event.SerializeToString())
        self._writer.flush()

    def close(self) -> None:
        """Write what is left and close the file."""
        try:
            self.flush()
        finally:
            if self._writer:
                self._writer.close()
