"""The edges into each node, in a form that is read in time proportional to what is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hetlab.graph.features import ranges
from hetlab.graph.structure.edge_list import EdgeList
from hetlab.ops.caching import cached_property


class Segments(NamedTuple):
    """A segment holds one node's neighbours in one relation."""

    receiver: Tensor
    """The position of the segment's node among those that were asked for."""
    relation: Tensor
    start: Tensor
    degree: Tensor


@dataclass(frozen=True, eq=False)
class Adjacency:
    """CSR on two levels: from a node to its segments, and from a segment to its senders.

    Nodes are numbered one type after another. The size grows with nodes + edges, however many
    relations there are.
    """

    first_segment: Tensor
    relation: Tensor
    start: Tensor
    degree: Tensor
    senders: Tensor
    first_edge: Tensor
    """For each node, how many edges the nodes before it receive."""

    def segments(self, nodes: Tensor) -> Segments:
        first = self.first_segment.index_select(0, nodes)
        receiver, segments = ranges(first, self.first_segment.index_select(0, nodes + 1) - first)
        tables = self.relation, self.start, self.degree
        return Segments(receiver, *(table.index_select(0, segments).long() for table in tables))

    def edges(
        self, segments: Segments, segment: Tensor, index: Tensor, weight: Tensor | None
    ) -> EdgeList:
        """The edges at these positions of `senders`, each of which is in one of the segments."""
        return EdgeList(
            self.senders.index_select(0, index).long(),
            segments.relation.index_select(0, segment),
            segments.receiver.index_select(0, segment),
            weight,
        )

    def renumbered(self, known: Tensor, met: Tensor) -> tuple[Tensor, Tensor]:
        """The distinct nodes `known`, then the others of `met`; and where each of `met` is."""
        nodes = torch.cat([known, met])
        places = torch.arange(len(nodes))
        self._scratch.scatter_reduce_(0, nodes, places, "amin", include_self=False)
        first = self._scratch.index_select(0, nodes)
        is_first = first == places
        return nodes[is_first], is_first.cumsum(0).sub_(1).index_select(0, first[len(known) :])

    @cached_property
    def _scratch(self) -> Tensor:
        """A cell per node saves a sort. Cells are written before they are read, never cleared."""
        return torch.empty(len(self.first_segment), dtype=torch.long)


def compress(nodes: int, starts: Sequence[Sequence[int]], *edges: Tensor) -> dict[str, Tensor]:
    """The arrays of an `Adjacency`. `starts` has each relation's first sender and receiver."""
    number = torch.int32 if nodes < 2**31 else torch.int64
    senders = torch.empty(sum(each.shape[1] for each in edges), dtype=number)
    segments, filled = [torch.zeros(3, 0, dtype=torch.long)], 0
    for k, (sender, receiver) in enumerate(edges):
        receiver, order = receiver.to(number).sort(stable=True)
        senders[filled : filled + len(order)] = sender.index_select(0, order).add_(starts[k][0])
        node, degree = receiver.unique_consecutive(return_counts=True)
        segments.append(torch.stack([node + starts[k][1], torch.full_like(degree, k), degree]))
        filled += len(order)
    node, relation, degree = torch.cat(segments, dim=1)
    order = node.argsort(stable=True)
    first_segment = F.pad(torch.bincount(node, minlength=nodes).cumsum(0), (1, 0))
    return {
        "first_segment": first_segment,
        "relation": relation[order].int(),
        "start": (degree.cumsum(0) - degree)[order],
        "degree": degree[order],
        "senders": senders,
        "first_edge": F.pad(degree[order].cumsum(0), (1, 0))[first_segment],
    }
