"""Changed copies of a graph: a part of it, fewer edges, or features made typical."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from hetlab.graph import FullGraph
from hetlab.graph.features import rows_of
from hetlab.ops import Features, SparseMatrix

_COMMON = 0.05
"""In a sparse matrix, a feature whose mean is nearer to zero than this is typically absent."""


def subgraph(graph: FullGraph, nodes: Sequence[Tensor]) -> FullGraph:
    """The given nodes of each type, in the given order, and the edges among them."""
    schema, places = graph.schema, []
    for node_type, kept in enumerate(nodes):
        places.append(torch.full((graph.count(node_type),), -1))
        places[-1][kept] = torch.arange(len(kept))
    edges = []
    for relation, (senders, receivers) in zip(schema.relations, graph.edges, strict=True):
        ends = torch.stack([places[relation.sender][senders], places[relation.receiver][receivers]])
        edges.append(ends[:, (ends >= 0).all(0)])
    node_types = (
        replace(each, count=len(kept)) for each, kept in zip(schema.node_types, nodes, strict=True)
    )
    pairs = zip(graph.features, nodes, strict=True)
    features = (None if x is None else rows_of(x, kept) for x, kept in pairs)
    return replace(
        graph,
        schema=replace(schema, node_types=tuple(node_types)),
        features=tuple(features),
        edges=tuple(edges),
        ids=tuple(map(_ids, graph.ids, nodes)),
    )


def _ids(ids: Mapping[str, Sequence[str]], kept: Tensor) -> dict[str, list[str]]:
    return {name: [cells[node] for node in kept.tolist()] for name, cells in ids.items()}


def widened(graph: FullGraph, inside: Sequence[Tensor]) -> list[Tensor]:
    """Masks of nodes by type, grown by one edge in either direction."""
    grown = [mask.clone() for mask in inside]
    for relation, (senders, receivers) in zip(graph.schema.relations, graph.edges, strict=True):
        grown[relation.sender][senders[inside[relation.receiver][receivers]]] = True
        grown[relation.receiver][receivers[inside[relation.sender][senders]]] = True
    return grown


def without_relations(graph: FullGraph, relations: Collection[int]) -> FullGraph:
    edges = (each[:, :0] if k in relations else each for k, each in enumerate(graph.edges))
    return replace(graph, edges=tuple(edges))


def without_links(graph: FullGraph, node: int, others: Mapping[int, Tensor]) -> FullGraph:
    """No edge, in any relation or direction, joins a target node to these nodes, given by type."""
    target, edges = graph.schema.target, []
    for relation, ends in zip(graph.schema.relations, graph.edges, strict=True):
        types = relation.sender, relation.receiver
        for near, far in ((0, 1), (1, 0)):
            if types[near] == target and types[far] in others:
                ends = ends[:, (ends[near] != node) | ~torch.isin(ends[far], others[types[far]])]
        edges.append(ends)
    return replace(graph, edges=tuple(edges))


def typical_values(x: Features, means: Tensor) -> Tensor:
    """The means, but with rare features absent, so that a sparse matrix stays sparse."""
    return means if isinstance(x, Tensor) else means.where(means.abs() >= _COMMON, 0)


def atypical_features(x: Features, rows: Tensor, typical: Tensor) -> Tensor:
    """A mask of the features that `with_values` can change in the masked rows."""
    if isinstance(x, Tensor):
        return (x[rows] != typical).any(0)
    stored = torch.bincount(x.pattern.columns[rows[x.pattern.rows]], minlength=len(typical))
    return (stored > 0) | ((typical != 0) & rows.any())


def with_values(x: Features, rows: Tensor, features: Tensor, values: Tensor) -> Features:
    """The masked features of the masked rows take `values`, which has one for each feature."""
    if isinstance(x, Tensor):
        return values.where(rows[:, None] & features, x)
    stay = ~(rows[x.pattern.rows] & features[x.pattern.columns])
    filled = (features & (values != 0)).nonzero().squeeze(1)
    new_rows, new_columns = torch.cartesian_prod(rows.nonzero().squeeze(1), filled).T
    return SparseMatrix.from_entries(
        torch.cat([x.pattern.rows[stay], new_rows]),
        torch.cat([x.pattern.columns[stay], new_columns]),
        torch.cat([x.values[stay], values[new_columns]]),
        x.shape,
    )
