"""A table of text cells in DuckDB, in which each cell remembers its file, column and row.

Queries hold only generated names. Users' paths and values travel as parameters.
"""

import difflib
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np

from hetlab.data.tables.spec import Rows, Source
from hetlab.errors import HetlabError, unknown

_NARROW = 50
_serial = itertools.count()


def fresh_name() -> str:
    """An SQL name that no other table or column has."""
    return f"n{next(_serial)}"


def plain_name(name: str) -> str:
    """A column's name without the differences of letter case and spacing."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).strip()).casefold()


@dataclass(frozen=True)
class Database:
    connection: duckdb.DuckDBPyConnection
    scratch: Path

    def run(self, query: str, *parameters: Any) -> duckdb.DuckDBPyConnection:
        return self.connection.execute(query, parameters)

    def store(self, query: str, *parameters: Any) -> str:
        """Keep the result of a query, in its order, and return its name."""
        name = fresh_name()
        self.run(f"CREATE TABLE {name} AS {query}", *parameters)
        return name

    def arrays(self, query: str, *parameters: Any) -> list[np.ndarray]:
        return list(self.run(query, *parameters).fetchnumpy().values())


@contextmanager
def database() -> Iterator[Database]:
    """A database that lives in memory, spills to a scratch folder and downloads nothing."""
    with TemporaryDirectory(prefix="hetlab-") as scratch:
        settings: dict[str, Any] = {
            "temp_directory": scratch,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield Database(connection, Path(scratch))


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    row: str
    """The SQL column that holds each cell's row number in its file."""
    source: Source
    separator: str = ""
    """What separates the cells of its file, if that is a text file."""
    stores_numbers: bool = False
    """Whether its file holds numbers as numbers, so that their decimal mark is known."""

    @cached_property
    def spellings(self) -> set[str]:
        return spellings(self.name, self.source)


@dataclass(frozen=True)
class Table:
    db: Database
    sql: str
    row: str
    source: Source
    columns: list[Column]
    header: list[str]
    """The names of all columns in its files, loaded or not."""

    def __len__(self) -> int:
        return self.count("true")

    def count(self, condition: str, *parameters: Any) -> int:
        query = f"SELECT count(*) FROM {self.sql} WHERE {condition}"
        return self.db.run(query, *parameters).fetchall()[0][0]

    def find(self, name: str) -> Column | None:
        """The column called `name`, or `table.name` after its file. Own columns come first."""
        plain = plain_name(name)
        found = [column for column in self.columns if plain in column.spellings]
        found = [column for column in found if column.source is self.source] or found
        found = [column for column in found if column.name == name] or found
        if len(found) < 2:
            return found[0] if found else None
        first, second = found[:2]
        if first.source is second.source:
            raise HetlabError(f"{first.source} has two columns called {name!r}; rename one.")
        raise HetlabError(
            f"Both {first.source} and {second.source} have a column {name!r}. "
            f"Write '{stem(first.source)}.{name}' or '{stem(second.source)}.{name}'."
        )

    def __getitem__(self, name: str) -> Column:
        if column := self.find(name):
            return column
        raise HetlabError(f"{self.source}: {unknown('column', name, self.header)}")

    def fetch(self, *expressions: str, parameters: Sequence[Any] = ()) -> list[np.ndarray]:
        """The value of each expression in every row, in the order of the file."""
        named = ", ".join(f"{expression} AS v{i}" for i, expression in enumerate(expressions))
        return self.db.arrays(f"SELECT {named} FROM {self.sql}", *parameters)

    def text(self, name: str) -> list[str]:
        """The cells of a column; an empty cell is the empty string."""
        return self.fetch(f"coalesce({self[name].sql}, '')")[0].tolist()

    def cell(self, columns: Sequence[Column], position: int) -> str:
        """The file, column, row and value of a cell, or of the cells of a composite key."""
        selected = ", ".join([columns[0].row, *(f"coalesce({c.sql}, '')" for c in columns)])
        query = f"SELECT {selected} FROM {self.sql} LIMIT 1 OFFSET {position}"
        row, *values = self.db.run(query).fetchall()[0]
        names = " + ".join(repr(column.name) for column in columns)
        shown = " + ".join(repr(value[:80]) for value in values)
        return f"{columns[0].source}, column {names}, row {row}: {shown}"

    def refuse(self, columns: Sequence[Column], bad: np.ndarray, problem: str) -> None:
        """Raise an error about the first of the rows marked `bad`, if there is one."""
        if count := int(bad.sum()):
            others = f" ({count:,} rows in all)" if count > 1 else ""
            raise HetlabError(f"{self.cell(columns, int(bad.argmax()))}{others} {problem}")

    def narrowed(self, names: Sequence[str]) -> Iterator[tuple[str, "Table"]]:
        """Each name, with a table of the same rows that has its column and few others.

        Planning a query takes time in proportion to the table's width, whatever it selects.
        """
        for start in range(0, len(names), _NARROW):
            batch, table = names[start : start + _NARROW], self
            if len(self.columns) > _NARROW:
                columns = list({self[name].sql: self[name] for name in batch}.values())
                kept = {self.row, *(sql for each in columns for sql in (each.sql, each.row))}
                stored = self.db.store(f"SELECT {', '.join(kept)} FROM {self.sql}")
                table = replace(self, sql=stored, columns=columns)
            yield from ((name, table) for name in batch)
            if table is not self:
                self.db.run(f"DROP TABLE {table.sql}")

    def where(self, condition: str, *parameters: Any) -> "Table":
        query = f"SELECT * FROM {self.sql} WHERE {condition} ORDER BY {self.row}"
        return replace(self, sql=self.db.store(query, *parameters))

    def partition(self, rows: Rows, strict: bool) -> tuple["Table", "Table | None"]:
        """The rows that pass the `keep` and `exclude` filters, and those that do not.

        `strict` refuses a value that no row has: misspelt, it would let held-out rows through.
        """
        tests, parameters = [], []
        for prefix, filters in (("", rows.keep), ("NOT ", rows.exclude)):
            for name, values in filters.items():
                tests.append(f"{prefix}list_contains(?::VARCHAR[], coalesce({self[name].sql}, ''))")
                parameters.append([unicodedata.normalize("NFC", value) for value in values])
                if strict:
                    self._refuse_absent(self[name], parameters[-1])
        if not tests:
            return self, None
        passes = " AND ".join(tests)
        return self.where(passes, *parameters), self.where(f"NOT ({passes})", *parameters)

    def _refuse_absent(self, column: Column, values: list[str]) -> None:
        query = f"SELECT DISTINCT coalesce({column.sql}, '') FROM {self.sql} ORDER BY ALL"
        present = self.db.arrays(query)[0].tolist()
        for value in sorted(set(values) - {"", *present}):
            raise absent_value(column, value, present)


def absent_value(column: Column, value: str, present: Collection[str]) -> HetlabError:
    nearest = difflib.get_close_matches(value, itertools.islice(present, 10_000), 10, cutoff=0)
    error = unknown("value", value, nearest)
    return HetlabError(f"{column.source}, column {column.name!r}: {error}")


def stem(source: Source) -> str:
    """What a table is called: its sheet, or its file without the extension."""
    if source.sheet or not source.file:
        return source.sheet or ""
    return Path(re.sub(r"(?i)\.gz$", "", source.file.name)).stem


def spellings(name: str, source: Source) -> set[str]:
    """The plain names by which graph.yaml can ask for a column of this table."""
    return {plain_name(name), plain_name(f"{stem(source)}.{name}")}
