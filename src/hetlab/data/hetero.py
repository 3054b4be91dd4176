"""PyG graphs as people hold them, brought into the one form that `prepare` reads."""

from typing import Any, get_args

import numpy as np
import torch
from scipy.sparse import issparse
from torch import Tensor

from hetlab.data.layouts import sparse_tensor
from hetlab.data.prepare import Key, PygGraph, add_reverse, find_reverses, reverse_name
from hetlab.errors import HetlabError, require
from hetlab.graph import Examples, Schema, Split, TaskName

_PARTS = ("train", "val", "test")


def for_training(data: PygGraph, reverse: bool) -> PygGraph:
    if task := getattr(data, "task", None):
        require(task in get_args(TaskName), "task", f"one of {get_args(TaskName)}", task)
    if (target := getattr(data, "target", None)) in data.node_types and "y" not in data[target]:
        raise HetlabError(f"The target node type {target!r} has no labels in `y`.")
    _number_classes(data)
    for relation in _one_way_relations(data) if reverse else ():
        add_reverse(data, relation)
    return data


def like(data: PygGraph, trained: Schema) -> PygGraph:
    names = [node_type.name for node_type in trained.node_types]
    wanted = {(names[k.sender], k.name, names[k.receiver]) for k in trained.relations}
    for relation in data.edge_types:
        if reverse_name(relation) in wanted - set(data.edge_types):
            add_reverse(data, relation)
    data.target, data.task = names[trained.target], trained.task
    data.classes = getattr(data, "classes", trained.classes)
    _number_classes(data)
    if data.target in data.node_types and "y" not in (store := data[data.target]):
        columns = [len(trained.classes)] if trained.task == "multilabel" else []
        store.y = torch.full((store.num_nodes or 0, *columns), torch.nan)
    return data


def standardised(source: Any, fold: int) -> PygGraph:
    """A copy that shares the tensors."""
    from torch_geometric.data import Batch, Data, Dataset, HeteroData

    if isinstance(source, Dataset):
        source = source[0] if len(source) == 1 else Batch.from_data_list(list(source))
    if not isinstance(source, Data | HeteroData):
        raise HetlabError(
            "The data must be a PyG Data, HeteroData or Dataset, the name of a data set, or the "
            f"path of a graph.yaml; not a {type(source).__name__}."
        )
    data = HeteroData()
    for key in ("target", "task", "classes"):
        if isinstance(value := getattr(source, key, None), str | list | tuple | np.ndarray):
            setattr(data, key, value if isinstance(value, str) else tuple(map(str, value)))
    if isinstance(source, Data):
        data["node"].update(source.to_dict() | {"num_nodes": source.num_nodes})
        for name, edges in _edges_by_type(source).items():
            data["node", name, "node"].edge_index = edges
    else:
        for key, store in [*source.node_items(), *source.edge_items()]:
            data[key].update(store.to_dict())
    for name, store in data.node_items():
        _tidy_nodes(name, store, fold)
    for relation, store in data.edge_items():
        if "edge_index" in store:
            store.edge_index = _tensor(store.edge_index, f"`edge_index` of {relation[1]!r}")
        if reverse_name(relation) in data.edge_types:  # As PyG's ToUndirected names it.
            data[reverse_name(relation)].reverse_of = relation
    return data


def _edges_by_type(data: Any) -> dict[str, Tensor | None]:
    if "edge_type" not in data:
        return {"to": data.edge_index} if data.num_edges else {}
    kinds = data.edge_type
    return {str(kind): data.edge_index[:, kinds == kind] for kind in kinds.unique().tolist()}


def _tensor(value: Any, what: str) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if issparse(value):
        return sparse_tensor(value)
    try:
        return torch.as_tensor(np.array(value))
    except (TypeError, ValueError) as error:
        raise HetlabError(f"{what} must be a tensor or an array of numbers.") from error


def _is_text(y: Any) -> bool:
    return not isinstance(y, Tensor) and np.iterable(y) and any(isinstance(v, str) for v in y)


