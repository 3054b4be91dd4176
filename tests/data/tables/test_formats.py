import datetime
import gzip

import pytest
import xlsxwriter

from hetlab.data.tables import formats
from hetlab.data.tables.spec import Source
from hetlab.data.tables.table import database
from hetlab.errors import HetlabError
from tests.support.tables import item_spec, items, read, write_parquet, write_workbook

CLEAN = "id,full name,note\n007,Zoë,x\nNA,Al,\n#3,'t Hart,y\n"
CELLS = {"id": ["007", "NA", "#3"], "full name": ["Zoë", "Al", "'t Hart"], "note": ["x", "", "y"]}
SAVED_AS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "decomposed accents": CLEAN.replace("ë", "e\u0308"),
    "header case": CLEAN.replace("id,full name", "ID, Full_Name "),
    "empty rows": CLEAN.replace("\nNA", "\n\n,,\n  \nNA") + ",,\n\n",
    "title": "People, March\n\n" + CLEAN,
    "padded title": "People,,\nExported,2024,\n,,\n" + CLEAN,
    "bom and title": "\ufeffPeople\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "unnamed index": ",id,full name,note\n0,007,Zoë,x\n1,NA,Al,\n2,#3,'t Hart,y\n",
}


def read_columns(path, names=None):
    with database() as db:
        table = formats.read_table(db, Source(file=path), names)
        return {name: table.text(name) for name in names or table.header}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_columns(tmp_path / "t.csv", list(CELLS)) == CELLS


def test_header_is_found_without_knowing_its_names(tmp_path):
    (tmp_path / "t.csv").write_text("People,,\n,,\n" + CLEAN, encoding="utf-8")
    assert read_columns(tmp_path / "t.csv") == CELLS


def test_quoted_empty_cells_are_empty(tmp_path):
    (tmp_path / "t.csv").write_text('a,b\n"1",""\n"",""\n')
    assert read_columns(tmp_path / "t.csv") == {"a": ["1"], "b": [""]}


def test_gzip(tmp_path):
    (tmp_path / "t.TSV.GZ").write_bytes(gzip.compress(SAVED_AS["tabs"].encode()))
    assert read_columns(tmp_path / "t.TSV.GZ") == CELLS


def test_quotes_that_first_appear_late(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + "1,x\n" * 30_000 + '2,"y,\n""z"""\n')
    assert read_columns(tmp_path / "t.csv")["b"][-2:] == ["x", 'y,\n"z"']


def test_names_and_paths_stay_text(tmp_path):
    folder = tmp_path / "year=2024" / "it's [a]*"
    folder.mkdir(parents=True)
    name = "a\"; DROP TABLE x; --'?"
    quoted = name.replace('"', '""')
    write_parquet(folder / "t[1].parquet", f'SELECT 1 AS "{quoted}"')
    write_parquet(folder / "t1.parquet", "SELECT 2 AS other")
    assert read_columns(folder / "t[1].parquet") == {name: ["1"]}


def test_stored_numbers_read_as_their_digits(tmp_path):
    write_parquet(
        tmp_path / "t.parquet",
        "SELECT 7::DOUBLE a, 7::DECIMAL(9, 2) b, 9007199254740993 c, 1e15::DOUBLE d, "
        "'nan'::DOUBLE e, 0.5::FLOAT f, ['x', 'y'] g",
    )
    cells = [cell for (cell,) in read_columns(tmp_path / "t.parquet").values()]
    assert cells == ["7", "7", "9007199254740993", "1000000000000000", "", "0.5", "x|y"]


def test_workbook(tmp_path):
    day = datetime.date(2024, 2, 1)
    rows = [["Report"], [], ["id", "day", "note"], [7, day, 'a,"b"\nc'], [], ["007", None, 1.5]]
    write_workbook(tmp_path / "t.xlsx", data=rows, empty=[])
    assert read_columns(tmp_path / "t.xlsx") == {
        "id": ["7", "007"],
        "day": ["2024-02-01", ""],
        "note": ['a,"b"\nc', "1.5"],
    }


def test_merged_cells(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B1:C1", "Report")
        sheet.write_column("B2", ["id", "a", "b"])
        sheet.write("C2", "team")
        sheet.merge_range("C3:C4", "red")
    assert read_columns(tmp_path / "t.xlsx") == {"id": ["a", "b"], "team": ["red", "red"]}


def test_sheet_is_chosen_not_guessed(tmp_path):
    write_workbook(tmp_path / "t.xlsx", notes=[["Read me"]], data=items(2))
    assert read_columns(tmp_path / "t.xlsx", ["id"]) == {"id": ["n0", "n1"]}
    write_workbook(tmp_path / "t.xlsx", old=items(10), new=items(12, size=lambda i: 1.234 + i))
    graph = item_spec("numeric: size, decimal: ',', SHEET").replace("items.csv", "t.xlsx")
    with pytest.raises(HetlabError, match=r"several sheets.*\['old', 'new'\]"):
        read(tmp_path, graph=graph.replace("SHEET", ""))
    data = read(tmp_path, graph=graph.replace("SHEET", "sheet: new"))
    assert data["item"].num_nodes == 12
    assert data.encoding["nodes"]["item"]["columns"][0]["centre"] < 13


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_the_setting(tmp_path, encoding):
    text = "id,label\n" + "".join(f"{i},{'é€'[i % 2]}\n" for i in range(10))
    (tmp_path / "items.csv").write_text(text, encoding=encoding)
    with pytest.raises(HetlabError, match=r"items\.csv is not utf-8.*Set `encoding`"):
        read(tmp_path, graph=item_spec())
    data = read(tmp_path, graph=item_spec(rest=f"read: {{encoding: {encoding}}}"))
    assert data.classes == ["é", "€"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"a,b\n1,2\n3,4,5\n6,7\n", r"Line: 3.*3,4,5"),
        ("t.csv", b"a,b,c\n1,2,3\n4,5\n6,7,8\n", r"Line: 3.*4,5"),
        ("t.csv", b"a,b\n" + b"1,2\n" * 30_000 + b"3,4,5\n", r"Line: 30002.*3,4,5"),
        ("t.csv", b'a,b\n1,"2\n3,4\n', "unterminated quote"),
        ("t.csv", b"a,a\n1,2\n", "two columns called 'a'"),
        ("t.csv.gz", gzip.compress(b"a,b\n1,2\n")[:-6], "cannot be read"),
        ("t.parquet", b"a,b\n1,2\n" * 9, "cannot be read"),
        ("t.xlsx", b"a,b\n1,2\n", "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(HetlabError, match=f"{name}.*{message}"):
        read_columns(tmp_path / name, ["a"])


def test_size_limit_holds_for_packed_text_too(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_FILE_BYTES", 1000)
    text = b"a,b\n" * 1000
    for name, content in {"t.csv": text, "t.csv.gz": gzip.compress(text)}.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(HetlabError, match="the limit is 1,000"):
            read_columns(tmp_path / name)
