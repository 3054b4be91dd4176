"""Prepared graphs on disk: one safetensors file each, so nothing is ever unpickled."""

import hashlib
import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path

import platformdirs
import torch
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from hetlab.files import atomic_path
from hetlab.graph import Graph, Schema
from hetlab.ops import Features, SparseMatrix, SparsePattern

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return Path(
        os.environ.get("HETLAB_CACHE") or platformdirs.user_cache_dir("hetlab")
    ).expanduser()


def digest(value: object) -> str:
    """A checksum of JSON values."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cached_graph(checksum: str, build: Callable[[], Graph]) -> Graph:
    """The graph whose inputs have this checksum. Of several jobs that ask at once, one builds.

    The warnings of the build, such as those of dropped rows, are given again on each use.
    """
    path = cache_folder() / "graphs" / f"{digest([checksum, _code_digest()])[:32]}.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        with suppress(FileNotFoundError, SafetensorError), safe_open(path, "pt") as file:
            graph = load_graph(path)
            for warning in json.loads(file.metadata()["warnings"]):
                log.warning(warning)
            return graph
        with _recorded_warnings() as warnings:
            graph = build()
        save_graph(graph, path, {"warnings": json.dumps(warnings)})
        return graph


@contextmanager
def _recorded_warnings() -> Iterator[list[str]]:
    """What the readers log. It is passed on at the end, whatever the user's logging setup."""
    readers, records = logging.getLogger("hetlab.data"), BufferingHandler(sys.maxsize)
    level, propagate, warnings = readers.level, readers.propagate, list[str]()
    readers.addHandler(records)
    readers.setLevel(logging.WARNING)
    readers.propagate = False
    try:
        yield warnings
    finally:
        readers.removeHandler(records)
        readers.setLevel(level)
        readers.propagate = propagate
        warnings += [record.getMessage() for record in records.buffer]
        for warning in warnings:
            log.warning(warning)


@cache
def _code_digest() -> str:
    """The code that prepares a graph is one of its inputs."""
    package = Path(__file__).parents[1]
    sources = [path for part in ("data", "graph") for path in (package / part).rglob("*.py")]
    return digest([file_digest(path) for path in sorted(sources)])


def save_graph(graph: Graph, path: Path, metadata: dict[str, str] | None = None) -> None:
    """Saved runs hold such files too, so `load_graph` must go on reading this layout."""
    ids = [{name: list(values) for name, values in columns.items()} for columns in graph.ids]
    text = json.dumps({"schema": graph.schema.to_dict(), "ids": ids})
    tensors = {
        # A tensor, because the ids of a large graph pass the size limit of the file's header.
        "json": torch.frombuffer(bytearray(text, "ascii"), dtype=torch.uint8),
        "labels": graph.labels,
        "split": graph.split,
    }
    for index, edges in enumerate(graph.edges):
        tensors[f"edges.{index}"] = edges
    for index, x in enumerate(graph.features):
        if isinstance(x, SparseMatrix):
            tensors[f"positions.{index}"] = torch.stack([x.pattern.rows, x.pattern.columns])
            tensors[f"x.{index}"] = x.values
        elif x is not None:
            tensors[f"x.{index}"] = x
    with atomic_path(path) as scratch:
        # Cloned, since safetensors refuses tensors that share memory.
        copies = {key: value.contiguous().clone() for key, value in tensors.items()}
        save_file(copies, scratch, metadata)


def load_graph(path: Path) -> Graph:
    tensors = load_file(path)
    stored = json.loads(tensors["json"].numpy().tobytes())
    schema = Schema.from_dict(stored["schema"])
    return Graph(
        schema,
        tuple(_features(tensors, schema, index) for index in range(len(schema.node_types))),
        tuple(tensors[f"edges.{index}"] for index in range(len(schema.relations))),
        tuple(stored["ids"]),
        tensors["labels"],
        tensors["split"],
    )


def _features(tensors: dict[str, Tensor], schema: Schema, index: int) -> Features | None:
    if f"positions.{index}" not in tensors:
        return tensors.get(f"x.{index}")
    rows, columns = tensors[f"positions.{index}"]
    shape = schema.node_types[index].count, schema.node_types[index].width
    return SparseMatrix(SparsePattern(rows, columns, shape), tensors[f"x.{index}"])
