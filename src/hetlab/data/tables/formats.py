"""Reading one CSV, TSV, Parquet or xlsx file into columns of text."""

import csv
import glob
import gzip
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
from python_calamine import CalamineError, CalamineWorkbook

from hetlab.data.tables.spec import Source
from hetlab.data.tables.table import Column, Database, Table, fresh_name, plain_name, spellings
from hetlab.errors import HetlabError, unknown

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
MAX_FILE_BYTES = 50 * 2**30
MAX_WORKBOOK_BYTES = 4 * 2**30
MAX_ROWS = 10**9
MAX_COLUMNS = 20_000
HEADER_ROWS = 30
"""The header is among a file's first rows."""

_READ_ERRORS = duckdb.Error, CalamineError, zipfile.BadZipFile, zlib.error, OSError, EOFError
_CSV = """header = false, all_varchar = true, quote = '"', escape = '"', comment = ''"""


@dataclass
class _Scan:
    """A file opened for reading, from its first row on."""

    function: str
    path: Path
    cells: list[str]
    header: list[str]
    header_row: int
    """How many of the scanned rows are not data."""
    first_row: int
    """The row number that users know the first scanned row by."""
    number_columns: Collection[int] = ()
    separator: str = ""
    tidy: bool = False
    """Whether it is known that no cell needs trimming or Unicode normalisation."""


def read_table(db: Database, source: Source, wanted: Collection[str] | None = None) -> Table:
    """Those of the `wanted` columns (by default, all) that a file has, without its empty rows."""
    path = check_file(source)
    plain = {plain_name(name) for name in wanted or ()}
    openers = {".parquet": _open_parquet, ".xlsx": _open_workbook}
    with _readable(source):
        scan = openers.get(path.suffix.lower(), _open_text)(db, path, source, plain)
        _limit(source, "columns", len(scan.cells), MAX_COLUMNS)
        row = fresh_name()
        columns = {
            i: Column(name, fresh_name(), row, source, scan.separator, i in scan.number_columns)
            for i, name in enumerate(scan.header)
            if name and (wanted is None or spellings(name, source) & plain)
        }
        clean = "{}" if scan.tidy else "nullif(trim(nfc_normalize({})), '')"
        cleaned = [clean.format(cell) for cell in scan.cells]
        selected = [f"{cleaned[i]} AS {column.sql}" for i, column in columns.items()]
        others = [cell for i, cell in enumerate(cleaned) if i not in columns]
        loaded = [column.sql for column in columns.values()]
        filled = f"coalesce({', '.join(loaded + others)}) IS NOT NULL AS filled"
        stored = db.store(
            f"SELECT {', '.join([*loaded, filled])} "
            f"FROM (SELECT {', '.join(['*', *selected])} FROM {scan.function})",
            glob.escape(str(scan.path)),
        )
    if scan.path != path:
        scan.path.unlink()
    rows = (
        f"(SELECT * EXCLUDE (filled), rowid + {scan.first_row} AS {row} FROM {stored} "
        f"WHERE filled AND rowid >= {scan.header_row})"
    )
    return Table(db, rows, row, source, list(columns.values()), list(filter(None, scan.header)))


def check_file(source: Source) -> Path:
    """The path of a file that exists and is within the size limit."""
    if source.file is None or not source.file.is_file():
        raise HetlabError(f"The file {source.file} does not exist.")
    _limit(source, "bytes", source.file.stat().st_size, MAX_FILE_BYTES)
    return source.file


def sheet_names(path: Path) -> list[str]:
    """The sheets of a workbook that hold anything."""
    with _readable(Source(file=path)), _workbook(path) as book:
        return [name for name in book.sheet_names if _may_hold(book, name, set())]


def _limit(source: Source, unit: str, size: int, limit: int) -> None:
    if size > limit:
        raise HetlabError(f"{source} has {size:,} {unit}; the limit is {limit:,}.")


@contextmanager
def _readable(source: Source) -> Iterator[None]:
    """Report what the libraries cannot read as the user's to fix."""
    try:
        yield
    except UnicodeError as error:
        raise HetlabError(
            f"{source} is not {source.encoding} text ({error}). Set `encoding`: Excel on Windows "
            "saves CSV as cp1252, and Unicode text as utf-16."
        ) from None
    except _READ_ERRORS as error:
        cause = re.split(r"Possible (?:fixes|Solution)|The search space|LINE 1", str(error))[0]
        cause = " ".join(line[:200] for line in cause.splitlines()[:8] if line)
        raise HetlabError(f"{source} cannot be read. {cause.strip()}") from None


def _open_text(db: Database, path: Path, source: Source, wanted: set[str]) -> _Scan:
    # DuckDB wants UTF-8 with one kind of line end, and takes a line of spaces for a short row.
    copy, tidy = db.scratch / fresh_name(), True
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        opener(path, "rt", encoding=source.encoding) as text,
        copy.open("w", encoding="utf-8", newline="") as out,
    ):
        while chunk := text.read(2**20) + text.readline(2**22):
            out.write(re.sub(r"\n +(?=\n|\Z)", "\n", chunk) if " " in chunk else chunk)
            tidy = tidy and chunk.isascii() and " " not in chunk
            _limit(source, "or more bytes of text", out.tell(), MAX_FILE_BYTES)
    if not copy.stat().st_size:
        raise HetlabError(f"{source} is empty.")
    sniff = f"SELECT Delimiter, SkipRows, len(Columns) FROM sniff_csv(?, {_CSV})"
    (dialect,) = db.run(sniff, glob.escape(str(copy))).fetchall()
    return replace(_open_csv(db, copy, source, wanted, dialect), tidy=tidy)


