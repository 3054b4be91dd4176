"""The table of predictions: one row per target node, under the user's own ids."""

import csv
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import orjson
import torch
from torch import Tensor

from hetlab.errors import HetlabError
from hetlab.files import atomic_path, inert
from hetlab.graph import FullGraph, Split
from hetlab.tasks import Task

Columns = dict[str, Any]
"""By name, a list of text or an array of numbers."""

SPLIT_NAMES = {Split.NONE: "", Split.TRAIN: "train", Split.VAL: "val", Split.TEST: "test"}
_ROWS_AT_ONCE = 1024


def split_names(splits: Sequence[Tensor]) -> list[str]:
    """`splits` has each seed's; a node whose part differs between them is marked "mixed"."""
    names = np.array([*(SPLIT_NAMES[part] for part in Split), "mixed"], dtype=object)
    agreed = (torch.stack(list(splits)) == splits[0]).all(0)
    return names[splits[0].where(agreed, len(Split)).numpy()].tolist()


def prediction_columns(
    graph: FullGraph, estimates: Tensor, splits: Sequence[Tensor], task: Task
) -> Columns:
    return _after_ids(graph, {"split": split_names(splits), **task.columns(estimates)})


class MeanOverSeeds:
    """Estimates can take gigabytes, so they are summed in place, and only from the second seed."""

    def __init__(self) -> None:
        self.total, self.splits = np.empty(0), list[Tensor]()

    def add(self, estimates: np.ndarray, split: np.ndarray) -> None:
        if self.splits:
            self.total = self.total.astype(np.float64, copy=False)
            self.total += estimates
        else:
            self.total = estimates
        self.splits.append(torch.from_numpy(split))

    def estimates(self) -> Tensor:
        if len(self.splits) == 1:
            return torch.from_numpy(self.total)
        mean = np.divide(self.total, len(self.splits), out=np.empty_like(self.total, np.float32))
        return torch.from_numpy(mean)


def embedding_columns(graph: FullGraph, embeddings: Tensor) -> Columns:
    return _after_ids(graph, {f"e{k}": column.numpy() for k, column in enumerate(embeddings.T)})


def _after_ids(graph: FullGraph, columns: Columns) -> Columns:
    ids = graph.id_columns(graph.schema.target)
    taken = {name.lower() for name in ids}
    own = {f"hetlab_{name}" if name.lower() in taken else name: columns[name] for name in columns}
    target = graph.schema.node_types[graph.schema.target]
    rows = target.count - target.context
    return {name: cells[:rows] for name, cells in {**ids, **own}.items()}


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
        raise HetlabError(f"{path} must be a file whose name ends in .csv or .parquet.")


def write_table(columns: Mapping[str, Any], path: Path) -> None:
    """As CSV or Parquet, by the file's suffix."""
    check_table_path(path)
    (write_csv if path.suffix.lower() == ".csv" else _write_parquet)(columns, path)


def write_csv(columns: Mapping[str, Any], path: Path) -> None:
    """A number gets the fewest digits that give it back."""
    cells = list(columns.values())
    numbers = list(takewhile(_is_float32, reversed(cells[1:])))[::-1]
    others = (
        x if isinstance(x, np.ndarray) else inert(x) for x in cells[: len(cells) - len(numbers)]
    )
    rows = zip(*others, strict=True)
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(inert(columns))
        if not numbers:
            csv.writer(file).writerows(rows)
            return
        line = csv.writer(SimpleNamespace(write=str)).writerow
        for row, rest in zip(rows, _joined(numbers), strict=True):
            file.write(f"{line((*row, '')).rstrip()}{rest}\r\n")


def _is_float32(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype == np.float32


def _joined(columns: Sequence[np.ndarray]) -> Iterator[str]:
    """Each row's numbers between commas. orjson prints them ten times faster than NumPy does."""
    for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
        block = np.stack([each[start : start + _ROWS_AT_ONCE] for each in columns], axis=1)
        text = orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        yield from text[2:-2].replace("null", "nan").split("],[")


def _write_parquet(columns: Mapping[str, Any], path: Path) -> None:
    import duckdb

    name, count = Counter(name.lower() for name in columns).most_common(1)[0]
    if count > 1:  # DuckDB would silently rename one of them.
        raise HetlabError(f"{path}: two columns are {name!r} but for letter case. Write a CSV.")
    arrays = {
        f"c{k}": np.ascontiguousarray(each, getattr(each, "dtype", object))
        for k, each in enumerate(columns.values())
    }
    named = (
        duckdb.ColumnExpression(key).alias(name) for key, name in zip(arrays, columns, strict=True)
    )
    # Absolute, since DuckDB gives a meaning to paths that start with ~ or s3:.
    with atomic_path(path.absolute()) as scratch, duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false").register("arrays", arrays)
        try:
            connection.table("arrays").select(*named).write_parquet(str(scratch))
        except duckdb.IOException as error:
            raise HetlabError(f"Cannot write {path}: {error}") from error
