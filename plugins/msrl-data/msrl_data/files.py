"""Reads CSV and Parquet files, through DuckDB."""

import contextlib
import csv
import glob
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array, Shape
from msrl_core.environment import Spaces
from msrl_data.columns import USUAL_NAMES, ColumnFinder
from msrl_data.config import DataConfig
from msrl_data.steps import Steps
from msrl_data.table import CHUNK_VALUES, Table, describe_cell
from msrl_envs_common.packing import unpacked
from msrl_evaluation.inputs import named_leaves

_HEAD_CELLS, _MOST_TITLE_ROWS = 30_000, 50
_DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d*,\d+([eE][-+]?\d+)?")
"""A number whose comma cannot be a thousands separator."""
_SESSION = """
    SET TimeZone = 'UTC';
    SET enable_progress_bar = false;
    SET enable_external_file_cache = false;
    SET streaming_buffer_size = '2MB';
    SET disabled_optimizers = 'common_subexpressions';  -- it would run every cell's fallbacks
"""


def read_csv(path: Path, config: DataConfig, spaces: Spaces | None) -> Steps:
    """Return the steps in a CSV file."""
    fix = (
        "If it is not UTF-8, set data.encoding to latin-1 or utf-16. "
        "Otherwise give every line the same line end and number of cells, or set data.delimiter."
    )
    with connect(f"Cannot read {path}", fix) as connection:
        return _CsvTable(connection, path, config, spaces).steps(config, spaces)


def read_parquet(path: Path, config: DataConfig, spaces: Spaces | None) -> Steps:
    """Return the steps in a Parquet file."""
    with connect(f"Cannot read {path}", "Check that it is a whole Parquet file.") as connection:
        return _ParquetTable(connection, path).steps(config, spaces)


@contextlib.contextmanager
def connect(failure: str, fix: str) -> Iterator[Any]:
    """Open a DuckDB that downloads nothing and leaves no files, and reword its errors."""
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": "", "threads": 1}
    try:
        with contextlib.closing(duckdb.connect(config=settings)) as connection:
            connection.execute(_SESSION)
            yield connection
    except (duckdb.Error, OSError) as error:  # while rows are streamed, Arrow passes DuckDB's error on as an OSError
        cause = re.split(r"\n+(?:Possible|The search space|LINE \d|\s+file =)", str(error))[0]
        raise InputError(f"{failure}: {' '.join(cause.split())[:400].rstrip('.')}. {fix}") from None


