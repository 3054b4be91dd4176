"""The nodes of several types numbered in one sequence, for models that see one graph."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from hetlab.graph.graph import Graph
from hetlab.graph.schema import Schema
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
        *starts, columns = accumulate(map(graph.count, senders), initial=0)
        start, rows = dict(zip(senders, starts, strict=True)), sum(map(graph.count, receivers))
        relations = [k for receiver in receivers for k in graph.schema.incoming(receiver)]
        loops = torch.arange(rows, device=graph.device).expand(2, -1)
        parts = []
        for k in relations:
            ends = graph.schema.relations[k]
            shift = loops.new_tensor([[start[ends.sender]], [start[ends.receiver]]])
            parts.append(graph.edges[k] + shift)
        sender, receiver = torch.cat([*parts, loops], dim=1)
        self.pattern, order = SparsePattern.sorting(receiver, sender, (rows, columns))
        numbers = loops.new_tensor([*relations, len(graph.schema.relations)])
        sizes = loops.new_tensor([part.shape[1] for part in (*parts, loops)])
        self.relation = numbers.repeat_interleave(sizes)[order]


def in_degrees(graph: Graph, types: Sequence[int]) -> Tensor:
    """The number of edges into each node of the `types`, in their order."""
    degrees = []
    for node_type in types:
        degree = torch.zeros(graph.count(node_type), dtype=graph.dtype, device=graph.device)
        for k in graph.schema.incoming(node_type):
            degree += torch.bincount(graph.edges[k][1], minlength=len(degree))
        degrees.append(degree)
    return torch.cat(degrees)
