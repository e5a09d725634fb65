"""Reads a run's CSV logs, also after a spreadsheet, an editor or git has saved them in a dialect of its own."""

import contextlib
import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array

EPISODES, METRICS = "episodes.csv", "metrics.csv"
COLUMNS = {EPISODES: ("step", "return", "length"), METRICS: ("step", "name", "value")}
_COUNTS = ("step", "length")
_MISSING = ("", "NA", "#N/A")
"""How pandas, R and spreadsheets write NaN."""
_DELIMITERS = ",;\t|"


class Log:
    """The text of one log.

    Args:
        saved_steps: The step of the last checkpoint. A last row after it that has no line end may be half written.
        info_keys: The further columns that must hold numbers. Any other is kept as text.

    Attributes:
        columns: The log's own columns in their usual order, then the added ones.
    """

    def __init__(self, path: Path, saved_steps: int, info_keys: Sequence[str] = ()) -> None:
        self._path, self._saved_steps, self._own = path, saved_steps, [*COLUMNS[path.name], *info_keys]
        try:
            self._lines = path.read_text(encoding="utf-8-sig").split("\n")
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}. Give the folder of a run.") from None
        except UnicodeError:
            raise InputError(f"{path} is not in UTF-8. Save it again as CSV in UTF-8.") from None
        self._first, self._delimiter, self._header = self._find_header()
        self.columns = [*dict.fromkeys([*self._own, *filter(None, self._header)])]

    def rows(self) -> list[list[str]]:
        """Return the cells of each row as msrl spells them, in the order of `columns`, sorted by step."""
        places = [self._header.index(name) if name in self._header else None for name in self.columns]
        rows, lines = [], self._lines[self._first :]
        for number, cells in self._records(lines):
            given = ["" if place is None or place >= len(cells) else cells[place].strip() for place in places]
            if number == len(self._lines):  # It has no line end.
                if len(cells) < len(self._header) or int(self._cell("step", given[0], number)) > self._saved_steps:
                    break
            elif len(cells) < len(COLUMNS[self._path.name]):
                raise InputError(f"Cannot read {self._path}, line {number}: it lacks a cell. Correct or remove it.")
            rows.append([self._cell(name, text, number) for name, text in zip(self.columns, given, strict=True)])
        return sorted(rows, key=lambda row: int(row[0]))

    def numbers(self) -> dict[str, Array]:
        """Return each column of numbers as an array."""
        table, lines = None, self._lines[self._first :]
        if self._header == self.columns and len(lines) > 1 and lines[0] and not lines[-1]:
            with contextlib.suppress(ValueError):  # as msrl wrote it, it is read much faster this way
                table = np.loadtxt(lines, delimiter=",", ndmin=2)
        if table is not None and table.shape[1] == len(self.columns) and (np.diff(table[:, 0]) >= 0).all():
            columns = dict(zip(self.columns, table.T, strict=True))
        else:
            columns, rows = {}, self.rows()
            for index, name in enumerate(self.columns):
                with contextlib.suppress(ValueError):  # someone's notes
                    columns[name] = np.array([self._plain(row[index]) for row in rows], float)
        return {name: values.astype(int if name in _COUNTS else float) for name, values in columns.items()}

    def series(self) -> dict[str, Array]:
        """Return the rows of `(step, value)` for each name in a log of metrics."""
        series: dict[str, list[tuple[str, str]]] = {}
        for step, name, value, *_ in self.rows():
            series.setdefault(name, []).append((step, value))
        return {name: np.array(points, float) for name, points in series.items()}

    def _find_header(self) -> tuple[int, str, list[str]]:
        """Return how many lines end with the header, the delimiter and the names."""
        own = {name.lower(): name for name in self._own}
        for index, line in enumerate(self._lines[:20]):
            for delimiter in _DELIMITERS:
                cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
                names = [cell if cell in self._own else own.get(cell.lower(), cell) for cell in cells]
                if set(COLUMNS[self._path.name]) <= set(names):
                    return index + 1, delimiter, names
        if len(self._lines) == 1:  # nothing has been flushed yet, or only a part of the header
            return 1, ",", self._own
        raise InputError(f"Cannot read {self._path}: it has no header. Make {','.join(self._own)} its first line.")

    def _records(self, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader((f"{line}\n" for line in lines), delimiter=self._delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if "".join(cells).strip(" \0"):
                    if "".join(cells[len(self._header) :]).strip():
                        raise csv.Error("it has more cells than the header")
                    yield self._first + reader.line_num, cells
        except csv.Error as error:
            line = self._first + reader.line_num
            raise InputError(f"Cannot read {self._path}, line {line}: {error}. Correct or remove it.") from None

    def _plain(self, number: str) -> str:
        """Where commas do not separate cells, they are decimal marks."""
        if number in _MISSING:
            return "nan"
        return number if self._delimiter == "," else number.replace(",", ".")

    def _cell(self, column: str, text: str, line: int) -> str:
        if column not in self._own or (column == "name" and self._path.name == METRICS):
            return text
        plain = self._plain(text)
        with contextlib.suppress(ValueError):
            if column not in _COUNTS:
                float(plain)
                return plain
            if float(plain).is_integer() and not re.fullmatch(r"\d{1,3}\.\d{3}", plain):  # 1.000 may be a thousand
                return str(int(float(plain)))
        raise InputError(
            f"Cannot read {self._path}, line {line}: its {column} is {text!r:.40}. "
            "Write a plain number without separators for thousands, or remove the line."
        )