def _open_csv(
    db: Database, path: Path, source: Source, wanted: set[str], dialect: tuple[str, int, int]
) -> _Scan:
    separator, skipped, width = dialect
    pattern = glob.escape(str(path))
    _limit(source, "columns", width, MAX_COLUMNS)
    function = _csv_function(separator, skipped, width)
    top = db.run(f"FROM {function} LIMIT {HEADER_ROWS}", pattern).fetchall()
    rows = [[(cell or "").strip() for cell in row] for row in top]
    if not any(map(any, rows)):
        raise HetlabError(f"{source} has no header in its first {HEADER_ROWS} rows.")
    # A spreadsheet pads a title to the table's width, so the header is known by its names.
    widest = max(sum(map(bool, row)) for row in rows)
    header = max(
        rows,
        key=lambda row: (
            len(wanted.intersection(map(plain_name, row))),
            sum(map(bool, row)) > max(1, widest // 2) or sum(map(bool, row)) == widest,
        ),
    )
    if width == 1 and plain_name(header[0]) not in wanted:
        _refuse_ragged_rows(db, pattern, [row[0] for row in rows])
    cells = [f"c{i}" for i in range(width)]
    return _Scan(function, path, cells, header, rows.index(header) + 1, skipped + 1, (), separator)


def _csv_function(separator: str, skipped: int, width: int) -> str:
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
    return (
        f"read_csv(?, {_CSV}, auto_detect = false, hive_partitioning = false, skip = {skipped}, "
        f"delim = chr({ord(separator)}), columns = {{{columns}}})"
    )


def _refuse_ragged_rows(db: Database, pattern: str, lines: list[str]) -> None:
    """Rows of unequal length look like one column. Have DuckDB name the row at fault."""
    for skipped, line in enumerate(lines):
        if line.count(separator := max(",;\t", key=line.count)):
            function = _csv_function(separator, skipped, line.count(separator) + 1)
            db.run(f"SELECT max(COLUMNS(*)) FROM {function}", pattern).fetchall()
            return


def _open_parquet(db: Database, path: Path, source: Source, wanted: set[str]) -> _Scan:
    pattern = glob.escape(str(path))
    count = db.run("SELECT num_rows FROM parquet_file_metadata(?)", pattern).fetchall()[0][0]
    _limit(source, "rows", count, MAX_ROWS)
    function = "read_parquet(?, hive_partitioning = false)"
    schema = db.run(f"DESCRIBE FROM {function}", pattern).fetchall()
    names, types = [row[0].strip() for row in schema], [row[1] for row in schema]
    numbers = [i for i, kind in enumerate(types) if re.fullmatch(r"FLOAT|DOUBLE|DECIMAL.*\)", kind)]
    cells = [f"c{i}::VARCHAR" for i in range(len(names))]
    for i, kind in enumerate(types):
        if kind.endswith("]"):
            cells[i] = f"array_to_string(c{i}, '|')"
        elif i in numbers:
            # A whole number is written without ".0", so that it matches the same id in a CSV.
            cells[i] = (
                f"CASE WHEN isnan(c{i}) THEN NULL WHEN c{i} = trunc(c{i}) AND abs(c{i}) < 1e30 "
                f"THEN c{i}::HUGEINT::VARCHAR ELSE c{i}::VARCHAR END"
            )
    aliases = ", ".join(f"c{i}" for i in range(len(names)))
    return _Scan(f"{function} AS file({aliases})", path, cells, names, 0, 1, numbers)


def _workbook(path: Path) -> CalamineWorkbook:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    _limit(Source(file=path), "bytes when unpacked", size, MAX_WORKBOOK_BYTES)
    return CalamineWorkbook.from_path(path)


def _may_hold(book: CalamineWorkbook, name: str, wanted: set[str]) -> bool:
    """Whether a sheet's top rows have any of the wanted names or, with none wanted, anything."""
    top = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=HEADER_ROWS)
    cells = {plain_name(_cell_text(cell)) for row in top for cell in row}
    return bool(cells & wanted if wanted else cells)


def _cell_text(cell: object) -> str:
    whole = isinstance(cell, float) and cell.is_integer()
    return f"{cell:.0f}" if whole else str(cell).replace("\r", "")


def _open_workbook(db: Database, path: Path, source: Source, wanted: set[str]) -> _Scan:
    with _workbook(path) as book:
        if source.sheet and source.sheet not in book.sheet_names:
            raise HetlabError(f"{path.name}: {unknown('sheet', source.sheet, book.sheet_names)}")
        sheets = [source.sheet] if source.sheet else book.sheet_names
        if len(sheets) > 1:
            sheets = [name for name in sheets if _may_hold(book, name, wanted)] or sheets
        if len(sheets) > 1:
            raise HetlabError(f"{source} has several sheets. Set `sheet` to one of {sheets}.")
        sheet = book.get_sheet_by_name(sheets[0], load_merged_cells=True)
    rows = sheet.to_python(skip_empty_area=False)
    if not rows:
        raise HetlabError(f"{source} is empty.")
    # A cell that is merged down over several rows holds for each of them.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            row[left] = rows[top][left]
    copy = db.scratch / fresh_name()
    with copy.open("w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerows(map(_cell_text, row) for row in rows)
    scan = _open_csv(db, copy, source, wanted, (",", 0, len(rows[0])))
    scan.separator = ""
    scan.number_columns = [
        i
        for i, cells in enumerate(zip(*rows[scan.header_row :], strict=True))
        if any(isinstance(cell, float) and not cell.is_integer() for cell in cells)
    ]
    return scan
