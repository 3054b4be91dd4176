"""Numbers, dates and lists from their text.

A column is read in every convention (decimal point or comma, day or month first). Its own cells
usually leave one. If they leave two that disagree, the file's other columns decide, then the
convention seen in training, and failing that the user is asked.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from hetlab.data.tables.table import Column, Table

MISSING = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", "?", "-", ".", "\\n")
"""What stands for a missing number or date, in any letter case."""

Memory = dict[str, str]
"""The conventions that columns were seen to use, kept from training for prediction."""


def _number(cell: str, decimal: str) -> str:
    thousands = "," if decimal == "." else "."
    spacers = f"[{thousands} \u00a0\u202f''’]"
    grouped = rf"[+-]?[1-9]\d{{0,2}}((,\d\d)*{spacers}\d{{3}})+([{decimal}]\d*)?"
    plain = cell if decimal == "." else f"replace(replace({cell}, '.', 'x'), ',', '.')"
    ungrouped = f"replace(regexp_replace({cell}, '{spacers}', '', 'g'), ',', '.')"
    return f"""coalesce(
        CASE WHEN NOT contains({cell}, '_') THEN try_cast({plain} AS DOUBLE) END,
        CASE WHEN regexp_full_match({cell}, '{grouped}') THEN try_cast({ungrouped} AS DOUBLE) END,
        CASE lower({cell}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END)"""


_DATE_ORDERS = {
    "day_first": ("%d %m %y", "%d %m %Y"),
    "month_first": ("%m %d %y", "%m %d %Y"),
    "year_first": ("%y %m %d",),
}
_NAMED_MONTHS = tuple(
    layout.replace("M", month).replace("Y", year)
    for layout in ("%d M Y", "M %d Y", "%dMY")
    for month in ("%b", "%B")
    for year in ("%y", "%Y")
)
_TIMES = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_TIME = r"\s+(\d\d?:\d\d.*)"
_WEEKDAY = "^(?i:(mon|tue|wed|thu|fri|sat|sun)[a-z]*)"
_UNIT = r"^[+-]?\p{Sc}|[\p{Sc}%]$"
_SPREADSHEET_DAYS_TO_1970 = 25569


def _date(cell: str, order: str) -> str:
    """Seconds since 1970."""
    bare = f"regexp_replace({cell}, '{_WEEKDAY}|{_TIME}', '', 'g')"
    day = rf"trim(regexp_replace({bare}, '[-/.,\s]+', ' ', 'g'))"
    clock = f"coalesce(nullif(regexp_extract({cell}, '{_TIME}', 1), ''), '0:00')"
    time = f"epoch(try_strptime({clock}, {list(_TIMES)})::TIME)"
    iso = rf"regexp_replace({cell}, '^(\d{{4}})[/.](\d+)[/.]', '\1-\2-')"
    return rf"""CASE
        WHEN regexp_matches({cell}, '^\d{{4}}[-/.]\d+[-/.]\d')
            THEN epoch(try_cast({iso} AS TIMESTAMPTZ))
        WHEN regexp_full_match({cell}, '\d{{4}}([-/]\d\d?)?|\d{{8}}')
            THEN epoch(try_strptime({day}, ['%Y', '%Y %m', '%Y%m%d']))
        WHEN regexp_full_match({cell}, '\d{{5}}([.,]\d+)?')
            THEN round((replace({cell}, ',', '.')::DOUBLE - {_SPREADSHEET_DAYS_TO_1970}) * 86400)
        WHEN regexp_full_match({cell}, '\d{{9,10}}') THEN {cell}::DOUBLE
        WHEN regexp_full_match({cell}, '\d{{12,13}}') THEN {cell}::DOUBLE / 1000
        WHEN regexp_matches({cell}, '^\d+[-/. ]+\d')
            THEN epoch(try_strptime({day}, {list(_DATE_ORDERS[order])})) + {time}
        WHEN regexp_matches({cell}, '\d\d')
            THEN epoch(try_strptime({day}, {[*_NAMED_MONTHS, "%b %Y", "%B %Y"]})) + {time} END"""


@dataclass(frozen=True)
class Notation:
    noun: str
    setting: str
    conventions: tuple[str, str]
    sql: Callable[[str, str], str]


NUMBERS = Notation("a number", "decimal", (".", ","), _number)
DATES = Notation("a date", "date_order", ("day_first", "month_first"), _date)


def readings(table: Table, column: Column, notation: Notation) -> dict[str, np.ma.MaskedArray]:
    """The column in each possible convention: NaN if missing, masked if it cannot be read."""
    given = getattr(column.source, notation.setting)
    if notation is NUMBERS and column.stores_numbers:
        given = "."
    conventions = [given] if given else notation.conventions
    missing = f"{column.sql} IS NULL OR list_contains($1, lower({column.sql}))"
    markers = [*MISSING, *(marker.lower() for marker in column.source.missing)]

    def read(cell: str) -> dict[str, np.ma.MaskedArray]:
        cases = (
            f"CASE WHEN {missing} THEN 'NaN'::DOUBLE ELSE {notation.sql(cell, each)} END"
            for each in conventions
        )
        values = table.fetch(*cases, parameters=[markers])
        return dict(zip(conventions, map(np.ma.asarray, values), strict=True))

    found = read(column.sql)
    if notation is NUMBERS and all(map(np.ma.is_masked, found.values())):
        # A spreadsheet saves a cell as it is shown. Two units in a column cannot be compared.
        units = table.db.run(
            f"SELECT DISTINCT trim(regexp_extract({column.sql}, '{_UNIT}'), '+-') FROM {table.sql} "
            rf"WHERE NOT ({missing}) AND regexp_matches({column.sql}, '\d')",
            markers,
        ).fetchall()
        if len(units) == 1 and (unit := units[0][0]):
            found = read(rf"regexp_replace({column.sql}, '\p{{Zs}}*[\p{{Sc}}%]\p{{Zs}}*', '')")
            found = {key: values * (0.01 if unit == "%" else 1) for key, values in found.items()}
    return found


def parse(
    table: Table, names: Sequence[str], notation: Notation, memory: Memory | None = None
) -> dict[str, np.ndarray]:
    """Each named column as finite float64 values or NaN. What it learns is added to `memory`."""
    memory = {} if memory is None else memory
    columns = {name: table[name] for name in names}
    options = {
        name: _readable(each, columns[name], notation) for name, each in table.narrowed(names)
    }
    parsed = {}
    for name, column in columns.items():
        # A convention carries over only to the same kind of file: "1,234" between semicolons is
        # not the number that it is between commas.
        separator = column.separator if notation is NUMBERS else ""
        remembered_as = f"{notation.setting}{separator} {name}"
        first, *others = options[name].values()
        differs = (first != others[0]) & ~np.isnan(first) if others else None
        if differs is not None and not differs.any():
            parsed[name] = first
            continue
        convention = next(iter(options[name]))
        if differs is not None:
            proven = {
                next(iter(options[other]))
                for other in names
                if len(options[other]) == 1
                and columns[other].source is column.source
                and not columns[other].stores_numbers
            }
            usual = proven.pop() if len(proven) == 1 else memory.get(remembered_as)
            usual = usual if usual in options[name] else None
            convention = _decide(table, column, notation, differs, usual)
        memory[remembered_as] = convention
        parsed[name] = options[name][convention]
    for name, values in parsed.items():
        table.refuse([columns[name]], np.isinf(values), "is infinite. Empty the cell, or cap it.")
    return parsed


def _readable(table: Table, column: Column, notation: Notation) -> dict[str, np.ndarray]:
    """The readings that leave no cell unread."""
    found = readings(table, column, notation)
    table.refuse(
        [column],
        min(map(np.ma.getmaskarray, found.values()), key=np.count_nonzero),
        f"is not {notation.noun}, or is not written like the column's others. Correct it, list it "
        "under `missing`, or make the column `categorical`.",
    )
    return {key: values.data for key, values in found.items() if not np.ma.is_masked(values)}


def _decide(
    table: Table, column: Column, notation: Notation, differs: np.ndarray, usual: str | None
) -> str:
    """The convention of a column that reads without fault in both, to different values."""
    if usual:
        return usual
    # 1.234 is plain decimal notation, except in the semicolon files of decimal-comma countries.
    plain = notation is NUMBERS and column.separator != ";"
    if not plain or table.count(f"contains({column.sql}, ',')"):
        choices = " or ".join(f'`{notation.setting}: "{each}"`' for each in notation.conventions)
        problem = f"can be read in two ways. Set {choices} beside its `file`."
        table.refuse([column], differs, problem)
    return "."


def likely_separator(cells: Collection[str]) -> str | None:
    return next((mark for mark in "|;," if any(mark in cell for cell in cells)), None)


def split_list(cell: str, separator: str | None) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, cell.split(separator)))) if separator else (cell,)
