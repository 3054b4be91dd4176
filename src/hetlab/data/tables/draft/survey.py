"""What each table in a folder holds: the kind of each column, and a likely key."""

import re
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from hetlab.data.tables.formats import SUFFIXES, read_table, sheet_names
from hetlab.data.tables.nodes import gather_lists
from hetlab.data.tables.spec import Reading, Source
from hetlab.data.tables.table import Column, Database, Table, plain_name, stem
from hetlab.data.tables.values import DATES, NUMBERS, Notation, readings
from hetlab.errors import HetlabError, unknown

_SAMPLE_ROWS = 3000
FEW_VALUES = 50
_READABLE_SHARE = 0.9
"""A column this much of which reads as numbers holds numbers, with typing errors to correct."""
_MAX_KEY_COLUMNS = 4
_MAX_KEY_CANDIDATES = 7
_WHOLE = r"-?(0|[1-9]\d*)"
_ID_WORDS = {"id", "key", "code", "uuid", "guid", "sku", "ref"}


def words(name: str) -> list[str]:
    """`studentID`, `Student id` and `student_id` are all student, id."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def without_id_words(name: str) -> str:
    return "_".join(word for word in words(name) if word not in _ID_WORDS)


@dataclass
class Facts:
    """What is known of one column."""

    name: str
    filled: int
    distinct: int
    whole_numbers: bool
    plain_numbers: bool
    """Whether a cast reads every cell, which is far quicker than trying each notation."""
    kind: str | None = None
    note: str = ""
    """Why it has no kind."""

    @property
    def named_as_id(self) -> bool:
        return not _ID_WORDS.isdisjoint(words(self.name))


@dataclass(eq=False)
class Survey:
    table: Table
    rows: int
    columns: dict[str, Facts]
    key: list[str] = field(default_factory=list)
    label: str | None = None
    lists_labels: bool = False

    @property
    def name(self) -> str:
        return "_".join(words(stem(self.table.source))) or "table"

    @property
    def singular(self) -> str:
        return re.sub(r"(?<![siu])s$", "", re.sub(r"(?<=[^aeiouv])ies$", "y", self.name))

    def namesake(self, name: str) -> str | None:
        return next((each for each in self.columns if plain_name(each) == plain_name(name)), None)


def sample(table: Table, rows: int, size: int = _SAMPLE_ROWS) -> Table:
    if rows <= size:
        return table
    return table.where(f"hash({table.row}) % {rows} < {size}")


def survey_folder(db: Database, folder: Path, reading: Reading, label: str | None) -> list[Survey]:
    """Every table in the folder. Exactly one of them has the label."""
    if not folder.is_dir():
        raise HetlabError(f"{folder} is not a folder.")
    surveys = []
    for path in sorted(folder.iterdir()):
        # Excel keeps a lock file, ~$name.xlsx, beside an open workbook.
        if path.name.lower().endswith(SUFFIXES) and not path.name.startswith((".", "~$")):
            sheets = sheet_names(path) if path.suffix.lower() == ".xlsx" else []
            for sheet in sheets if len(sheets) > 1 else [None]:
                source = Source(file=path, sheet=sheet, **reading.model_dump())
                surveys.append(_survey(read_table(db, source)))
    if not surveys:
        raise HetlabError(f"{folder} holds no table. hetlab reads {', '.join(SUFFIXES)}.")
    _mark_label(surveys, label)
    for survey in surveys:
        survey.key = _key(survey, [other for other in surveys if other is not survey])
    return surveys


def with_label_lists(survey: Survey, key: list[str]) -> Survey:
    """A table with a row for each of a node's labels, as one with a row for each node."""
    gathered = _survey(gather_lists(survey.table, str(survey.label)))
    return replace(gathered, key=key, label=survey.label, lists_labels=True)


def _mark_label(surveys: list[Survey], label: str | None) -> None:
    if label is None:
        lines = [f"  {each.table.source}: {', '.join(each.columns)}" for each in surveys]
        raise HetlabError("\n".join(["Name the column to predict with --label COLUMN.", *lines]))
    holders = [(each, column) for each in surveys if (column := each.table.find(label))]
    if not holders:
        raise unknown("column", label, dict.fromkeys(name for s in surveys for name in s.columns))
    if len(holders) > 1:
        choices = " or ".join(f"--label {stem(c.source)}.{c.name}" for _, c in holders)
        raise HetlabError(f"Several tables have a column {label!r}. Write {choices}.")
    survey, column = holders[0]
    survey.label = column.name


