"""Averages what training reports into a few hundred rows a run."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msrl_core.progress import Episode, Progress
from msrl_core.utils.callback import Callback, CallbackParam

ROWS = 200


def is_flag(values: Iterable[float]) -> bool:
    """Return whether an `info` key's values are all 0 or 1, such as wins. A missing value counts as 0."""
    return set(values) <= {0, 1}


class Metrics:
    """Collects values, and hands their means to the `log` hook each time another share of the budget is used."""

    def __init__(self, progress: Progress, hooks: Callback, params: CallbackParam) -> None:
        self._progress, self._hooks, self._params = progress, hooks, params
        self._sums: dict[str, float] = defaultdict(float)
        self._counts: dict[str, int] = defaultdict(int)
        self._flags: dict[str, bool] = {}
        self._begin_row()

    def record(self, values: Mapping[str, float], now: bool = False) -> None:
        """Add `values` to the row being collected, and with `now` close that row."""
        for name, value in values.items():
            self._sums[name] += float(value)
            self._counts[name] += 1
        if now:
            self.flush()

    def record_episodes(self, episodes: Sequence[Episode], info_keys: Sequence[str]) -> None:
        """Add each episode's return, length and chosen `info` values."""
        columns = {key: [episode.info[key] for episode in episodes if key in episode.info] for key in info_keys}
        for key, seen in columns.items():
            if seen and self._flags.get(key, True):
                self._flags[key] = is_flag(map(float, seen))
        _, returns, lengths, _ = zip(*episodes, strict=True)
        for name, values in {"return": returns, "length": lengths, **columns}.items():
            if values:
                self._sums[f"episode/{name}"] += sum(map(float, values))
                self._counts[f"episode/{name}"] += len(values)

    def flush_if_due(self) -> None:
        """Close the row if its share of the budget is used."""
        if int(self._progress.done * ROWS) > self._row:
            self.flush()

    def flush(self) -> None:
        """Close the row, unless it is empty."""
        if not self._sums:
            return
        row = {name: total / self._counts[name] for name, total in self._sums.items()}
        if episodes := self._counts.get("episode/return"):
            rates = (f"episode/{key}" for key, flag in self._flags.items() if flag)
            row |= {name: self._sums[name] / episodes for name in rates}
        if steps := self._progress.steps - self._steps:
            row["steps_per_second"] = steps / (time.perf_counter() - self._time)
        self._begin_row()
        self._params.metrics = row
        self._hooks.log(self._params)

    def _begin_row(self) -> None:
        self._sums.clear()
        self._counts.clear()
        self._row, self._steps, self._time = int(self._progress.done * ROWS), self._progress.steps, time.perf_counter()
