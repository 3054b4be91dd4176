"""From triples and labels to a `HeteroData`."""

import logging
from collections.abc import Collection
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.data import HeteroData

from hetlab.data.layouts import set_split, sparse_tensor
from hetlab.data.prepare import add_reverse
from hetlab.data.rdf.labels import Labelling
from hetlab.data.rdf.triples import OWL, RDF, Triples, is_literal
from hetlab.data.splits import SHARES, stratified_split
from hetlab.data.tables.labels import Classes, Numbers
from hetlab.errors import HetlabError
from hetlab.graph import Split
from hetlab.graph.examples import PARTS

log = logging.getLogger(__name__)

FORMAT = 1
"""The version of the stored encoding."""
NODE = "node"
MAX_FACTS = 20_000


def with_inverses(triples: Triples, predicates: Collection[str]) -> set[str]:
    """The predicates, and those that the graph declares to say the same backwards."""
    declared = ({triples.terms[a], triples.terms[b]} for a, b in triples.pairs(f"{OWL}inverseOf"))
    return set(predicates).union(*(pair for pair in declared if not pair.isdisjoint(predicates)))


def rdf_graph(
    triples: Triples,
    labelling: Labelling,
    removed: Collection[str],
    *,
    facts: bool,
    predict_all: bool = False,
    encoding: dict[str, Any] | None = None,
) -> HeteroData:
    """The graph without the `removed` predicates. Nodes to predict come first, by name.

    With the `encoding` of a trained run, it has that run's relations, features and classes.
    """
    state = dict(encoding or {"reader": "rdf", "format": FORMAT, "removed": sorted(removed)})
    if state["format"] > FORMAT:
        raise HetlabError("This run was trained by a later version of hetlab. Upgrade hetlab.")
    state.setdefault("predicates", sorted(set(triples.predicates).difference(removed)))
    if unseen := sorted(set(triples.predicates).difference(state["predicates"], removed)):
        log.warning(f"{triples.name}: predicates that training did not see are ignored: {unseen}")
    pairs = {predicate: triples.pairs(predicate) for predicate in state["predicates"]}

    number = {term: position for position, term in enumerate(triples.terms)}
    listed = np.array([number[node] for node in labelling.values], dtype=np.int64)
    types = pairs.get(f"{RDF}type", np.zeros((0, 2), np.int64))
    state.setdefault("types", None if predict_all else _types_of(listed, types, triples))
    order, predicted = _order(triples, pairs, listed, types, state["types"])
    nodes = [triples.terms[term] for term in order]
    position = np.empty(len(triples.terms), np.int64)
    position[order] = np.arange(len(order))

    data = HeteroData()
    store = data[NODE]
    store.num_nodes, store.ids, store.context = len(nodes), {"id": nodes}, len(nodes) - predicted
    data.target, data.task, data.encoding = NODE, labelling.task, state
    for predicate, ends in pairs.items():
        # Sorted and distinct, so that the graph does not depend on how the file is written.
        keys = np.unique(position[ends[:, 0]] * len(nodes) + position[ends[:, 1]])
        edges = np.stack(np.divmod(keys, len(nodes)))
        data[NODE, predicate, NODE].edge_index = torch.from_numpy(edges)
        add_reverse(data, (NODE, predicate, NODE))
    if facts:
        _add_facts(data, nodes, state)
    _add_labels(data, nodes, labelling, state)
    if encoding is None:
        _warn_of_leaks(triples, labelling, pairs)
    return data


def _types_of(listed: np.ndarray, types: np.ndarray, triples: Triples) -> list[str] | None:
    """The rdf:types of the listed nodes, or None unless each of them has one."""
    if not np.isin(listed, types[:, 0]).all():
        return None
    return sorted({triples.terms[term] for term in types[np.isin(types[:, 0], listed), 1]})


def _order(
    triples: Triples,
    pairs: dict[str, np.ndarray],
    listed: np.ndarray,
    types: np.ndarray,
    wanted_types: list[str] | None,
) -> tuple[list[int], int]:
    """The terms that are nodes, those to predict first, and how many these are."""
    is_node, predicted = np.zeros((2, len(triples.terms)), bool)
    is_node[np.concatenate([listed, *(ends.ravel() for ends in pairs.values())])] = True
    if wanted_types is None:
        predicted = is_node & ~np.array([is_literal(term) for term in triples.terms])
    else:
        wanted = set(wanted_types)
        predicted[types[[triples.terms[term] in wanted for term in types[:, 1]], 0]] = True
    predicted[listed] = True
    first, rest = (
        sorted(np.flatnonzero(mask).tolist(), key=triples.terms.__getitem__)
        for mask in (predicted, is_node & ~predicted)
    )
    return first + rest, len(first)


