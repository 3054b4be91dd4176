"""Importing edge rows: hetlab against a bare script, and against itself on a tenth of the rows.

    python benchmarks/import_tables.py [--rows 10000000] [--repeats 3]

Both read the same CSV files with DuckDB, map text ids to indices, and build the CSR matrix of the
relation and of its reverse. hetlab also cleans the text, checks ids, and reads labels and draws a
split. Each run is a fresh process; time and peak memory are counted from the end of its imports.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import scipy.sparse as sp

from hetlab.data.prepare import prepare
from hetlab.data.tables.reader import read_tables
from hetlab.ops import SparsePattern

SPEC = """
nodes:
  user: {file: users.csv, id: user_id}
  item: {file: items.csv, id: item_id}
edges:
  - {name: buys, file: buys.csv, from: user, to: item}
target: {node: item, label: kind}
"""


def write_tables(folder: Path, rows: int) -> None:
    users, items = rows // 20, rows // 100
    queries = {
        "users": f"SELECT 'u' || i AS user_id FROM range({users}) t(i)",
        "items": f"SELECT 'i' || i AS item_id, 'k' || i % 5 AS kind FROM range({items}) t(i)",
        "buys": f"SELECT 'u' || hash(i) % {users} AS user_id, "
        f"'i' || hash(i + {rows}) % {items} AS item_id FROM range({rows}) t(i)",
    }
    folder.mkdir()
    with duckdb.connect() as connection:
        for name, query in queries.items():
            connection.sql(query).write_csv(str(folder / f"{name}.csv"))
    (folder / "graph.yaml").write_text(SPEC)


def bare(folder: Path) -> list[np.ndarray]:
    connection = duckdb.connect()
    text = "read_csv(?, all_varchar = true, header = true)"
    for name in ("users", "items"):
        connection.execute(f"CREATE TABLE {name} AS FROM {text}", [str(folder / f"{name}.csv")])
    ends = connection.execute(
        f"SELECT users.rowid AS u, items.rowid AS i FROM {text} "
        "JOIN users USING (user_id) JOIN items USING (item_id)",
        [str(folder / "buys.csv")],
    ).fetchnumpy()
    matrix = sp.csr_array((np.ones(len(ends["u"]), np.float32), (ends["i"], ends["u"])))
    return [each.sum(axis=1) for each in (matrix, matrix.T.tocsr())]


def hetlab(folder: Path) -> list[np.ndarray]:
    graph = prepare(read_tables(folder)).graph
    patterns = []
    for relation, (senders, receivers) in zip(graph.schema.relations, graph.edges, strict=True):
        shape = graph.count(relation.receiver), graph.count(relation.sender)
        patterns.append(SparsePattern.sorting(receivers, senders, shape)[0])
    return [pattern.offsets.diff().numpy() for pattern in patterns]


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure_here(program: str, folder: Path) -> None:
    before, start = peak_megabytes(), time.perf_counter()
    degrees = {"bare": bare, "hetlab": hetlab}[program](folder)
    seconds, megabytes = time.perf_counter() - start, peak_megabytes() - before
    checksums = [int(each.astype(np.int64) @ np.arange(len(each))) for each in degrees]
    print(json.dumps({"seconds": seconds, "megabytes": megabytes, "checksums": checksums}))


def run(*arguments: object) -> str:
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compare(rows: int, repeats: int) -> None:
    medians = {}
    with tempfile.TemporaryDirectory() as scratch:
        for size in (rows // 10, rows):
            folder = Path(scratch) / str(size)
            # In a process of its own, since a child starts from its parent's peak memory.
            run("--rows", size, "--only", "write", "--folder", folder)
            runs = {"bare": [], "hetlab": []}
            for _ in range(repeats):
                for program, found in runs.items():
                    found.append(json.loads(run("--only", program, "--folder", folder)))
            if runs["bare"][0]["checksums"] != runs["hetlab"][0]["checksums"]:
                sys.exit("The two programs built different matrices.")
            for program, found in runs.items():
                seconds, megabytes = medians[program, size] = [
                    statistics.median(each[key] for each in found)
                    for key in ("seconds", "megabytes")
                ]
                print(f"{size:>12,} rows  {program:<7}{seconds:7.2f} s {megabytes:7.0f} MB")
    large, small = medians["hetlab", rows], medians["hetlab", rows // 10]
    print(f"hetlab / bare, time:  {large[0] / medians['bare', rows][0]:5.2f} (at most 1.5)")
    print(f"10 x the rows, time:  {large[0] / small[0]:5.2f} (at most 12)")
    print(f"10 x the rows, memory:{large[1] / small[1]:5.2f} (at most 12)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["write", "bare", "hetlab"], help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.only == "write":
        write_tables(given.folder, given.rows)
    elif given.only:
        measure_here(given.only, given.folder)
    else:
        compare(given.rows, given.repeats)


if __name__ == "__main__":
    main()