def _number_classes(data: PygGraph) -> None:
    """Labels given by name become numbers. Anything but a name, such as None, is no label."""
    labelled = [name for name, store in data.node_items() if "y" in store]
    for name in labelled:
        store = data[name]
        if name != getattr(data, "target", name):
            del store.y
        elif _is_text(store.y):
            names = [str(each) if isinstance(each, str) else "" for each in store.y]
            held_out = store.get("test_mask", torch.zeros(len(names))).tolist()
            seen = {each for each, test in zip(names, held_out, strict=False) if not test}
            data.classes = getattr(data, "classes", None) or sorted(seen - {""})
            numbers = {each: k for k, each in enumerate(data.classes)} | {"": -1}
            store.y = torch.tensor([numbers.get(each, len(data.classes)) for each in names])
        elif getattr(data, "task", None) == "multiclass" and not _one_integer_each(store.y):
            raise HetlabError(f"For multiclass, `y` of {name!r} must be one integer per node.")


def _one_integer_each(y: Tensor) -> bool:
    return y.numel() == len(y) and not (y.double().frac().abs() > 0).any()


def check_classes(schema: Schema, examples: Examples) -> None:
    if schema.task == "regression":
        return
    classes = schema.classes
    seen = torch.cat([examples.part(part).labels for part in (Split.TRAIN, Split.VAL)])
    if len(classes) < 2 or (seen.dim() == 1 and len(seen.unique()) == 1):
        raise HetlabError("`y` must hold at least two classes outside the test nodes.")
    needed = seen.shape[1] if seen.dim() == 2 else max([len(classes), *(seen + 1).tolist()])
    require(len(classes) == needed, "The number of `classes`", f"{needed}, as in `y`", len(classes))


def _tidy_nodes(name: str, store: Any, fold: int) -> None:
    """PyG's data sets give labels and splits in several ways."""
    for ending in ("mask", "idx"):
        if f"valid_{ending}" in store and f"val_{ending}" not in store:
            store[f"val_{ending}"] = store[f"valid_{ending}"]
    for key in ("x", "y", *(f"{part}_{ending}" for part in _PARTS for ending in ("mask", "idx"))):
        if key in store and not (key == "y" and _is_text(store.y)):
            store[key] = _tensor(store[key], f"`{key}` of {name!r}")
    listed = [(f"{part}_idx", f"{part}_y") for part in _PARTS] + [("y_index", "y")]
    if given := [(store[at], store[y]) for at, y in listed if at in store and y in store]:
        store.y = torch.full((store.num_nodes,), -1)
        for nodes, labels in given:
            store.y[nodes] = labels
    for part in _PARTS:
        key = f"{part}_mask"
        if key not in store and f"{part}_idx" in store:
            store[key] = torch.isin(torch.arange(store.num_nodes), store[f"{part}_idx"])
        if key in store and store[key].dim() == 2:
            folds = store[key].shape[1]
            require(fold < folds, "dataset.fold", f"below {folds}", fold)
            store[key] = store[key][:, fold]
    if "ids" in store:
        store.ids = _text_ids(name, store.ids, store.num_nodes)
    if "feature_columns" in store:
        store.feature_columns = [str(column) for column in store.feature_columns]
        width, count = store.num_node_features, len(store.feature_columns)
        require(count == width, f"The number of `feature_columns` of {name!r}", str(width), count)


def _text_ids(name: str, ids: Any, count: int) -> dict[str, list[str]]:
    columns = {
        str(column): [str(cell) for cell in (cells.tolist() if hasattr(cells, "tolist") else cells)]
        for column, cells in (ids if isinstance(ids, dict) else {"id": ids}).items()
    }
    lengths = {len(cells) for cells in columns.values()}
    if columns and (lengths != {count} or len({*zip(*columns.values(), strict=True)}) != count):
        raise HetlabError(f"`ids` of {name!r} must hold {count} different ids, one for each node.")
    return columns


def _one_way_relations(data: PygGraph) -> list[Key]:
    # `prepare` has the messages for malformed edges.
    indices = {
        key: edges
        for key, store in data.edge_items()
        if isinstance(edges := store.get("edge_index"), Tensor) and edges.shape[:-1] == (2,)
    }
    reverses = find_reverses(data, indices)
    return [key for key, reverse in zip(indices, reverses, strict=True) if reverse is None]
