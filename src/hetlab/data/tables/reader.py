"""From a graph.yaml to a `HeteroData`."""

import copy
import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import HeteroData

from hetlab.data.tables.edges import edge_columns, edge_index, edge_rows
from hetlab.data.tables.encoders import State
from hetlab.data.tables.features import encode, fit_columns, read_cells
from hetlab.data.tables.formats import read_table
from hetlab.data.tables.labels import read_labels
from hetlab.data.tables.nodes import Nodes, gather_lists, gather_nodes, read_nodes
from hetlab.data.tables.spec import Spec, Target, load_spec
from hetlab.data.tables.split import NONE, TEST, TRAIN, VAL, draw_parts
from hetlab.data.tables.table import Column, Database, Table, database, plain_name
from hetlab.errors import HetlabError

FORMAT = 1
"""The version of the stored encoding."""


def read_tables(path: str | Path, encoding: State | None = None) -> HeteroData:
    """The graph that a graph.yaml describes.

    Without `encoding`, the encoders are fitted and returned as `data.encoding`. With it, nothing
    is fitted: the graph has the features, relations and classes of training, and labels are
    optional. Its masks are empty unless it has the very ids and split of training.
    """
    spec = load_spec(path)
    fitting = encoding is None
    state = _new_encoding(spec, path) if encoding is None else copy.deepcopy(encoding)
    target = _conform(spec, state, path)
    data = HeteroData()
    with database() as db:
        nodes, edge_tables = _read_files(db, spec, target, state, fitting)
        for name, each in nodes.items():
            data[name].ids = each.ids
            data[name].num_nodes = len(each.table)
            if not data[name].num_nodes and (fitting or name == target.node):
                raise HetlabError(f"{each.table.source} has no rows for node type {name!r}.")
        if fitting:
            _refuse_label_as_input(spec, target, nodes, edge_tables)
        parts = _add_labels(data, nodes[target.node], target, state, fitting)
        for name, each in nodes.items():
            # Test nodes are as new to the encoders as the rows of a later file will be.
            rows = parts != TEST if name == target.node else np.ones(data[name].num_nodes, bool)
            _add_features(data, each, state["nodes"][name], rows if fitting else None)
        indices, reverse_of = {}, dict[tuple[str, ...], tuple[str, ...]]()
        for edge, table in zip(spec.edges, edge_tables, strict=True):
            forward, *reverse = edge.relations
            indices[forward] = edge_index(table, edge, nodes[edge.sender], nodes[edge.receiver])
            indices |= {relation: indices[forward].flip(0) for relation in reverse}
            reverse_of |= dict.fromkeys(reverse, forward)
    for relation in map(tuple, state["relations"]):
        data[relation].edge_index = indices[relation]
        data[relation].reverse_of = reverse_of.get(relation)
    data.target, data.task, data.classes = target.node, state["task"], state["classes"]
    data.encoding = state if encoding is None else encoding
    return data


def _new_encoding(spec: Spec, path: str | Path) -> State:
    if not spec.target or not spec.target.label:
        raise HetlabError(f"{path}: training needs `target`, with its `node` and `label`.")
    return {
        "reader": "tables",
        "format": FORMAT,
        "nodes": {
            name: {"columns": [{"kind": k, "name": n} for k, n in node.features], "conventions": {}}
            for name, node in spec.nodes.items()
        },
        "relations": [list(relation) for edge in spec.edges for relation in edge.relations],
        **spec.target.model_dump(include={"node", "label", "task", "separator", "case_sensitive"}),
    }


def _conform(spec: Spec, state: State, path: str | Path) -> Target:
    """Check that the spec has the types and relations of training, and return its target."""
    if state.get("reader") != "tables" or state["format"] > FORMAT:
        raise HetlabError("This run was not trained on tables, or by a later version of hetlab.")
    relations = [list(relation) for edge in spec.edges for relation in edge.relations]
    for kind, given, trained in (
        ("node type", list(spec.nodes), list(state["nodes"])),
        ("relation", relations, state["relations"]),
    ):
        for name in [*trained, *given]:
            if (name in given) != (name in trained):
                verb = "lacks" if name in trained else "adds"
                raise HetlabError(f"{path} {verb} the {kind} {name}; training had {trained}.")
    target = spec.target or Target(node=state["node"])
    if target.node != state["node"]:
        raise HetlabError(f"{path}: the run predicts for {state['node']!r}, not {target.node!r}.")
    if len(target.label) != len(state["label"]):
        target.label = state["label"]
    state["label"], state["separator"] = target.label, target.separator or state["separator"]
    return target


def _features(state: State) -> list[tuple[str, str]]:
    return [(column["kind"], column["name"]) for column in state["columns"]]


