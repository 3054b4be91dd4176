"""`dataset=pyg`: a data set of PyTorch Geometric, or a graph that is already in memory."""

from __future__ import annotations

import inspect
import pkgutil
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import numpy as np
import torch
from annotated_types import Ge
from pytorch_lightning import seed_everything
from pytorch_lightning.utilities.seed import isolate_rng
from scipy.sparse import issparse
from torch import Tensor

from hetlab.data.cache import cache_folder
from hetlab.data.module import GraphData
from hetlab.data.prepare import prepare
from hetlab.data.splits import stratified_graph_split, with_validation
from hetlab.errors import HetlabError, require, unknown
from hetlab.graph import Graph, Schema, Split, TaskName
from hetlab.graph.reverses import reverse_of, reverses

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

_PARTS = ("train", "val", "test")
_SHARES = (0.6, 0.2, 0.2)


class PygData(GraphData):
    """`source` names a class of `torch_geometric.datasets`, or any `Dataset` by its dotted path.

    From Python it can also be a `Data`, a `HeteroData` or a `Dataset`.
    """

    def __init__(
        self,
        source: Any,
        arguments: dict[str, Any] | None = None,
        path: str | None = None,
        target: str | None = None,
        task: TaskName | None = None,
        reverse: bool = True,
        fold: Annotated[int, Ge(0)] = 0,
        split: Literal["default", "random"] = "default",
    ) -> None:
        super().__init__(split)
        self.source, self.arguments, self.path = source, arguments or {}, path
        self.target, self.task, self.reverse, self.fold = target, task, reverse, fold
        self.in_memory = not isinstance(source, str)

    def read(self) -> HeteroData:
        data = self._given()
        for key in ("target", "task"):
            if value := getattr(self, key):
                setattr(data, key, value)
        if task := getattr(data, "task", None):
            require(task in get_args(TaskName), "task", f"one of {get_args(TaskName)}", task)
        if (target := getattr(data, "target", None)) in data.node_types and "y" not in data[target]:
            raise HetlabError(f"The target node type {target!r} has no labels in `y`.")
        _number_classes(data)
        for relation in _one_way_relations(data) if self.reverse else ():
            _add_reverse(data, relation)
        return data

    def build(self) -> Graph:
        graph = prepare(self.read())
        if not len(graph.nodes(Split.TRAIN)):
            rest = (graph.labelled() & (graph.split == Split.NONE)).nonzero().squeeze(1)
            shares = [
                0 if len(graph.nodes(Split(part))) else share
                for part, share in enumerate(_SHARES, Split.TRAIN)
            ]
            graph = replace(graph, split=stratified_graph_split(graph, rest, shares, seed=0))
        graph = with_validation(graph)
        if graph.schema.task != "regression":
            _check_classes(graph)
        return graph

    def read_like(self, trained: Schema) -> Graph:
        """Labels are optional, and reverses are added as they were in training."""
        data, names = self._given(), [node_type.name for node_type in trained.node_types]
        wanted = {(names[k.sender], k.name, names[k.receiver]) for k in trained.relations}
        for relation in data.edge_types:
            if reverse_of(relation) in wanted:
                _add_reverse(data, relation)
        data.target, data.task = names[trained.target], trained.task
        data.classes = getattr(data, "classes", trained.classes)
        _number_classes(data)
        if data.target in data.node_types and "y" not in (store := data[data.target]):
            columns = [len(trained.classes)] if trained.task == "multilabel" else []
            store.y = torch.full((store.num_nodes or 0, *columns), torch.nan)
        return prepare(data)

    def _given(self) -> HeteroData:
        return _heterogeneous(self.source if self.in_memory else self._dataset(), self.fold)

    def _dataset(self) -> Any:
        cls, arguments = _dataset_class(self.source), dict(self.arguments)
        signature = inspect.signature(cls)
        if "root" in signature.parameters:
            arguments.setdefault("root", self.path or str(cache_folder() / "pyg" / cls.__name__))
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise HetlabError(f"dataset.arguments do not suit {cls.__name__}: {error}.") from error
        # A generated data set must come out the same for `hetlab predict`.
        with isolate_rng(include_cuda=False):
            seed_everything(0, verbose=False)
            return cls(**arguments)


def _heterogeneous(source: Any, fold: int) -> HeteroData:
    """A copy, sharing the tensors, in the one form that `prepare` reads."""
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
        entries = value.tocoo()
        places = torch.from_numpy(np.stack([entries.row, entries.col]))
        return torch.sparse_coo_tensor(places, entries.data, entries.shape, check_invariants=True)
    try:
        return torch.as_tensor(np.array(value))
    except (TypeError, ValueError) as error:
        raise HetlabError(f"{what} must be a tensor or an array of numbers.") from error


def _is_text(y: Any) -> bool:
    return not isinstance(y, Tensor) and np.iterable(y) and any(isinstance(v, str) for v in y)


def _number_classes(data: HeteroData) -> None:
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


def _check_classes(graph: Graph) -> None:
    classes = graph.schema.classes
    seen = graph.labels[(graph.split == Split.TRAIN) | (graph.split == Split.VAL)]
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


def _one_way_relations(data: HeteroData) -> list[tuple[str, str, str]]:
    # `prepare` has the messages for malformed edges.
    indices = {
        relation: edges
        for relation, store in data.edge_items()
        if isinstance(edges := store.get("edge_index"), Tensor) and edges.shape[:-1] == (2,)
    }
    two_way = reverses(indices)
    return [relation for relation in indices if relation not in two_way]


def _add_reverse(data: HeteroData, relation: tuple[str, str, str]) -> None:
    if reverse_of(relation) not in data.edge_types:
        data[reverse_of(relation)].edge_index = data[relation].edge_index.flip(0)


def _dataset_class(name: str) -> type:
    from torch_geometric import datasets
    from torch_geometric.data import Dataset

    if "." not in name and name not in datasets.__all__:
        raise unknown("PyG data set", name, datasets.__all__)
    try:
        found = pkgutil.resolve_name(name if "." in name else f"torch_geometric.datasets.{name}")
    except (ImportError, AttributeError, ValueError) as error:
        raise HetlabError(f"dataset.source {name} cannot be imported: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Dataset)):
        raise HetlabError(f"dataset.source must be a subclass of PyG's Dataset, not {name}.")
    return found