def _survey(table: Table) -> Survey:
    rows = len(table)
    columns = {name: _facts(each, each[name], rows) for name, each in table.narrowed(table.header)}
    return Survey(table, rows, columns)


def _facts(table: Table, column: Column, rows: int) -> Facts:
    cells = f"(SELECT {table.row}, {column.sql} FROM {table.sql} WHERE {column.sql} IS NOT NULL)"
    ((filled, distinct, whole, plain),) = table.db.run(
        f"SELECT count(*), count(DISTINCT {column.sql}), "
        f"bool_and(regexp_full_match({column.sql}, '{_WHOLE}')), "
        rf"bool_and(regexp_full_match({column.sql}, '{_WHOLE}(\.\d+)?([eE][+-]?\d\d?)?')) "
        f"FROM {cells}"
    ).fetchall()
    points = column.separator != ";" and column.source.decimal != ","
    facts = Facts(column.name, filled, distinct, bool(whole), bool(whole or (plain and points)))
    facts.kind, facts.note = _kind(sample(replace(table, sql=cells), filled), column, facts, rows)
    return facts


def _kind(some: Table, column: Column, facts: Facts, rows: int) -> tuple[str | None, str]:
    if not facts.distinct or (facts.distinct == 1 and facts.filled == rows):
        return None, "is the same in every row"
    cells = some.text(column.name)
    coded = any(re.fullmatch(r"0\d+", cell) for cell in cells)
    # Dates can be stored as numbers: 45328 in a spreadsheet, 20240206, or seconds since 1970.
    dated = not {"date", "time", "timestamp", "at", "on"}.isdisjoint(words(column.name))
    dated &= all(re.match(r"\d{5}", cell) for cell in cells)
    notations = [("numeric", NUMBERS), ("datetime", DATES)]
    for kind, notation in [] if coded else notations[:: -1 if dated else 1]:
        if (notation is NUMBERS and facts.plain_numbers) or _reads_as(some, column, notation):
            return kind, ""
    repeats = facts.distinct <= max(facts.filled // 2, 2)
    length = np.mean([len(cell.split()) for cell in cells])
    long = length >= 3 or np.mean([len(cell.encode()) for cell in cells]) > 40
    if long and not (repeats and facts.distinct <= FEW_VALUES):
        return "text", ""
    if repeats:
        return "categorical", ""
    return None, "differs in nearly every row; list it under `text` if its words matter"


def _reads_as(table: Table, column: Column, notation: Notation) -> bool:
    for values in readings(table, column, notation).values():
        unread = np.ma.count_masked(values)
        read = np.count_nonzero(~np.isnan(values.compressed()))
        if read and read >= _READABLE_SHARE * (read + unread):
            return True
    return False


def _key(survey: Survey, others: list[Survey]) -> list[str]:
    """The fewest id-like columns that tell all rows apart."""
    full = [
        f for f in survey.columns.values() if f.filled == survey.rows and f.name != survey.label
    ]
    first = next(iter(survey.columns))
    named, likely = [], []
    for facts in full:
        wordlike = facts.kind in (None, "categorical")
        shared = any(other.namesake(facts.name) for other in others)
        if facts.named_as_id:
            named.append(facts.name)
        elif (wordlike and shared) or (facts.name == first and (wordlike or facts.whole_numbers)):
            likely.append(facts.name)
    # A table's own id, `order_id` in orders, comes before another's that happens to be unique.
    named.sort(key=lambda name: without_id_words(name) not in ("", survey.name, survey.singular))
    table = survey.table
    for candidates in (named, named + likely):
        for size in range(1, _MAX_KEY_COLUMNS + 1):
            for key in combinations(candidates[:_MAX_KEY_CANDIDATES], size):
                if np.prod([float(survey.columns[name].distinct) for name in key]) < survey.rows:
                    continue
                cells = ", ".join(table[name].sql for name in key)
                distinct = f"SELECT count(*) FROM (SELECT DISTINCT {cells} FROM {table.sql})"
                if table.db.run(distinct).fetchall()[0][0] == survey.rows:
                    return [name for name in survey.columns if name in key]
    # An id with a few duplicates is still the id, and training will name them.
    return [name for name in named[:1] if survey.columns[name].distinct > 0.9 * survey.rows]
