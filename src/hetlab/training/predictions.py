"""The table of predictions: one row per target node, under the user's own ids."""

import csv
import re
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

from torch import Tensor

from hetlab.files import atomic_path
from hetlab.graph import Graph, Split
from hetlab.models.tasks import TASKS

Columns = dict[str, Sequence[Any]]

_SPLIT_NAMES = {Split.NONE: "", Split.TRAIN: "train", Split.VAL: "val", Split.TEST: "test"}
# A spreadsheet runs what starts with one of these signs, unless it is just a number.
_FORMULA = re.compile(r"(?![+-]\d+([.,]\d+)?([eE][+-]?\d+)?$)(\s*[=+\-@]|[\t\r])")


def prediction_columns(graph: Graph, estimates: Tensor, splits: Sequence[Tensor]) -> Columns:
    """`splits` has each seed's; a node whose part differs between them is marked "mixed"."""
    schema = graph.schema
    decided = TASKS[schema.task](schema).decide(estimates)
    parts = zip(*(split.tolist() for split in splits), strict=True)
    columns: Columns = {
        "split": [_SPLIT_NAMES[each[0]] if len(set(each)) == 1 else "mixed" for each in parts]
    }
    if schema.task == "regression":
        columns["prediction"] = decided.numpy()
    elif schema.task == "multiclass":
        columns["prediction"] = [schema.classes[index] for index in decided.tolist()]
        columns["confidence"] = estimates.amax(1).numpy()
    else:
        columns["prediction"] = [
            "|".join(compress(schema.classes, row)) for row in decided.tolist()
        ]
        columns["confidence"] = estimates.maximum(1 - estimates).prod(1).numpy()
    for index, name in enumerate(schema.classes):
        columns[f"p_{name}"] = estimates[:, index].numpy()

    ids = dict(graph.id_columns(schema.target))
    named = {f"hetlab_{name}" if name in ids else name: each for name, each in columns.items()}
    rows = len(estimates) - schema.node_types[schema.target].context
    return {name: each[:rows] for name, each in (ids | named).items()}


def write_csv(columns: Columns, path: Path) -> None:
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, columns))
        writer.writerows(zip(*(map(_as_text, each) for each in columns.values()), strict=True))


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
