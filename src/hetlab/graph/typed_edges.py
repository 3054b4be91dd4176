"""All relations at once, over one numbering of the nodes of several types."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from hetlab.graph.block import Block
from hetlab.graph.graph import Graph


@dataclass(frozen=True, eq=False)
class TypedEdges:
    """The edges among some node types. Nodes are numbered by type or, in a block, by hop."""

    sender: Tensor
    relation: Tensor
    """Positions in `relations`."""
    receiver: Tensor
    relations: list[int]
    nodes: int
    target: slice
    """The numbers of the target type's nodes. In a block, of its seed nodes."""
    weight: Tensor | None = None
    """In a sample, how many of the whole graph's edges each stands for."""

    @classmethod
    def among(cls, graph: Graph, node_types: Sequence[int]) -> "TypedEdges":
        relations = graph.schema.relations_among(node_types)
        if isinstance(graph, Block):
            sender, relation_of_edge, receiver, weight = graph.links
            among = torch.searchsorted(sender.new_tensor(relations), relation_of_edge)
            seeds = slice(graph.sizes[0][0])
            return cls(sender, among, receiver, relations, len(graph.numbers), seeds, weight)
        *starts, nodes = accumulate(map(graph.count, node_types), initial=0)
        start = dict(zip(node_types, starts, strict=True))
        parts = [torch.zeros(3, 0, dtype=torch.long, device=graph.device)]
        for position, k in enumerate(relations):
            relation, (sender, receiver) = graph.schema.relations[k], graph.edges[k]
            ends = sender + start[relation.sender], receiver + start[relation.receiver]
            parts.append(torch.stack([ends[0], torch.full_like(sender, position), ends[1]]))
        sender, relation_of_edge, receiver = torch.cat(parts, dim=1)
        first = start[graph.schema.target]
        target = slice(first, first + graph.count(graph.schema.target))
        return cls(sender, relation_of_edge, receiver, relations, nodes, target)


def distinct_pairs(major: Tensor, minor: Tensor, minors: int) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct pairs in sorted order, as two columns, and which of them each given pair is."""
    stride = max(minors, 1)
    keys, which = (major * stride + minor).unique(return_inverse=True)
    return keys // stride, keys % stride, which