def _read_files(
    db: Database, spec: Spec, target: Target, state: State, fitting: bool
) -> tuple[dict[str, Nodes], list[Table]]:
    """The nodes of each type in the order of training, and the rows of each edge."""
    target_columns = [*target.label, *target.split.columns]
    nodes = {}
    for name, node in spec.nodes.items():
        if node.file:
            wanted = [column for _, column in _features(state["nodes"][name])]
            for edge in spec.edges:
                wanted += edge_columns(edge) if edge.sender == name and not edge.file else []
            wanted += target_columns if name == target.node else []
            nodes[name] = read_nodes(db, name, node, wanted, strict=fitting)
    edge_tables = [
        edge_rows(db, edge, nodes.get(edge.sender), strict=fitting) for edge in spec.edges
    ]

    label_ids = target.id or spec.nodes[target.node].id
    label_table = None
    if target.file and (fitting or target.file.exists()):
        label_table = read_table(db, target, label_ids + target_columns)
    for name in spec.nodes.keys() - nodes.keys():
        mentions = [
            (table, columns)
            for edge, table in zip(spec.edges, edge_tables, strict=True)
            for end, columns in ((edge.sender, edge.from_id), (edge.receiver, edge.to_id))
            if end == name
        ]
        if name == target.node and label_table is not None:
            mentions.append((label_table, label_ids))
        nodes[name] = gather_nodes(name, spec.nodes[name], mentions)
    if label_table is not None and (fitting or all(map(label_table.find, target.label))):
        if state["task"] == "multilabel" and len(target.label) == 1 < len(label_table.columns):
            label_table = _one_row_per_node(label_table, state)
        # The label file's columns take the place of any namesakes in the node's own files.
        own = nodes[target.node].table
        labels = [label_table[name] for name in target.label]
        shadowed = {plain_name(column.name) for column in labels}
        kept = [column for column in own.columns if plain_name(column.name) not in shadowed]
        nodes[target.node].table = replace(own, columns=kept)
        # A label file of training may name nodes that the files for prediction no longer have.
        join = target if fitting else target.model_copy(update={"unknown_ids": "drop"})
        nodes[target.node].attach(label_table, join)
    return {name: nodes[name] for name in state["nodes"]}, edge_tables


def _one_row_per_node(table: Table, state: State) -> Table:
    """A label file may give each of a node's labels a row of its own."""
    separator = state["separator"] or "|"
    gathered = gather_lists(table, state["label"][0], separator)
    if len(gathered) < len(table):
        state["separator"] = separator
    return gathered


def _refuse_label_as_input(
    spec: Spec, target: Target, nodes: dict[str, Nodes], edge_tables: list[Table]
) -> None:
    def identity(column: Column) -> tuple[Path | None, str | None, str]:
        file = column.source.file
        return file and file.resolve(), column.source.sheet, plain_name(column.name)

    labels = {identity(nodes[target.node].table[name]) for name in target.label}
    inputs = [
        (nodes[name].table[column], f"a feature of {name!r}")
        for name, node in spec.nodes.items()
        for _, column in node.features
    ] + [
        (table[column], f"used by edge {edge.name!r}")
        for edge, table in zip(spec.edges, edge_tables, strict=True)
        for column in edge_columns(edge)
    ]
    for column, use in inputs:
        if identity(column) in labels:
            raise HetlabError(
                f"{column.source}, column {column.name!r} is the label, and also {use}. "
                "The model would read the answer; remove it there."
            )


def _add_labels(
    data: HeteroData, nodes: Nodes, target: Target, state: State, fitting: bool
) -> np.ndarray:
    """Set `y` and the masks, and return each node's part of the split."""
    table, store = nodes.table, data[nodes.name]
    if not fitting and not all(map(table.find, target.label)):
        blank = [Column(name, "NULL::VARCHAR", table.row, table.source) for name in target.label]
        table = replace(table, columns=blank)
    elif target.missing:
        marked = [table[name] for name in target.label]
        source = marked[0].source.model_copy(update={"missing": target.missing})
        table = replace(table, columns=[replace(column, source=source) for column in marked])
    memory = state["nodes"][nodes.name]["conventions"]
    labels = read_labels(table, state, table[target.label[0]].source.missing, memory)
    if fitting:
        parts = draw_parts(nodes, labels, target.split, memory)
        seen = labels.known & np.isin(parts, (TRAIN, VAL))
        state["classes"] = labels.classes(np.flatnonzero(seen))
        state["split"] = _fingerprint(nodes, store.ids, parts)
    else:
        parts = np.full(store.num_nodes, NONE)
        with suppress(HetlabError):  # New files need not allow a split.
            drawn = draw_parts(nodes, labels, target.split, memory)
            # Row numbers do not show that these are the nodes of training.
            if nodes.id and _fingerprint(nodes, store.ids, drawn) == state["split"]:
                parts = drawn
    store.y = labels.tensor(state["classes"])
    for part in (TRAIN, VAL, TEST):
        store[f"{part.name.lower()}_mask"] = torch.from_numpy((parts == part) & labels.known)
    return parts


def _fingerprint(nodes: Nodes, ids: dict[str, list[str]], parts: np.ndarray) -> str:
    """Identifies a split without holding its ids."""
    order = nodes.order_by_id()
    order = order[parts[order] != NONE]
    digest = hashlib.sha256((parts[order] - TRAIN).astype(np.int8).tobytes())
    for cells in ids.values():
        digest.update("\0".join(np.array(cells, dtype=object)[order]).encode())
    return digest.hexdigest()


def _add_features(
    data: HeteroData, nodes: Nodes, state: State, fit_rows: np.ndarray | None
) -> None:
    data[nodes.name].feature_columns = []
    if not state["columns"]:
        return
    cells = read_cells(nodes.table, _features(state), state["conventions"])
    if fit_rows is not None:
        state["columns"] = fit_columns(cells, fit_rows)
    data[nodes.name].x, data[nodes.name].feature_columns = encode(cells, state)
