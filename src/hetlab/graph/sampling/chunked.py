"""Exact evaluation in little memory: each layer goes through its receivers a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from hetlab.graph.features import ranges
from hetlab.graph.graph import CPU, FlatLayer, FullGraph, Graph, Rows, States, Update
from hetlab.graph.sampling.adjacency import Adjacency
from hetlab.graph.sampling.block import Block
from hetlab.graph.schema import Types


@dataclass(eq=False, repr=False)
class Chunked(Graph):
    """A whole graph, for passes without gradients. Its edges reach the device chunk by chunk.

    A chunk is a run of nodes of one type with all their edges, and has at most `size` nodes and
    edges together. A node with more edges than that is a chunk by itself.
    """

    source: FullGraph
    adjacency: Callable[[FullGraph], Adjacency]
    size: int
    device: torch.device = CPU

    def __post_init__(self) -> None:
        source = self.source
        self.schema, self.edges, self.dtype = source.schema, source.edges, source.dtype
        self.features = tuple(None if x is None else x.to(self.device) for x in source.features)

    @property
    def whole(self) -> FullGraph:
        return self.source

    def to(self, device: torch.device) -> Chunked:
        return replace(self, device=device)

    def per_node(self, node_type: int, build: Callable[..., Rows], *arguments: Hashable) -> Rows:
        return self.whole.derived(build, *arguments).to(self.device)  # type: ignore[return-value]

    def update(self, node_type: int, update: Update, states: States, own: Tensor) -> Tensor:
        parts = (update(*each) for each in self._inputs(node_type, states, own))
        return self.assembled([node_type], parts)

    def mean_over_chunks(self, node_type: int, mean: Update, states: States, own: Tensor) -> Tensor:
        inputs = self._inputs(node_type, states, own)
        total: Any = sum(each[0].num_receivers * mean(*each).double() for each in inputs)
        return total / max(len(own), 1)

    def target_batches(self, nodes: Tensor, width: int) -> Iterator[tuple[Graph, Tensor | slice]]:
        for part in nodes.cpu().split(max(self.size // width, 1)):
            yield Block.of_targets(self.whole, part).to(self.device), slice(None)

    def flat_index(self, node_types: Types) -> Tensor:
        return torch.arange(sum(map(self.count, node_types)), device=self.device)

    def update_flat(
        self, layer: FlatLayer, h: Tensor, build: Callable[..., Any], ends: tuple[Types, Types]
    ) -> Tensor:
        senders, receivers = ends
        chunks = (chunk for node_type in receivers for chunk in self.chunks(node_type))
        parts = (layer(h.index_select(0, x.flat_index(senders)), build(x, *ends)) for x in chunks)
        return self.assembled(receivers, parts)

    def span(self, node_type: int) -> tuple[int, int]:
        """The run of a type's nodes that this process computes."""
        return 0, self.count(node_type)

    def assembled(self, node_types: Sequence[int], parts: Iterable[Tensor]) -> Tensor:
        """A row for each node of these types, from those of their chunks."""
        return joined(parts, sum(map(self.count, node_types)))

    def load(self, node_type: int) -> Tensor:
        """A running count of nodes and edges, before each node of a type and after the last."""
        start, end = self.schema.starts()[node_type : node_type + 2]
        first_edge = self.whole.derived(self.adjacency).first_edge
        return first_edge[start : end + 1] + torch.arange(end + 1 - start)

    def chunks(self, node_type: int) -> Iterator[Block]:
        adjacency, load = self.whole.derived(self.adjacency), self.load(node_type)
        start, (begin, end) = self.schema.starts()[node_type], self.span(node_type)
        bounds = [begin]
        while len(bounds) == 1 or bounds[-1] < end:
            fitting = int(torch.searchsorted(load, load[bounds[-1]] + self.size, right=True)) - 1
            bounds.append(min(max(fitting, bounds[-1] + 1), end))
        for first, last in pairwise(bounds):
            receivers = torch.arange(start + first, start + last)
            segments = adjacency.segments(receivers)
            edges = adjacency.edges(segments, *ranges(segments.start, segments.degree), weight=None)
            nodes, sender = adjacency.renumbered(receivers, edges.sender)
            sizes = [(len(receivers), 0), (len(nodes), len(sender))]
            yield Block(self.whole, nodes, replace(edges, sender=sender), sizes).to(self.device)

    def _inputs(
        self, node_type: int, states: States, own: Tensor
    ) -> Iterator[tuple[Block, States, Tensor]]:
        """For each chunk, the arguments of an `Update`."""
        senders = self.schema.senders(node_type)
        for chunk in self.chunks(node_type):
            read = {each: states[each].index_select(0, chunk.node_index(each)) for each in senders}
            yield (
                chunk,
                read,
                own.index_select(0, chunk.node_index(node_type)[: chunk.num_receivers]),
            )


def joined(parts: Iterable[Tensor], rows: int) -> Tensor:
    """`torch.cat` of at least one part, without holding them all."""
    whole, filled = None, 0
    for part in parts:
        if whole is None:
            whole = part.new_empty(rows, *part.shape[1:])
        whole[filled : filled + len(part)] = part
        filled += len(part)
    assert whole is not None
    return whole
