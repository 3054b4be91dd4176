"""A graph and its examples in safetensors: nothing is unpickled, or read before it is used.

safetensors maps a file copy-on-write. Processes share its pages, and a write to a tensor changes
only that process's copy of the page, never the file.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from hetlab.files import atomic_path
from hetlab.graph import Examples, FullGraph, LabelledGraph, Schema
from hetlab.graph.structure.reverses import pair_reverses
from hetlab.migration import upgraded_schema
from hetlab.ops import Features, SparseMatrix, SparsePattern

_CODEC = "utf-8", "surrogatepass"
_CELLS_AT_ONCE = 1 << 16


class TextColumn(Sequence[str]):
    """Strings as their bytes end to end. One becomes a Python object only when it is asked for."""

    def __init__(self, text: Tensor, offsets: Tensor) -> None:
        self.text, self.offsets = text, offsets

    @classmethod
    def of(cls, cells: Sequence[str]) -> "TextColumn":
        text, offsets = bytearray(), np.zeros(len(cells) + 1, np.int64)
        for number, cell in enumerate(cells, 1):
            text += cell.encode(*_CODEC)
            offsets[number] = len(text)
        return cls(torch.from_numpy(np.frombuffer(text, np.uint8)), torch.from_numpy(offsets))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self._between(chosen, chosen + 1)[0]
        if chosen and chosen.step == 1:
            return self._between(chosen.start, chosen.stop)
        return [self[each] for each in chosen]

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _CELLS_AT_ONCE):
            yield from self[start : start + _CELLS_AT_ONCE]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | TextColumn) and list(self) == list(other)

    def _between(self, start: int, stop: int) -> list[str]:
        offsets = self.offsets.numpy()[start : stop + 1]
        text = self.text.numpy()[offsets[0] : offsets[-1]].tobytes()
        return [text[a:b].decode(*_CODEC) for a, b in pairwise((offsets - offsets[0]).tolist())]


def save_tensors(
    tensors: Mapping[str, Tensor], path: Path, metadata: dict[str, str] | None = None
) -> None:
    """Write from where the tensors lie, with no copy of them."""
    apart, addresses = {}, set()
    for name, tensor in tensors.items():
        # safetensors refuses views of one storage. Through NumPy, each gets a storage of its own.
        view = torch.from_numpy(tensor.contiguous().numpy())
        apart[name] = view.clone() if view.data_ptr() in addresses else view
        addresses.add(view.data_ptr())
    with atomic_path(path) as scratch:
        save_file(apart, scratch, metadata)


def save_graph(data: LabelledGraph, path: Path, metadata: dict[str, str] | None = None) -> None:
    """Saved runs hold such files too, so `graph_from` must go on reading this layout."""
    graph, examples = data
    id_names = [list(columns) for columns in graph.ids]
    facts = {"schema": graph.schema.to_dict(), "id_names": id_names, "reverses": graph.reverses}
    tensors = {
        # A tensor, because fitted vocabularies can pass the size limit of the file's header.
        "json": torch.frombuffer(bytearray(json.dumps(facts), "ascii"), dtype=torch.uint8),
        "labels": examples.labels,
        "split": examples.split,
    }
    for index, edges in enumerate(graph.edges):
        tensors[f"edges.{index}"] = edges
    for index, x in enumerate(graph.features):
        if isinstance(x, SparseMatrix):
            tensors |= {f"rows.{index}": x.pattern.rows, f"columns.{index}": x.pattern.columns}
        if x is not None:
            tensors[f"x.{index}"] = x.values if isinstance(x, SparseMatrix) else x
    for index, columns in enumerate(graph.ids):
        for k, column in enumerate(map(TextColumn.of, columns.values())):
            tensors[f"id_text.{index}.{k}"] = column.text
            tensors[f"id_offsets.{index}.{k}"] = column.offsets
    save_tensors(tensors, path, metadata)


def load_graph(path: Path) -> LabelledGraph:
    return graph_from(load_file(path))


def graph_from(tensors: Mapping[str, Tensor]) -> LabelledGraph:
    stored = json.loads(tensors["json"].numpy().tobytes())
    schema = Schema.from_dict(upgraded_schema(stored["schema"]))
    # Release 0.1 has the ids themselves in the JSON.
    ids = stored.get("ids") or [
        {
            name: TextColumn(tensors[f"id_text.{index}.{k}"], tensors[f"id_offsets.{index}.{k}"])
            for k, name in enumerate(names)
        }
        for index, names in enumerate(stored["id_names"])
    ]
    features = tuple(_features(tensors, schema, index) for index in range(len(schema.node_types)))
    edges = tuple(tensors[f"edges.{index}"] for index in range(len(schema.relations)))
    ends = [(each.sender, each.receiver) for each in schema.relations]
    reverses = tuple(stored.get("reverses") or pair_reverses(ends, edges, {}))
    examples = Examples.per_node(tensors["labels"], tensors["split"])
    return LabelledGraph(FullGraph(schema, features, edges, tuple(ids), reverses), examples)


def _features(tensors: Mapping[str, Tensor], schema: Schema, index: int) -> Features | None:
    if f"rows.{index}" in tensors:
        rows, columns = tensors[f"rows.{index}"], tensors[f"columns.{index}"]
    elif f"positions.{index}" in tensors:  # Release 0.1
        rows, columns = tensors[f"positions.{index}"]
    else:
        return tensors.get(f"x.{index}")
    shape = schema.node_types[index].count, schema.node_types[index].width
    return SparseMatrix(SparsePattern(rows, columns, shape), tensors[f"x.{index}"])
