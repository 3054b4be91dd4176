"""The layout of Lv et al.'s Heterogeneous Graph Benchmark (2021): tab-separated .dat files."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData

from hetlab.data.layouts import Folder, set_split
from hetlab.errors import HetlabError

_MAX_CLASSES = 10_000

Places = dict[int, tuple[str, int]]
"""From a node's id in the files to its type and its number within that type."""


def read_hgb(folder: Folder, skip_features: Collection[str] = ()) -> HeteroData:
    """The graph in a folder or archive. The nodes of label.dat are all marked for training."""
    info = {}
    if (folder / "info.dat").exists():
        with _errors_at(folder / "info.dat"):
            info = json.loads((folder / "info.dat").read_bytes())
            if not isinstance(info, dict):
                raise ValueError("it must hold a JSON object.")
    data = HeteroData()
    places = _read_nodes(data, folder / "node.dat", _names(info, "node.dat"), skip_features)
    _read_links(data, folder / "link.dat", info.get("link.dat", {}).get("link type", {}), places)
    _read_labels(data, folder, _names(info, "label.dat"), places)
    return data


def _names(info: dict[str, Any], file: str) -> dict[str, Any]:
    return info.get(file, {}).get("node type", {})


@contextmanager
def _errors_at(place: object) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise HetlabError(f"{place}: node {error} is not in node.dat.") from error
    except (ValueError, OSError) as error:
        raise HetlabError(f"{place}: {error}") from error


def _whole(text: str) -> int:
    """An id, also as a data frame of floats writes it."""
    try:
        return int(text)
    except ValueError:
        with suppress(ValueError):
            if float(text).is_integer():
                return int(float(text))
    raise ValueError(f"expected a whole number, not {text!r}.")


def _rows(file: Folder, fields: int) -> Iterator[tuple[str, list[str]]]:
    """Each line's place, for messages, and its fields."""
    with _errors_at(file), file.open(encoding="utf-8-sig") as lines:
        name = str(file)
        for number, line in enumerate(lines, 1):
            if line.strip():
                # A spreadsheet puts quotes around a list of features or classes.
                row = [field.strip('" ') for field in line.rstrip().split("\t")]
                place = f"{name}, line {number}"
                if len(row) < fields:
                    raise HetlabError(f"{place}: expected {fields} fields separated by tabs.")
                yield place, row


def _read_nodes(
    data: HeteroData, file: Folder, names: dict[str, str], skip_features: Collection[str]
) -> Places:
    places: Places = {}
    ids: dict[str, list[str]] = defaultdict(list)
    features = defaultdict(list)
    for place, (node, _, number, *rest) in _rows(file, 3):
        name = names.get(number.removesuffix(".0"), number.removesuffix(".0"))
        with _errors_at(place):
            if _whole(node) in places:
                raise ValueError(f"node {node} is listed twice.")
            places[_whole(node)] = name, len(ids[name])
        ids[name].append(str(_whole(node)))
        if any(rest[:1]) and name not in skip_features:
            features[name].append(rest[0])
    for name, members in ids.items():
        data[name].num_nodes, data[name].ids = len(members), {"id": members}
        if rows := features[name]:
            with _errors_at(f"{file}, features of type {name}"):
                if len(rows) < len(members):
                    raise ValueError(f"only {len(rows)} of its {len(members)} nodes have them.")
                data[name].x = torch.from_numpy(np.loadtxt(rows, "f4", delimiter=",", ndmin=2))
    return places


def _read_links(data: HeteroData, file: Folder, kinds: dict[str, Any], places: Places) -> None:
    edges = defaultdict(list)
    for place, (start, end, kind, *_) in _rows(file, 3):
        with _errors_at(place):
            (sender, source), (receiver, destination) = places[_whole(start)], places[_whole(end)]
            edges[_whole(kind), sender, receiver].append((source, destination))
    if not edges:
        raise HetlabError(f"{file} holds no links.")
    for (number, sender, receiver), pairs in sorted(edges.items()):
        name = kinds.get(str(number), {}).get("meaning", str(number))
        if (sender, name, receiver) in data.edge_types:
            name = f"{name} ({number})"
        data[sender, name, receiver].edge_index = torch.from_numpy(np.array(pairs).T)


def _read_labels(data: HeteroData, folder: Folder, names: dict[str, Any], places: Places) -> None:
    known, type_number = _label_file(data, folder / "label.dat", places)
    if not known:
        raise HetlabError(f"{folder / 'label.dat'} holds no labels.")
    test_file = folder / "label.dat.test"
    held_out = _label_file(data, test_file, places)[0] if test_file.exists() else {}

    named = names.get(type_number, {})
    count = max(len(named), max(map(max, known.values())) + 1)
    data.classes = [named.get(str(number), str(number)) for number in range(count)]
    store, labels = data[data.target], known | held_out
    if any(len(classes) > 1 for classes in labels.values()):
        rows = [
            [float(number in classes) for number in range(count)] for classes in labels.values()
        ]
        store.y = torch.full((store.num_nodes, count), torch.nan)
        store.y[list(labels)] = torch.tensor(rows)
    else:
        store.y = torch.full((store.num_nodes,), -1)
        store.y[list(labels)] = torch.tensor([classes[0] for classes in labels.values()])
    set_split(data, [np.array(list(known)), np.array([]), np.array(list(held_out))])


def _label_file(data: HeteroData, file: Folder, places: Places) -> tuple[dict[int, list[int]], str]:
    """Each node's classes, and the number of the node type. The first node sets the target."""
    labels: dict[int, list[int]] = {}
    type_number = ""
    for place, row in _rows(file, 4):
        with _errors_at(place):
            name, node = places[_whole(row[0])]
            data.target, type_number = getattr(data, "target", name), row[2].removesuffix(".0")
            if name != data.target:
                raise ValueError(f"labels must be of one node type, not {data.target} and {name}.")
            classes = sorted({_whole(number) for number in row[3].split(",")})
            if classes[0] < 0 or classes[-1] >= _MAX_CLASSES:
                raise ValueError(f"classes are numbered 0 to {_MAX_CLASSES - 1}, not {row[3]}.")
            if labels.setdefault(node, classes) != classes:
                raise ValueError(f"node {row[0]} has other classes on an earlier line.")
    return labels, type_number
