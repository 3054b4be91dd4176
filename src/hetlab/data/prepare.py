"""From PyG's `HeteroData`, which every reader returns, to the prepared graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from hetlab.errors import HetlabError, unknown
from hetlab.graph import Graph, NodeType, Relation, Schema, Split, TaskName
from hetlab.graph.features import compact
from hetlab.ops import Features

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

_MASKS = {Split.TRAIN: "train_mask", Split.VAL: "val_mask", Split.TEST: "test_mask"}


def prepare(data: HeteroData) -> Graph:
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
    labels = _labels(stores[target], task)
    split = _split(stores[target])
    classes = getattr(data, "classes", None) or _numbered_classes(labels, split, task)
    encoding = getattr(data, "encoding", {})
    graph = Graph(
        Schema(node_types, tuple(relations), names.index(target), task, tuple(classes), encoding),
        tuple(features),
        tuple(edges),
        tuple(store.get("ids", {}) for store in stores.values()),
        labels,
        split,
    )
    graph.split[~graph.labelled()] = Split.NONE
    return graph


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


def _labels(store: Any, task: TaskName) -> Tensor:
    y = store["y"].detach().cpu()
    y = y if task == "multilabel" else y.reshape(len(y))
    if task == "multiclass":
        return (y.nan_to_num(-1) if y.is_floating_point() else y).long().clamp(min=-1)
    if y.isinf().any():
        raise HetlabError("The labels hold infinity.")
    if task == "multilabel" and ((y != 0) & (y != 1) & ~y.isnan()).any():
        raise HetlabError("Multi-label targets must be 0 or 1, or NaN for an unlabelled node.")
    return y.float()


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


def _numbered_classes(labels: Tensor, split: Tensor, task: TaskName) -> list[str]:
    if task == "regression":
        return []
    if task == "multilabel":
        return [str(number) for number in range(labels.shape[1])]
    # Test labels must not even decide the size of the output layer.
    known = labels[split != Split.TEST]
    return [str(number) for number in range(int(known.max()) + 1 if len(known) else 0)]
