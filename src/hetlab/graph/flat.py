"""The nodes of several types numbered in one sequence, for models that see one graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from hetlab.graph.graph import FlatLayer, Graph
from hetlab.graph.schema import Schema, Types
from hetlab.graph.structure.edge_list import EdgeList


def layer_types(schema: Schema, layers: int) -> list[tuple[Types, Types]]:
    """For each layer, the node types that it reads and those that it must update.

    Types nearer the target come first, so the nodes that a layer updates are the first of those
    that it reads, and its edges are the first of the previous layer's.
    """
    reach = schema.reach(layers, cumulative=True)
    order = tuple(dict.fromkeys(each for types in reversed(reach) for each in types))
    return list(pairwise(order[: len(types)] for types in reach))


def flat_edges(graph: Graph, senders: Types, receivers: Types) -> EdgeList:
    """A + I, sorted by receiver. Relations are the schema's, and self-loops come after them."""
    edges, rows = graph.edge_list(senders), sum(map(graph.receivers, receivers))
    relation = edges.relation.new_tensor(graph.schema.relations_among(senders))[edges.relation]
    relations, wanted = len(graph.schema.relations), edges.receiver < rows
    edges = replace(edges, relation=relation, num_relations=relations, num_receivers=rows)
    edges = edges.apply(lambda x: x[wanted]).with_self_loops(
        torch.arange(rows, device=graph.device)
    )
    order = edges.receiver.int().argsort(stable=True)
    return edges.apply(lambda x: x.index_select(0, order))


@dataclass(frozen=True)
class FlatHop:
    """Runs a layer on states in one sequence, as `layer(h, build(graph, senders, receivers))`."""

    graph: Graph
    build: Callable[[Graph, Types, Types], Any]
    senders: Types
    receivers: Types

    def __call__(self, layer: FlatLayer, h: Tensor) -> Tensor:
        return self.graph.update_flat(layer, h, self.build, (self.senders, self.receivers))

    def by_type(self, h: Tensor) -> dict[int, Tensor]:
        return self.graph.unflatten(h, self.receivers)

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
    build: Callable[[Graph, Types, Types], Any] = flat_edges,
) -> list[FlatHop]:
    """A hop for each layer of `layer_types`."""
    hops = zip(graph.hops(len(types)), types, strict=True)
    return [FlatHop(hop, build, *ends) for hop, ends in hops]


def in_degrees(graph: Graph, types: Types) -> Tensor:
    """The number of the whole graph's edges into each node of the `types`, in one sequence."""
    if (index := graph.flat_index(types)) is not None:
        everyone = graph.whole.derived(in_degrees, types)
        return everyone[index.to(everyone.device)].to(graph.device)
    degrees = []
    for node_type in types:
        degree = torch.zeros(graph.count(node_type), dtype=graph.dtype, device=graph.device)
        for k in graph.schema.incoming(node_type):
            degree += torch.bincount(graph.edges[k][1], minlength=len(degree))
        degrees.append(degree)
    return torch.cat(degrees)
