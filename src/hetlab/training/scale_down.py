"""A small graph with the proportions of a large one, on which a model can be tried out."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from hetlab.graph import Examples, FullGraph, LabelledGraph, Split
from hetlab.ops import Features, SparseMatrix


def scaled_down(data: LabelledGraph, factor: int) -> LabelledGraph:
    """`factor` times fewer nodes and edges, with like degrees. The edges are drawn at random."""
    graph, examples = data
    schema, random = graph.schema, torch.Generator().manual_seed(0)

    def ends(nodes: Tensor, node_type: int) -> Tensor:
        return _fewer(nodes, graph.count(node_type), factor)

    edges = []
    for relation, (senders, receivers) in zip(schema.relations, graph.edges, strict=True):
        senders, receivers = ends(senders, relation.sender), ends(receivers, relation.receiver)
        shuffled = receivers[torch.randperm(len(receivers), generator=random)]
        edges.append(torch.stack([senders, shuffled]))
    node_types = (
        replace(each, count=math.ceil(each.count / factor), context=each.context // factor)
        for each in schema.node_types
    )
    # However few the labels, one node stays for training and one for validation.
    firsts = [examples.part(part).nodes[:1] for part in (Split.TRAIN, Split.VAL)]
    spaced = torch.arange(0, len(examples), factor)
    targets = torch.cat([*firsts, spaced[len(firsts) :]])[: len(spaced)]
    smaller = FullGraph(
        replace(schema, node_types=tuple(node_types)),
        tuple(None if x is None else _fewer_rows(x, factor) for x in graph.features),
        tuple(edges),
        tuple({} for _ in graph.ids),
        graph.reverses,
    )
    return LabelledGraph(
        smaller, Examples.per_node(examples.labels[targets], examples.split[targets])
    )


def _fewer(nodes: Tensor, count: int, factor: int) -> Tensor:
    """One end of each edge. A new node has the mean degree of `factor` old ones of like degree."""
    rank = nodes.bincount(minlength=count).sort().values.cumsum(0)
    return torch.searchsorted(rank, torch.arange(0, len(nodes), factor), right=True) // factor


def _fewer_rows(x: Features, factor: int) -> Features:
    if isinstance(x, Tensor):
        return x[::factor].contiguous()
    rows, shape = x.pattern.rows[::factor] // factor, (math.ceil(x.shape[0] / factor), x.shape[1])
    return SparseMatrix.from_entries(rows, x.pattern.columns[::factor], x.values[::factor], shape)
