"""The edges into each node, in a form that is read in time proportional to what is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hetlab.graph.features import ranges
from hetlab.graph.schema import Schema


class Edges(NamedTuple):
    """Sorted by receiver, then by relation."""

    sender: Tensor
    relation: Tensor
    receiver: Tensor
    weight: Tensor | None
    """How many of the whole graph's edges each stands for; None if none was left out."""


class Slots(NamedTuple):
    """A slot is a node together with a relation in which it has neighbours."""

    receiver: Tensor
    """The position of the slot's node among those that were asked for."""
    relation: Tensor
    start: Tensor
    degree: Tensor


@dataclass(frozen=True, eq=False)
class Adjacency:
    """CSR on two levels: from a node to its slots, and from a slot to its senders.

    Nodes are numbered one type after another. The size grows with nodes + edges, however many
    relations there are.
    """

    first_slot: Tensor
    relation: Tensor
    start: Tensor
    degree: Tensor
    senders: Tensor
    first_edge: Tensor
    """For each node, how many edges the nodes before it receive."""

    def slots(self, nodes: Tensor) -> Slots:
        first = self.first_slot.index_select(0, nodes)
        receiver, slots = ranges(first, self.first_slot.index_select(0, nodes + 1) - first)
        tables = self.relation, self.start, self.degree
        return Slots(receiver, *(table.index_select(0, slots).long() for table in tables))

    def edges(self, slots: Slots, slot: Tensor, place: Tensor, weight: Tensor | None) -> Edges:
        """The edges at these places of `senders`, each of which belongs to one of the slots."""
        return Edges(
            self.senders.index_select(0, place).long(),
            slots.relation.index_select(0, slot),
            slots.receiver.index_select(0, slot),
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
        return torch.empty(len(self.first_slot), dtype=torch.long)


def type_starts(schema: Schema) -> list[int]:
    """The number of each type's first node, and then the number of nodes."""
    return list(accumulate((each.count for each in schema.node_types), initial=0))


def compress(nodes: int, starts: Sequence[Sequence[int]], *edges: Tensor) -> dict[str, Tensor]:
    """The arrays of an `Adjacency`. `starts` has each relation's first sender and receiver."""
    number = torch.int32 if nodes < 2**31 else torch.int64
    senders = torch.empty(sum(each.shape[1] for each in edges), dtype=number)
    slots, filled = [torch.zeros(3, 0, dtype=torch.long)], 0
    for k, (sender, receiver) in enumerate(edges):
        receiver, order = receiver.to(number).sort(stable=True)
        senders[filled : filled + len(order)] = sender.index_select(0, order).add_(starts[k][0])
        node, degree = receiver.unique_consecutive(return_counts=True)
        slots.append(torch.stack([node + starts[k][1], torch.full_like(degree, k), degree]))
        filled += len(order)
    node, relation, degree = torch.cat(slots, dim=1)
    order = node.argsort(stable=True)
    first_slot = F.pad(torch.bincount(node, minlength=nodes).cumsum(0), (1, 0))
    return {
        "first_slot": first_slot,
        "relation": relation[order].int(),
        "start": (degree.cumsum(0) - degree)[order],
        "degree": degree[order],
        "senders": senders,
        "first_edge": F.pad(degree[order].cumsum(0), (1, 0))[first_slot],
    }
