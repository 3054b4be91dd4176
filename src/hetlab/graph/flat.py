"""The nodes of several types numbered in one sequence, for models that see one graph."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from hetlab.graph.graph import Graph
from hetlab.graph.schema import Schema
from hetlab.graph.typed_edges import TypedEdges
from hetlab.ops import SparsePattern

Types = tuple[int, ...]


def layer_types(schema: Schema, layers: int) -> list[tuple[Types, Types]]:
    """For each layer, the node types that it reads and those that it must update.

    Types nearer the target come first, so the nodes that a layer updates are the first of those
    that it reads, and its edges are the first of the previous layer's.
    """
    reach = schema.reach(layers, cumulative=True)
    order = tuple(dict.fromkeys(each for types in reversed(reach) for each in types))
    return list(pairwise(order[: len(types)] for types in reach))


class FlatEdges:
    """A + I as receivers × senders: every edge into the `receivers`, and a self-loop at each."""

    pattern: SparsePattern
    relation: Tensor
    """Of each entry. Self-loops have the number after the schema's last relation."""

    def __init__(self, graph: Graph, senders: Types, receivers: Types) -> None:
        edges, rows = TypedEdges.among(graph, senders), sum(map(graph.count, receivers))
        wanted, loops = edges.receiver < rows, torch.arange(rows, device=graph.device)
        self.pattern, order = SparsePattern.sorting(
            torch.cat([edges.receiver[wanted], loops]),
            torch.cat([edges.sender[wanted], loops]),
            (rows, edges.nodes),
        )
        relation = loops.new_tensor(edges.relations)[edges.relation[wanted]]
        self.relation = F.pad(relation, (0, rows), value=len(graph.schema.relations))[order]


def in_degrees(graph: Graph, types: Sequence[int]) -> Tensor:
    """The number of edges into each node of the `types`, in their order."""
    degrees = []
    for node_type in types:
        degree = torch.zeros(graph.count(node_type), dtype=graph.dtype, device=graph.device)
        for k in graph.schema.incoming(node_type):
            degree += torch.bincount(graph.edges[k][1], minlength=len(degree))
        degrees.append(degree)
    return torch.cat(degrees)
