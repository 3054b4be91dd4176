"""Small table files for tests."""

import csv
import textwrap

import duckdb
import torch
import xlsxwriter

from hetlab.data.tables.reader import read_tables


def write(folder, **files):
    """Writes `graph` as graph.yaml and the others as NAME.csv, from text or from rows."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = folder / ("graph.yaml" if name == "graph" else f"{name}.csv")
        with path.open("w", encoding="utf-8", newline="") as file:
            if isinstance(content, str):
                file.write(textwrap.dedent(content).lstrip("\n"))
            else:
                csv.writer(file).writerows(content)
    return folder


def read(folder, encoding=None, **files):
    return read_tables(write(folder, **files), encoding)


def write_parquet(path, query):
    with duckdb.connect() as connection:
        connection.sql(query).write_parquet(str(path))


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)


def items(count=20, **columns):
    """Rows with an id, a label of two classes, and a column for each function of the row number."""
    columns = {"id": lambda i: f"n{i}", "label": lambda i: "ab"[i % 2]} | columns
    return [list(columns), *([cell(i) for cell in columns.values()] for i in range(count))]


def item_spec(node="", target="", rest=""):
    return (
        f"nodes:\n  item: {{file: items.csv, id: id, {node}}}\n{rest}\n"
        f"target: {{node: item, label: label, {target}}}\n"
    )


def ids(store):
    return ["+".join(key) for key in zip(*store.ids.values(), strict=True)]


def by_id(store, attribute):
    return dict(zip(ids(store), store[attribute].to_dense().tolist(), strict=True))


def pairs(data, relation):
    senders, receivers = ids(data[relation[0]]), ids(data[relation[2]])
    return [(senders[i], receivers[j]) for i, j in data[relation].edge_index.T.tolist()]


def assert_same_graph(first, second):
    assert first.metadata() == second.metadata()
    assert first.classes == second.classes
    for one, other in zip(first.stores[1:], second.stores[1:], strict=True):
        assert set(one.keys()) == set(other.keys())
        for key, value in one.items():
            if isinstance(value, torch.Tensor):
                torch.testing.assert_close(value.to_dense(), other[key].to_dense(), equal_nan=True)
            else:
                assert value == other[key]
