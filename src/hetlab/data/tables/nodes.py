"""The nodes of one type: their rows, their ids, and the tables joined to them."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hetlab.data.tables.formats import read_table
from hetlab.data.tables.spec import Join, Node, Target
from hetlab.data.tables.table import Column, Database, Table, fresh_name
from hetlab.errors import HetlabError

log = logging.getLogger(__name__)

UNKNOWN, FILTERED, BLANK = -1, -2, -3
"""In place of a node's index: no such id, an id that a filter removed, an empty cell."""


@dataclass
class Nodes:
    name: str
    id: list[str]
    """The id columns; none if each row is a node."""
    table: Table
    removed: Table | None = None

    @property
    def ids(self) -> dict[str, list[str]]:
        if not self.id:
            return {"row": self.table.fetch(f"{self.table.row}::VARCHAR")[0].tolist()}
        return {name: self.table.text(name) for name in self.id}

    @cached_property
    def index(self) -> str:
        """A table from ids (k0, k1, ...) to `node`."""
        keys = _aliased(self.table, self.id)
        query = f"SELECT {keys}, (row_number() OVER () - 1)::INT AS node FROM {self.table.sql}"
        if self.removed is not None:
            query += (
                f" UNION ALL SELECT *, {FILTERED} FROM (SELECT {keys} FROM {self.removed.sql} "
                f"EXCEPT SELECT {keys} FROM {self.table.sql})"
            )
        return self.table.db.store(query)

    def order_by_id(self) -> np.ndarray:
        """The nodes in an order that does not depend on that of the rows."""
        if not self.id:
            return np.arange(len(self.table))
        query = f"SELECT * FROM {self.index} WHERE node >= 0 ORDER BY ALL"
        return self.table.db.arrays(f"SELECT node FROM ({query})")[0]

    def attach(self, other: Table, join: Join | Target) -> None:
        """Add the columns of a table that has these nodes' ids."""
        columns = join.id or self.id
        if not self.id or len(columns) != len(self.id):
            raise HetlabError(
                f"{other.source} is joined by the id of {self.name!r}, which is {self.id}; "
                "its `id` must have as many columns, and at least one."
            )
        check_key(other, columns)
        (found,) = locate(other, [(self, columns)])
        report_unknown(other, columns, found, self, join.unknown_ids)
        self.table = left_join(self.table, self.id, other, columns)


def read_nodes(db: Database, name: str, spec: Node, wanted: Collection[str], strict: bool) -> Nodes:
    """The nodes in a file, with those of the `wanted` columns that it or its joins have."""
    keys = [column for join in spec.join for column in join.by + join.id]
    wanted = {*wanted, *spec.id, *spec.keep, *spec.exclude, *keys}
    nodes = Nodes(name, spec.id, read_table(db, spec, wanted))
    filters = [*spec.keep, *spec.exclude]
    filtered = False
    for join in [*spec.join, None]:
        # Filter as soon as the columns are there, so that unwanted rows raise no errors.
        if not filtered and (join is None or all(map(nodes.table.find, filters))):
            table, removed = nodes.table.partition(spec, strict)
            nodes, filtered = Nodes(name, spec.id, table, removed), True
            check_key(table, spec.id)
            _refuse_totals_row(table, spec.id)
        if join and join.by:
            nodes.table = _look_up(nodes.table, read_table(db, join, wanted), join)
        elif join:
            check_key(nodes.table, spec.id)
            nodes.attach(read_table(db, join, wanted), join)
    return nodes


def gather_nodes(name: str, spec: Node, mentions: Sequence[tuple[Table, list[str]]]) -> Nodes:
    """The nodes of a type without a file: every id that the given columns mention, sorted."""
    db, row = mentions[0][0].db, fresh_name()
    columns = [Column(column, fresh_name(), row, spec) for column in spec.id]
    every = " UNION ALL ".join(
        f"SELECT {_aliased(table, names)} FROM {table.sql} WHERE NOT ({_blank(table, names)})"
        for table, names in mentions
    )
    keys = ", ".join(f"k{i} AS {column.sql}" for i, column in enumerate(columns))
    distinct = db.store(f"SELECT DISTINCT {keys} FROM ({every}) ORDER BY ALL")
    table = Table(db, f"(SELECT *, rowid AS {row} FROM {distinct})", row, spec, columns, spec.id)
    return Nodes(name, spec.id, table)


def check_key(table: Table, names: Sequence[str]) -> None:
    """Refuse empty and repeated ids."""
    if not names:
        return
    columns = [table[name] for name in names]
    table.refuse(columns, table.fetch(_blank(table, names))[0], "is an empty id.")
    key = ", ".join(column.sql for column in columns)
    if table.db.run(f"SELECT 1 FROM {table.sql} GROUP BY {key} HAVING count(*) > 1").fetchall():
        first, row = table.db.arrays(
            f"SELECT min({table.row}) OVER (PARTITION BY {key}) AS first, {table.row} "
            f"FROM {table.sql} ORDER BY {table.row}"
        )
        repeats = first != row
        table.refuse(
            columns,
            repeats,
            f"is a duplicate of the id in row {first[repeats][0]}. Remove one, or list all the "
            "columns of the key under `id`.",
        )