class _QueryTable(Table):
    """A table that a query streams.

    Attributes:
        rows: The query.
        cells: The SQL for each column.
    """

    rows: Any
    cells: dict[str, str]

    def number(self, column: str) -> str:
        """Return the SQL for a column's values as numbers."""
        raise NotImplementedError

    def chunks(self, numbers: Sequence[str], episode: str | None, step: str | None) -> Iterator[list[Any]]:
        label = time = "NULL"
        if episode:
            text = f"nullif(trim({self.cells[episode]}::VARCHAR), '')"
            label = f"CASE WHEN {text} IS NOT NULL THEN (hash({text}) >> 11)::DOUBLE END"
        if step:
            text = f"trim({self.cells[step]}::VARCHAR)"
            time = f"coalesce({self.number(step)}, epoch(TRY_CAST({text} AS TIMESTAMPTZ)))"
            if self.time_format:
                time = f"epoch(try_strptime({text}, {literal(self.time_format)}))"
        width = sum(math.prod(self.shapes[name]) for name in numbers) + 2
        values = [self.number(name) if self.shapes[name] else _or_nan(self.number(name)) for name in numbers]
        yield from self.stream([*values, _or_nan(label), _or_nan(time)], width)

    def stream(self, expressions: Sequence[str], width: int) -> Iterator[list[Array]]:
        """Yield the values of `expressions`, which are doubles or lists of them, some rows at a time."""
        query = self.rows.project(", ".join(f"{sql} AS v{index}" for index, sql in enumerate(expressions)))
        for batch in query.to_arrow_reader(max(CHUNK_VALUES // width, 1)):
            yield [_as_numpy(column) for column in batch.columns]


def _or_nan(number: str) -> str:
    return f"coalesce({number}, 'nan'::DOUBLE)"


def _as_numpy(column: Any) -> Any:
    """Read doubles that are never NULL from their buffer. Arrow's own conversion would import pandas."""
    if hasattr(column, "flatten"):
        return _as_numpy(column.flatten()).reshape(len(column), -1)
    return np.frombuffer(column.buffers()[1], np.float64, len(column), 8 * column.offset)


def _text_as_number(cell: str, decimal: str = ".", *, usually_words: bool = False) -> str:
    digits = cell if decimal == "." else f"replace(replace({cell}, '.', '?'), ',', '.')"
    typeset = f"replace({digits}, '\N{MINUS SIGN}', '-')"
    word = f"CASE WHEN strlen(trim({cell})) > 1 THEN TRY_CAST(trim({cell}) AS BOOLEAN)::DOUBLE END"
    number = f"TRY_CAST({digits} AS DOUBLE)"  # a cast that fails is slow, so the likelier one goes first
    return f"coalesce({f'{word}, {number}' if usually_words else f'{number}, {word}'}, TRY_CAST({typeset} AS DOUBLE))"


class _CsvTable(_QueryTable):
    """DuckDB finds the dialect and gives a grid of text. The header is the first row that has the wanted names."""

    def __init__(self, connection: Any, path: Path, config: DataConfig, spaces: Spaces | None) -> None:
        self.name, self._path, self._encoding = str(path), path, config.encoding
        options = (
            "header = false, comment = '', quote = '\"', escape = '\"', all_varchar = true, null_padding = true, "
            f"parallel = false, hive_partitioning = false, buffer_size = 2097152, encoding = {literal(config.encoding)}"
        ) + (f", delim = {literal(config.delimiter)}" if config.delimiter else "")
        arguments = f"{_only(path)}, {options}"
        grid = connection.sql(f"FROM read_csv({arguments})")
        # DuckDB keeps the text that it has read, until it reaches this limit.
        connection.execute(f"SET memory_limit = '{24 + len(grid.columns) // 2}MB'")
        filled = grid.filter(_any_filled(grid.columns))
        rows = _MOST_TITLE_ROWS + _HEAD_CELLS // len(grid.columns)
        head = [[(cell or "").strip() for cell in row] for row in filled.limit(rows).fetchall()]
        if not head:
            raise InputError(f"{path} is empty. Check that it is the right file.")
        self._header = _header_row(head[:_MOST_TITLE_ROWS], config, spaces)
        self._names = head[self._header]
        self.cells = {name: cell for name, cell in zip(self._names, grid.columns, strict=True) if name}
        self.shapes = dict.fromkeys(self.cells, ())
        self.rows = filled.limit(2**62, offset=self._header + 1)
        self._head, self._decimal = head[self._header + 1 :], config.decimal
        self._beyond = grid.columns[max(index for index, name in enumerate(self._names) if name) + 1 :]
        sniffed = connection.sql(f"SELECT Delimiter FROM sniff_csv({arguments})")
        self._delimiter = sniffed.fetchall()[0][0]

    def number(self, column: str) -> str:
        words = any(row[self._names.index(column)].isalpha() for row in self._head[:1])
        return _text_as_number(self.cells[column], self._decimal or ".", usually_words=words)

    def chunks(self, numbers: Sequence[str], episode: str | None, step: str | None) -> Iterator[list[Any]]:
        for name in (*numbers, episode, step):
            if name and self._names.count(name) > 1:
                raise InputError(f"{self.name} has two columns named {name!r}. Rename one.")
        places = [self._names.index(name) for name in (*numbers, step) if name]
        if self._decimal is None and any(_DECIMAL_COMMA.fullmatch(row[at]) for row in self._head for at in places):
            self._decimal = ","
        return super().chunks(numbers, episode, step)

    def overfull_rows(self) -> Array:
        if not self._beyond:
            return super().overfull_rows()
        overfull = f"({_any_filled(self._beyond)})::DOUBLE"
        return np.flatnonzero(np.concatenate([flags for (flags,) in self.stream([overfull], 1)]))

    def locate(self, row: int, column: str | None) -> str:
        """Count rows as a spreadsheet does. DuckDB does not say how many empty lines it passed."""
        with self._path.open(encoding=self._encoding.replace("utf-8", "utf-8-sig"), newline="") as file:
            records = enumerate(csv.reader(file, delimiter=self._delimiter[0]), 1)
            filled = (record for record in records if "".join(record[1]).strip(" "))
            number, cells = next(itertools.islice(filled, self._header + 1 + row, None), (row + 2, []))
        value = dict(zip(self._names, cells, strict=False)).get(column or "")
        mark = self._decimal or "."
        doubtful = value and re.fullmatch(r"[-+\d.,\s]+", value) and ",.".replace(mark, "") in value
        hint = f" (the decimal mark is {mark!r}: see data.decimal)" if doubtful else ""
        return describe_cell(f"row {number}", column, value) + hint


def _header_row(rows: list[list[str]], config: DataConfig, spaces: Spaces | None) -> int:
    """Return the first row that has the most of the wanted names, or failing that, the most cells."""
    wanted = [name[1:] for name, _ in named_leaves(unpacked(spaces.action), "") if name] if spaces else []
    for setting, usual in USUAL_NAMES.items():
        for _, names in named_leaves(getattr(config, setting) or usual, ""):
            wanted += map(str, names) if isinstance(names, list) else [str(names)]

    def score(row: list[str]) -> tuple[int, int]:
        finder = ColumnFinder("", {cell: () for cell in row if cell in wanted or cell.strip("-+0123456789.,e")})
        return sum(bool(finder.matches(name)) for name in wanted), sum(map(bool, row))

    return max(range(len(rows)), key=lambda index: score(rows[index]))


def _any_filled(cells: Sequence[str]) -> str:
    return f"CASE WHEN trim({cells[0]}) <> '' THEN true ELSE trim(concat({', '.join(cells)})) <> '' END"


class _ParquetTable(_QueryTable):
    """A struct's fields are columns named `struct.field`, and a list is a column of arrays."""

    def __init__(self, connection: Any, path: Path) -> None:
        self.name, self._source = str(path), f"FROM read_parquet({_only(path)}, hive_partitioning = false)"
        self.rows = connection.sql(self._source)
        self.cells, self._types = {}, dict[str, str]()
        for name, kind in zip(self.rows.columns, self.rows.types, strict=True):
            self._add(name.strip(), identifier(name), kind)
        self.shapes = {name: self._shape(name) for name in self.cells}

    def _add(self, name: str, cell: str, kind: Any) -> None:
        if kind.id == "struct":
            for key, child in kind.children:
                self._add(f"{name}.{key}", f"struct_extract({cell}, {literal(key)})", child)
        else:
            self.cells[name], self._types[name] = cell, kind.id

    def _shape(self, name: str) -> Shape:
        first = self.rows.project(self.cells[name]).limit(1).fetchall() if self._types[name] == "list" else []
        shape, value = [], first[0][0] if first else None
        while isinstance(value, list) and value:
            shape.append(len(value))
            value = value[0]
        return tuple(shape)

    def number(self, column: str) -> str:
        cell, shape = self.cells[column], self.shapes[column]
        if not shape:
            return _text_as_number(cell) if self._types[column] == "varchar" else f"TRY_CAST({cell} AS DOUBLE)"
        flat, size = "flatten(" * (len(shape) - 1) + cell + ")" * (len(shape) - 1), math.prod(shape)
        values = f"CASE WHEN len({flat}) = {size} THEN TRY_CAST({flat} AS DOUBLE[]) ELSE []::DOUBLE[] END"
        return f"list_transform(list_resize({values}, {size}), lambda value: {_or_nan('value')})"

    def locate(self, row: int, column: str | None) -> str:
        name = column if column in self.cells else column and column.partition("[")[0]
        with connect(f"Cannot read {self.name}", "") as connection:
            cell = f"{self.cells.get(name or '', 'NULL')}::VARCHAR"
            (value,) = connection.sql(self._source).project(cell).limit(1, offset=row).fetchall()[0]
        return describe_cell(f"row {row} (counted from 0)", name, value)


def literal(text: str) -> str:
    """Return `text` as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Return `name` as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def _only(path: Path) -> str:
    """Return the SQL for this one local file: DuckDB would expand a pattern, and fetch a URL."""
    return literal(glob.escape(str(path.absolute())))
