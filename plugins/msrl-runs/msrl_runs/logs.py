"""Reads a run's CSV logs, also after a spreadsheet, an editor or git has saved them in a dialect of its own."""

import contextlib
import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array

EPISODES, METRICS = "episodes.csv", "metrics.csv"
COLUMNS = {EPISODES: ("step", "return", "length"), METRICS: ("step", "name", "value")}
_COUNTS = ("step", "length")
_MISSING = ("", "NA", "#N/A")
"""How pandas, R and spreadsheets write NaN."""
_UNWRITTEN = "\0"
"""What a power cut leaves in place of text that had not reached the disk. Python 3.10's csv refuses it."""
_DELIMITERS = ",;\t|"
_CELLS = {int: "[0-9]+", float: "[-+.0-9a-z]+", object: r"\w(?:[-\w/. ]*\w)?"}
"""What a count, a number and the name of a metric usually look like."""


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
            self._text = path.read_text(encoding="utf-8-sig").rstrip(_UNWRITTEN)
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}. Give the folder of a run.") from None
        except UnicodeError:
            raise InputError(f"{path} is not in UTF-8. Save it again as CSV in UTF-8.") from None
        self._first, self._delimiter, self._header = self._find_header()
        self.columns = [*dict.fromkeys([*self._own, *filter(None, self._header)])]

    def numbers(self) -> dict[str, Array]:
        """Return each column of numbers as an array."""
        if (table := self._as_written()) is not None:
            return {name: table[name] for name in self.columns}
        columns, rows = {}, self._rows()
        for index, name in enumerate(self.columns):
            with contextlib.suppress(ValueError):  # someone's notes
                columns[name] = np.array([self._plain(row[index]) for row in rows], float)
        return {name: values.astype(int if name in _COUNTS else float) for name, values in columns.items()}

    def series(self) -> dict[str, Array]:
        """Return the rows of `(step, value)` for each name in a log of metrics."""
        series: dict[str, list[tuple[Any, Any]]] = {}
        table = self._as_written()
        for step, name, value, *_ in self._rows() if table is None else table.tolist():
            series.setdefault(name, []).append((step, value))
        return {name: np.array(points, float) for name, points in series.items()}

    def until(self, steps: int) -> tuple[str, int]:
        """Return the text of the log up to that step, in msrl's own dialect, and how many rows that is."""
        if (table := self._as_written()) is not None:
            count = int(table["step"].searchsorted(steps, "right"))
            return self._text.rsplit("\n", len(table) - count + 1)[0] + "\n", count
        rows, text = [row for row in self._rows() if int(row[0]) <= steps], io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([self.columns, *rows])
        return text.getvalue(), len(rows)

    def _as_written(self) -> Array | None:
        """Return the rows as a structured array if they are as msrl wrote them, which is 20 times as fast to read."""
        text, header, end = self._text, ",".join(self.columns) + "\n", self._text.rfind("\n")
        if not text.startswith(header) or end < len(header) or self._delimiter != ",":
            return None
        kinds = {name: int if name in _COUNTS else object if self._is_name(name) else float for name in self.columns}
        row = ",".join(_CELLS[kind] for kind in kinds.values())
        if re.compile(rf"\n(?!{row}$)", re.MULTILINE).search(text, 0, end):
            return None
        count = text.count("\n") - 1
        if self._parsed([text[end + 1 :]], count + 1):  # else it is empty or half written
            return None
        with contextlib.suppress(ValueError):
            options: dict[str, Any] = {"delimiter": ",", "skiprows": 1, "max_rows": count, "encoding": "utf-8"}
            table = np.loadtxt(io.BytesIO(text.encode()), [*kinds.items()], ndmin=1, **options)
            if (table["step"][1:] >= table["step"][:-1]).all():
                return table
        return None

    def _rows(self) -> list[list[str]]:
        """Return the cells of each row as msrl spells them, in the order of `columns`, sorted by step."""
        return sorted(self._parsed(self._text.split("\n")[self._first :], self._first), key=lambda row: int(row[0]))

    def _parsed(self, lines: list[str], skipped: int) -> list[list[str]]:
        """Return the rows in the lines that follow the first `skipped` of the file."""
        places, rows = [self._header.index(name) if name in self._header else None for name in self.columns], []
        for number, cells in self._records(lines, skipped):
            given = ["" if place is None or place >= len(cells) else cells[place].strip() for place in places]
            if number == skipped + len(lines):  # It has no line end.
                if len(cells) < len(self._header) or int(self._cell("step", given[0], number)) > self._saved_steps:
                    break
            elif len(cells) < len(COLUMNS[self._path.name]):
                raise InputError(f"Cannot read {self._path}, line {number}: it lacks a cell. Correct or remove it.")
            rows.append([self._cell(name, text, number) for name, text in zip(self.columns, given, strict=True)])
        return rows

    def _find_header(self) -> tuple[int, str, list[str]]:
        """Return how many lines end with the header, the delimiter and the names."""
        own = {name.lower(): name for name in self._own}
        for index, line in enumerate(self._text.split("\n", 20)[:20]):
            for delimiter in _DELIMITERS:
                cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
                names = [cell if cell in self._own else own.get(cell.lower(), cell) for cell in cells]
                if set(COLUMNS[self._path.name]) <= set(names):
                    return index + 1, delimiter, names
        if "\n" not in self._text:  # nothing has been flushed yet, or only a part of the header
            return 1, ",", self._own
        raise InputError(f"Cannot read {self._path}: it has no header. Make {','.join(self._own)} its first line.")

    def _records(self, lines: list[str], skipped: int) -> Iterator[tuple[int, list[str]]]:
        written = (line.strip(_UNWRITTEN) + "\n" for line in lines)
        reader = csv.reader(written, delimiter=self._delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if "".join(cells).strip(" "):
                    if "".join(cells[len(self._header) :]).strip():
                        raise csv.Error("it has more cells than the header")
                    yield skipped + reader.line_num, cells
        except csv.Error as error:
            line = skipped + reader.line_num
            raise InputError(f"Cannot read {self._path}, line {line}: {error}. Correct or remove it.") from None

    def _plain(self, number: str) -> str:
        """Where commas do not separate cells, they are decimal marks."""
        if number in _MISSING:
            return "nan"
        return number if self._delimiter == "," else number.replace(",", ".")

    def _is_name(self, column: str) -> bool:
        return column == "name" and self._path.name == METRICS

    def _cell(self, column: str, text: str, line: int) -> str:
        if column not in self._own or self._is_name(column):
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