def _refuse_totals_row(table: Table, names: Sequence[str]) -> None:
    """A last row that is called Total would otherwise pass for a node."""
    if not names:
        return
    key = table[names[0]]
    (totals,) = table.fetch(
        f"{table.row} = (SELECT max({table.row}) FROM {table.sql}) "
        f"AND regexp_full_match({key.sql}, '(?i)(grand )?(totals?|sum):?')"
    )
    problem = "looks like a row of totals. List it under `exclude` or, if it is a node, move it up."
    table.refuse([key], totals, problem)


def locate(table: Table, ends: Sequence[tuple[Nodes, Sequence[str]]]) -> np.ndarray:
    """For each end (a node type, and the columns with its ids), the node that every row names."""
    found, joins = [], []
    for end, (nodes, names) in enumerate(ends):
        same = " AND ".join(f"{table[name].sql} = e{end}.k{i}" for i, name in enumerate(names))
        joins.append(f"LEFT JOIN {nodes.index} AS e{end} ON {same}")
        absent = f"CASE WHEN {_blank(table, names)} THEN {BLANK} ELSE {UNKNOWN} END"
        found.append(f"coalesce(e{end}.node, {absent}) AS end{end}")
    rows, *indices = table.db.arrays(
        f"SELECT {table.row}::INT, {', '.join(found)} FROM {table.sql} {' '.join(joins)}"
    )
    # A join returns rows in any order. Row numbers are distinct, so they sort in linear time.
    places = rows - np.intp(rows.min(initial=np.iinfo(rows.dtype).max))
    if places.max(initial=-1) >= len(rows):
        taken = np.zeros(places.max() + 1, dtype=bool)
        taken[places] = True
        places = taken.cumsum()[places] - 1
    ordered = np.empty((len(ends), len(rows)), dtype=np.int64)
    for target, index in zip(ordered, indices, strict=True):
        target[places] = index
    return ordered


def report_unknown(
    table: Table, names: Sequence[str], found: np.ndarray, nodes: Nodes, policy: str
) -> None:
    """Refuse rows that name an id which `nodes` lacks, or say that they are dropped."""
    bad = found == UNKNOWN
    if not bad.any():
        return
    columns = [table[name] for name in names]
    problem = f"is not an id of {nodes.name!r} in {nodes.table.source}."
    if policy == "error":
        table.refuse(columns, bad, f"{problem} Set `unknown_ids: drop` to leave such rows out.")
    first = table.cell(columns, int(bad.argmax()))
    log.warning(f"Dropped {bad.sum():,} rows with unknown ids. The first: {first} {problem}")


def _look_up(table: Table, other: Table, join: Join) -> Table:
    """Add the columns of the row in `other` that each row refers to."""
    columns = join.id or join.by
    if len(columns) != len(join.by):
        raise HetlabError(f"{join}: `id` must have as many columns as `by`, not {columns}.")
    check_key(other, columns)
    referred = Nodes(str(join), columns, other)
    (found,) = locate(table, [(referred, join.by)])
    bad = found == UNKNOWN
    if join.unknown_ids == "error":
        problem = f"is not in {join}. Set `unknown_ids: drop` on the join to leave its cells empty."
        table.refuse([table[name] for name in join.by], bad, problem)
    elif bad.any():
        log.warning(f"{bad.sum():,} rows of {table.source} find no row in {join}.")
    return left_join(table, join.by, other, columns)


def left_join(table: Table, names: Sequence[str], other: Table, keys: Sequence[str]) -> Table:
    pairs = zip(names, keys, strict=True)
    same = " AND ".join(f"{table[name].sql} = {other[key].sql}" for name, key in pairs)
    joined = table.db.store(
        f"SELECT * FROM {table.sql} LEFT JOIN {other.sql} ON {same} ORDER BY {table.row}"
    )
    added = [column for column in other.columns if column not in map(other.find, keys)]
    header = list(dict.fromkeys(table.header + other.header))
    return replace(table, sql=joined, columns=table.columns + added, header=header)


def gather_lists(table: Table, label: str, separator: str = "|") -> Table:
    """Rows that differ only in their label become one row, which lists those labels."""
    cell = table[label].sql
    others = ", ".join(column.sql for column in table.columns if column.sql != cell)
    gathered = table.db.store(
        f"SELECT * FROM (SELECT min({table.row}) AS first, {others}, "
        f"string_agg(DISTINCT {cell}, ? ORDER BY {cell}) AS {cell} "
        f"FROM {table.sql} GROUP BY {others}) ORDER BY first",
        separator,
    )
    return replace(table, sql=f"(SELECT * RENAME (first AS {table.row}) FROM {gathered})")


def _aliased(table: Table, names: Sequence[str]) -> str:
    return ", ".join(f"{table[name].sql} AS k{i}" for i, name in enumerate(names))


def _blank(table: Table, names: Sequence[str]) -> str:
    return " OR ".join(f"{table[name].sql} IS NULL" for name in names)
