"""Exact evaluation in little memory: each layer goes through its receivers a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import pairwise

import torch
from torch import Tensor

from hetlab.graph.adjacency import Adjacency, type_starts
from hetlab.graph.block import Block
from hetlab.graph.features import ranges
from hetlab.graph.graph import Graph, Rows, Update


class Chunked(Graph):
    """A whole graph, for passes without gradients.

    A chunk is a run of nodes of one type with all their edges, and has at most `size` nodes and
    edges together. A node with more edges than that is a chunk by itself.
    """

    def __init__(self, whole: Graph, adjacency: Callable[[Graph], Adjacency], size: int) -> None:
        vars(self).update({each.name: getattr(whole, each.name) for each in fields(whole)})
        vars(self).update(_derived={})
        self._whole, self.adjacency, self.size = whole, adjacency, size

    @property
    def whole(self) -> Graph:
        return self._whole

    def per_node(self, node_type: int, build: Callable[..., Rows], *arguments: Hashable) -> Rows:
        return self.whole.derived(build, *arguments).to(self.device)  # type: ignore[return-value]

    def to(self, device: torch.device, dtype: torch.dtype | None = None) -> Chunked:
        """The edges stay where they are, and follow chunk by chunk."""
        moved = Chunked(self.whole, self.adjacency, self.size)
        features = tuple(None if x is None else x.to(device) for x in self.features)
        labels, split = self.labels.to(device), self.split.to(device)
        vars(moved).update(features=features, labels=labels, split=split)
        return moved

    def update(
        self, node_type: int, update: Update, states: Mapping[int, Tensor], own: Tensor
    ) -> Tensor:
        parts = (update(*each) for each in self.inputs(node_type, states, own))
        return self.assembled([node_type], parts)

    # Processes that share a pass (training/ddp.py) give the next three another meaning.

    def span(self, node_type: int) -> tuple[int, int]:
        """The run of a type's nodes that the chunks cover."""
        return 0, self.count(node_type)

    def assembled(self, node_types: Sequence[int], parts: Iterable[Tensor]) -> Tensor:
        """A row for each node of these types, from those of their chunks."""
        return joined(parts, sum(map(self.count, node_types)))

    def summed(self, total: Tensor) -> Tensor:
        """A sum over all nodes, from that over the chunks."""
        return total

    def inputs(
        self, node_type: int, states: Mapping[int, Tensor], own: Tensor
    ) -> Iterator[tuple[Block, dict[int, Tensor], Tensor]]:
        """For each chunk, the arguments of an `Update`."""
        senders = self.schema.senders(node_type)
        for chunk in self.chunks(node_type):
            read = {each: states[each].index_select(0, chunk.members[each]) for each in senders}
            yield chunk, read, own.index_select(0, chunk.members[node_type][: chunk.receiving])

    def load(self, node_type: int) -> Tensor:
        """A running count of nodes and edges, before each node of a type and after the last."""
        start, end = type_starts(self.schema)[node_type : node_type + 2]
        first_edge = self.whole.derived(self.adjacency).first_edge
        return first_edge[start : end + 1] + torch.arange(end + 1 - start)

    def chunks(self, node_type: int) -> Iterator[Block]:
        adjacency, load = self.whole.derived(self.adjacency), self.load(node_type)
        start, (begin, end) = type_starts(self.schema)[node_type], self.span(node_type)
        bounds = [begin]
        while len(bounds) == 1 or bounds[-1] < end:
            fitting = int(torch.searchsorted(load, load[bounds[-1]] + self.size, right=True)) - 1
            bounds.append(min(max(fitting, bounds[-1] + 1), end))
        for first, last in pairwise(bounds):
            receivers = torch.arange(start + first, start + last)
            slots = adjacency.slots(receivers)
            edges = adjacency.edges(slots, *ranges(slots.start, slots.degree), weight=None)
            nodes, sender = adjacency.renumbered(receivers, edges.sender)
            sizes = [(len(receivers), 0), (len(nodes), len(sender))]
            yield Block(self.whole, nodes, edges._replace(sender=sender), sizes).to(self.device)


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
