"""From PyG's `HeteroData`, which every reader returns, to a graph and its examples."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import torch
from torch import Tensor

from hetlab.errors import HetlabError, unknown
from hetlab.graph import (
    Examples,
    FullGraph,
    LabelledGraph,
    NodeType,
    Relation,
    Schema,
    Split,
    TaskName,
)
from hetlab.graph.features import compact
from hetlab.graph.structure.reverses import pair_reverses
from hetlab.ops import Features
from hetlab.tasks import TASKS

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

PygGraph: TypeAlias = "HeteroData"
"""For annotations, so that training on a cached graph does not import PyG."""
Key = tuple[str, str, str]
"""A relation in PyG: its sender, name and receiver."""
_MASKS = {Split.TRAIN: "train_mask", Split.VAL: "val_mask", Split.TEST: "test_mask"}


def prepare(data: PygGraph) -> LabelledGraph:
    """Check a graph and convert it. docs/architecture.md lists the attributes that are read."""
    stores = dict(data.node_items())
    names = list(stores)
    target = getattr(data, "target", None) or _labelled_type(stores)
    if target not in stores:
        raise unknown("target node type", target, names)

    features = [_features(name, store) for name, store in stores.items()]
    node_types = tuple(
        NodeType(
            name,
            _count(name, store),
            0 if x is None else x.shape[1],
            tuple(store.get("feature_columns", ())),
            store.get("context", 0),
        )
        for (name, store), x in zip(stores.items(), features, strict=True)
    )
    relations, edges = [], []
    for (sender, name, receiver), store in data.edge_items():
        for end in (sender, receiver):
            if end not in stores:
                raise unknown(f"node type in relation {name!r}:", end, names)
        relations.append(Relation(names.index(sender), name, names.index(receiver)))
        edges.append(_edges(store.get("edge_index"), relations[-1], node_types))

    task = getattr(data, "task", None) or _task(stores[target]["y"])
    labels = TASKS[task].read_labels(stores[target]["y"].detach().cpu())
    split = _split(stores[target])
    # Test labels must not even decide the size of the output layer.
    numbered = map(str, range(TASKS[task].count_classes(labels[split != Split.TEST])))
    classes = tuple(getattr(data, "classes", None) or numbered)
    encoding = getattr(data, "encoding", {})
    graph = FullGraph(
        Schema(node_types, tuple(relations), names.index(target), task, classes, encoding),
        tuple(features),
        tuple(edges),
        tuple(store.get("ids", {}) for store in stores.values()),
        find_reverses(data, dict(zip(data.edge_types, edges, strict=True))),
    )
    examples = Examples.per_node(labels, split)
    split[~examples.labelled()] = Split.NONE
    return LabelledGraph(graph, examples)


def reverse_name(relation: Key) -> Key:
    sender, name, receiver = relation
    return receiver, f"rev_{name}", sender


def add_reverse(data: PygGraph, relation: Key) -> None:
    store = data[reverse_name(relation)]
    store.edge_index, store.reverse_of = data[relation].edge_index.flip(0), relation


def find_reverses(data: PygGraph, edges: Mapping[Key, Tensor]) -> tuple[int | None, ...]:
    position = {key: k for k, key in enumerate(edges)}
    named = {k: data[key].get("reverse_of") for key, k in position.items()}
    declared = {k: position[key] for k, key in named.items() if key in position}
    return pair_reverses([(key[0], key[2]) for key in edges], [*edges.values()], declared)


def _labelled_type(stores: dict[str, Any]) -> str:
    labelled = [name for name, store in stores.items() if "y" in store]
    if len(labelled) != 1:
        raise HetlabError(
            f"One node type must have labels in `y`, but {len(labelled)} have. "
            "Name the one to predict in `data.target`."
        )
    return labelled[0]


def _count(name: str, store: Any) -> int:
    sizes = {len(store[key]) for key in ("x", "y", *_MASKS.values()) if key in store}
    if "num_nodes" in store:
        sizes.add(int(store["num_nodes"]))
    if len(sizes) != 1:
        raise HetlabError(
            f"Node type {name!r} needs one size from `num_nodes`, `x`, `y` and its masks, "
            f"but they give {sorted(sizes)}."
        )
    return sizes.pop()


def _features(name: str, store: Any) -> Features | None:
    x = store.get("x")
    if x is None or (x.dim() == 2 and x.shape[1] == 0):
        return None
    if x.dim() != 2:
        raise HetlabError(f"`x` of {name!r} must be nodes × features, not {tuple(x.shape)}.")
    features = compact(x.detach().cpu().float())
    values = features if isinstance(features, Tensor) else features.values
    # The extremes show NaN and infinity too, and need no copy of the matrix.
    if values.numel() and not torch.stack(values.aminmax()).isfinite().all():
        raise HetlabError(f"The features of {name!r} hold NaN or infinity.")
    return features


def _edges(index: Tensor | None, relation: Relation, node_types: tuple[NodeType, ...]) -> Tensor:
    if index is None or index.dim() != 2 or len(index) != 2 or index.is_floating_point():
        raise HetlabError(f"Relation {relation.name!r} needs an integer `edge_index` of 2 × edges.")
    ends = node_types[relation.sender], node_types[relation.receiver]
    for nodes, end in zip(index, ends, strict=True):
        for node in nodes.aminmax() if len(nodes) else ():
            if not 0 <= node < end.count:
                raise HetlabError(
                    f"Relation {relation.name!r} has an edge at {end.name!r} number {int(node)}, "
                    f"but that type has {end.count} nodes."
                )
    return index.cpu().long().contiguous()


def _task(y: Tensor) -> TaskName:
    if y.dim() == 2 and y.shape[1] > 1:
        return "multilabel"
    return "regression" if y.is_floating_point() else "multiclass"


def _split(store: Any) -> Tensor:
    split = torch.zeros(len(store["y"]), dtype=torch.int8)
    for part, key in _MASKS.items():
        if key not in store:
            continue
        mask = store[key].cpu()
        if mask.dtype != torch.bool or mask.dim() != 1:
            raise HetlabError(f"`{key}` must hold one boolean for each node.")
        if shared := int((split[mask] != Split.NONE).sum()):
            raise HetlabError(f"{shared} nodes of `{key}` are in another part of the split too.")
        split[mask] = part
    return split
