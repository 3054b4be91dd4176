"""A few nodes of a large graph, with the edges that bring them their messages."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from hetlab.graph.features import rows_of
from hetlab.graph.graph import FullGraph, Graph, Rows, States, Update
from hetlab.graph.schema import Types
from hetlab.graph.structure.edge_list import EdgeList
from hetlab.ops.caching import cached_property


@dataclass(eq=False, repr=False)
class Block(Graph):
    """A sample, or one chunk of a layer. Its schema is the whole graph's.

    Nodes and edges are in the order of hops, so what a later layer needs is the start of what an
    earlier one does.
    """

    source: FullGraph
    numbers: Tensor
    """Each node's number among all nodes of the whole graph."""
    links: EdgeList
    """Between positions in `numbers`, with the schema's relations."""
    sizes: Sequence[tuple[int, int]]
    """The numbers of nodes and of edges within 0, 1, 2, … hops of the seed nodes."""
    drawn: Block | None = None
    """The block on the CPU. Counting there spares the waits for a device."""

    def __post_init__(self) -> None:
        self.schema, self.dtype = self.source.schema, self.source.dtype
        self.device = self.numbers.device
        self.num_receivers = self.sizes[max(len(self.sizes) - 2, 0)][0]

    @classmethod
    def of_targets(cls, whole: FullGraph, nodes: Tensor) -> Block:
        """These target nodes, without any edge."""
        numbers, none = nodes + whole.schema.starts()[whole.schema.target], nodes[:0]
        return cls(whole, numbers, EdgeList(none, none, none), [(len(nodes), 0)])

    @property
    def whole(self) -> FullGraph:
        return self.source

    def to(self, device: torch.device) -> Block:
        """The whole graph stays where it is: only the rows that are read follow."""
        if device == self.device:
            return self
        links = self.links.apply(lambda x: x.to(device))
        return replace(self, numbers=self.numbers.to(device), links=links, drawn=self)

    def count(self, node_type: int) -> int:
        return len(self._members[node_type])

    def receivers(self, node_type: int) -> int:
        return self._receivers[node_type]

    def node_index(self, node_type: int) -> Tensor:
        return self._members[node_type]

    def per_node(self, node_type: int, build: Callable[..., Rows], *arguments: Hashable) -> Rows:
        return self._rows(self.whole.derived(build, *arguments), node_type)

    def hops(self, layers: int) -> Sequence[Graph]:
        if layers != len(self.sizes) - 1:
            raise ValueError(f"A model with hops={len(self.sizes) - 1} asks for {layers} of them.")
        return [self._within(hops) for hops in range(layers, 0, -1)]

    def update(self, node_type: int, update: Update, states: States, own: Tensor) -> Tensor:
        return update(self, states, own[: self.receivers(node_type)])

    def flatten(self, states: States) -> Tensor:
        by_type = super().flatten(states)
        positions = torch.cat([self._positions[node_type] for node_type in states])
        return torch.empty_like(by_type).index_copy_(0, positions, by_type)

    def flat_index(self, node_types: Types) -> Tensor:
        start = dict(zip(node_types, self.schema.starts(node_types), strict=False))
        shifts = [start.get(k, 0) - own for k, own in enumerate(self.schema.starts())]
        return self.numbers + self.numbers.new_tensor(shifts).index_select(0, self._types)

    def edge_list(self, node_types: Types) -> EdgeList:
        among, nodes = self.schema.relations_among(node_types), len(self.numbers)
        relation = torch.searchsorted(self.numbers.new_tensor(among), self.links.relation)
        sender, receiver, weight = self.links.sender, self.links.receiver, self.links.weight
        return EdgeList(sender, relation, receiver, weight, nodes, len(among), self.num_receivers)

    @cached_property
    def features(self) -> Any:  # type: ignore[override]
        by_type = enumerate(self.whole.features)
        return tuple(None if x is None else self._rows(x, node_type) for node_type, x in by_type)

    @cached_property
    def edges(self) -> tuple[Tensor, ...]:  # type: ignore[override]
        within_type = torch.empty_like(self.numbers)
        for positions in self._positions:
            within_type.index_copy_(0, positions, torch.arange(len(positions), device=self.device))
        ends = [within_type.index_select(0, x) for x in (self.links.sender, self.links.receiver)]
        return tuple(
            torch.stack([end.index_select(0, links) for end in ends]) for links in self._by_relation
        )

    @cached_property
    def edge_weights(self) -> tuple[Tensor, ...] | None:
        if (weight := self.links.weight) is None:
            return None
        return tuple(weight.index_select(0, links) for links in self._by_relation)

    def _within(self, hops: int) -> Block:
        if hops == len(self.sizes) - 1:
            return self
        nodes, edges = self.sizes[hops]
        links = self.links.apply(lambda x: x[:edges])
        drawn = self.drawn and self.drawn._within(hops)
        return Block(self.whole, self.numbers[:nodes], links, self.sizes[: hops + 1], drawn)

    def _rows(self, x: Any, node_type: int) -> Any:
        return rows_of(x, (self.drawn or self)._members[node_type]).to(self.device)

    @cached_property
    def _types(self) -> Tensor:
        ends = self.numbers.new_tensor(self.schema.starts()[1:])
        return torch.bucketize(self.numbers, ends, right=True)

    @cached_property
    def _positions(self) -> Sequence[Tensor]:
        """By type, where its nodes are in `numbers`."""
        if self.drawn:
            return [each.to(self.device) for each in self.drawn._positions]
        return _grouped(self._types, len(self.schema.node_types))

    @cached_property
    def _members(self) -> list[Tensor]:
        pairs = zip(self._positions, self.schema.starts(), strict=False)
        return [self.numbers.index_select(0, positions) - start for positions, start in pairs]

    @cached_property
    def _receivers(self) -> list[int]:
        types = (self.drawn or self)._types[: self.num_receivers]
        return torch.bincount(types, minlength=len(self.schema.node_types)).tolist()

    @cached_property
    def _by_relation(self) -> Sequence[Tensor]:
        if self.drawn:
            return [each.to(self.device) for each in self.drawn._by_relation]
        return _grouped(self.links.relation, len(self.schema.relations))


def _grouped(groups: Tensor, count: int) -> Sequence[Tensor]:
    """The positions of each group's elements, in order."""
    # A radix sort takes one pass over keys of one byte.
    order = groups.to(torch.uint8 if count <= 256 else torch.int32).argsort(stable=True)
    return order.split(torch.bincount(groups, minlength=count).tolist()) if count else ()