def _add_facts(data: HeteroData, nodes: list[str], state: dict) -> None:
    """A 0/1 feature for each (relation, neighbour) that several nodes share: "type Person"."""
    edges = {name: each.edge_index.numpy() for (_, name, _), each in data.edge_items()}
    if "facts" not in state:
        shared = [
            (-int(counts[node]), name, nodes[node])
            for name, (_, far) in edges.items()
            for counts in [np.bincount(far)]
            for node in np.flatnonzero(counts > 1)
            # A blank node's label means nothing in another file.
            if not nodes[node].startswith(("_:", "["))
        ]
        state["facts"] = sorted([name, node] for _, name, node in sorted(shared)[:MAX_FACTS])
    if not state["facts"]:
        return
    number = {node: position for position, node in enumerate(nodes)}
    offset = {name: position * len(nodes) for position, name in enumerate(edges)}
    width = len(edges) * len(nodes)
    near = np.concatenate([index[0] for index in edges.values()])
    key = np.concatenate([offset[name] + index[1] for name, index in edges.items()])
    # The column past the end is empty, and stands for a neighbour that this graph lacks.
    facts = [offset[name] + number[n] if n in number else width for name, n in state["facts"]]
    distinct, column = np.unique(np.concatenate([facts, key]), return_inverse=True)
    held = sp.csc_array(
        (np.ones(len(key)), (near, column[len(facts) :])), (len(nodes), len(distinct))
    )
    data[NODE].x = sparse_tensor(held[:, column[: len(facts)]])
    data[NODE].feature_columns = [name for name, _ in state["facts"]]


def _add_labels(data: HeteroData, nodes: list[str], labelling: Labelling, state: dict) -> None:
    labels = labelling.of(nodes)
    known = np.flatnonzero(labels.known)
    parts = np.zeros(len(nodes), np.int64)
    # A trained run remembers its own split.
    if "classes" not in state:
        parts[known] = _draw_parts([nodes[node] for node in known], known, labels, labelling)
        state["classes"] = labels.classes(np.flatnonzero(np.isin(parts, PARTS[:2])))
    data.classes, data[NODE].y = state["classes"], labels.tensor(state["classes"])
    set_split(data, [np.flatnonzero(parts == part) for part in PARTS])


def _draw_parts(
    names: list[str], rows: np.ndarray, labels: Classes | Numbers, labelling: Labelling
) -> np.ndarray:
    if not names:
        raise HetlabError(f"{labelling.place} holds no label.")
    if not labelling.parts:
        return stratified_split(labels.strata(rows), SHARES, 0)
    parts = np.array([labelling.parts[name] for name in names])
    if not (training := parts == Split.TRAIN).any():
        raise HetlabError(f"{labelling.place}: no labelled node is marked train.")
    if left_out := np.count_nonzero(parts == Split.NONE):
        log.warning(f"{labelling.place}: {left_out:,} labelled nodes are in no part of the split.")
    if Split.VAL not in parts:
        parts[training] = stratified_split(labels.strata(rows[training]), (4, 1), 0)
    return parts


def _warn_of_leaks(triples: Triples, labelling: Labelling, pairs: dict[str, np.ndarray]) -> None:
    """Name any predicate that links most labelled nodes straight to their own label."""
    values = {node: known for node, known in labelling.values.items() if known}
    labelled = np.array([term in values for term in triples.terms])

    def states(node: int, term: int) -> bool:
        text = triples.terms[term]
        return (text.split('"')[1] if text[:1] == '"' else text) in values[triples.terms[node]]

    for predicate, ends in pairs.items():
        both_ways = np.concatenate([ends, ends[:, ::-1]])
        told = {a for a, b in both_ways[labelled[both_ways[:, 0]]].tolist() if states(a, b)}
        if len(told) > 0.9 * len(values):
            log.warning(
                f"{triples.name}: {predicate} gives away the label of {len(told):,} of the "
                f"{len(values):,} labelled nodes. Name it in dataset.drop to remove it."
            )
