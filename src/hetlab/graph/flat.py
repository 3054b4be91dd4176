"""The nodes of several types numbered in one sequence, for models that see one graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hetlab.graph.block import Block
from hetlab.graph.chunked import Chunked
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
    weight: Tensor | None
    """In a sample, how many of the whole graph's entries each stands for."""

    def __init__(self, graph: Graph, senders: Types, receivers: Types) -> None:
        edges, rows = TypedEdges.among(graph, senders), sum(map(graph.receivers, receivers))
        wanted, loops = edges.receiver < rows, torch.arange(rows, device=graph.device)
        self.pattern, order = SparsePattern.sorting(
            torch.cat([edges.receiver[wanted], loops]),
            torch.cat([edges.sender[wanted], loops]),
            (rows, edges.nodes),
        )
        relation = loops.new_tensor(edges.relations)[edges.relation[wanted]]
        self.relation = F.pad(relation, (0, rows), value=len(graph.schema.relations))[order]
        self.weight = None
        if edges.weight is not None:
            self.weight = F.pad(edges.weight[wanted], (0, rows), value=1)[order]


def flattened(graph: Graph, states: Mapping[int, Tensor]) -> Tensor:
    """The states of all nodes in one sequence: by type or, in a block, by hop."""
    by_type = torch.cat(list(states.values()))
    if not isinstance(graph, Block):
        return by_type
    positions = torch.cat([graph.positions[node_type] for node_type in states])
    return torch.empty_like(by_type).index_copy_(0, positions, by_type)


@dataclass(frozen=True)
class FlatHop:
    """Runs a layer on states in one sequence, as `layer(h, build(graph, senders, receivers))`."""

    graph: Graph
    build: Callable[[Graph, Types, Types], Any]
    senders: Types
    receivers: Types

    def __call__(self, layer: Callable[[Tensor, Any], Tensor], h: Tensor) -> Tensor:
        graph, types = self.graph, (self.senders, self.receivers)
        if not isinstance(graph, Chunked):
            return layer(h, graph.derived(self.build, *types))
        parts = (
            layer(h.index_select(0, chunk.places(self.senders)), self.build(chunk, *types))
            for node_type in self.receivers
            for chunk in graph.chunks(node_type)
        )
        return graph.assembled(self.receivers, parts)

    def carrying(
        self, layer: Callable[..., tuple[Tensor, Any]], h: Tensor, previous: list[Any]
    ) -> tuple[Tensor, list[Any]]:
        """For a layer that also takes and gives values on the edges. Lists have each chunk's."""
        given, carried = iter(previous), []

        def states_only(h: Tensor, edges: Any) -> Tensor:
            h, values = layer(h, edges, next(given, None))
            carried.append(values)
            return h

        return self(states_only, h), carried


def flat_hops(
    graph: Graph,
    types: Sequence[tuple[Types, Types]],
    build: Callable[[Graph, Types, Types], Any] = FlatEdges,
) -> list[FlatHop]:
    """A hop for each layer of `layer_types`."""
    hops = zip(graph.hops(len(types)), types, strict=True)
    return [FlatHop(hop, build, *ends) for hop, ends in hops]


def in_degrees(graph: Graph, types: Sequence[int]) -> Tensor:
    """The number of the whole graph's edges into each node of the `types`, in one sequence."""
    if isinstance(graph, Block):
        everyone = graph.whole.derived(in_degrees, range(len(graph.schema.node_types)))
        return everyone[graph.numbers.to(everyone.device)].to(graph.device)
    degrees = []
    for node_type in types:
        degree = torch.zeros(graph.count(node_type), dtype=graph.dtype, device=graph.device)
        for k in graph.schema.incoming(node_type):
            degree += torch.bincount(graph.edges[k][1], minlength=len(degree))
        degrees.append(degree)
    return torch.cat(degrees)
