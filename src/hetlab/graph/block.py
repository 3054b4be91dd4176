"""A few nodes of a large graph, with the edges that bring them their messages."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from hetlab.graph.adjacency import Edges, type_starts
from hetlab.graph.features import rows_of
from hetlab.graph.graph import Graph, Rows, Update


class Block(Graph):
    """A sample, or one chunk of a layer. Models read it as they read a whole graph.

    `numbers` has the whole graph's number of each node, and `links` has positions in `numbers`.
    Both are in the order of hops, so what a later layer needs is the start of what an earlier one
    does. `sizes` has the numbers of nodes and of edges within 0, 1, 2, … hops of the seed nodes.
    The schema is the whole graph's.
    """

    def __init__(
        self, whole: Graph, numbers: Tensor, links: Edges, sizes: Sequence[tuple[int, int]]
    ) -> None:
        vars(self).update(schema=whole.schema, dtype=whole.dtype, _derived={})
        self._whole, self.numbers, self.links, self.sizes = whole, numbers, links, sizes
        self.receiving = sizes[max(len(sizes) - 2, 0)][0]
        """How many nodes, the first of `numbers`, are receivers."""

    @classmethod
    def of_targets(cls, whole: Graph, nodes: Tensor) -> Block:
        """These target nodes, without any edge."""
        numbers, none = nodes + type_starts(whole.schema)[whole.schema.target], nodes[:0]
        return cls(whole, numbers, Edges(none, none, none, None), [(len(nodes), 0)])

    def __repr__(self) -> str:
        return f"<Block of {len(self.numbers):,} nodes and {len(self.links.sender):,} edges>"

    @property
    def whole(self) -> Graph:
        return self._whole

    @property
    def device(self) -> torch.device:
        return self.numbers.device

    def count(self, node_type: int) -> int:
        return len(self.members[node_type])

    def receivers(self, node_type: int) -> int:
        return self._receivers[node_type]

    def per_node(self, node_type: int, build: Callable[..., Rows], *arguments: Hashable) -> Rows:
        return self._rows(self.whole.derived(build, *arguments), node_type)

    def hops(self, layers: int) -> Sequence[Graph]:
        if layers != len(self.sizes) - 1:
            raise ValueError(f"A model with hops={len(self.sizes) - 1} asks for {layers} of them.")
        return [self._within(hops) for hops in range(layers, 0, -1)]

    def update(
        self, node_type: int, update: Update, states: Mapping[int, Tensor], own: Tensor
    ) -> Tensor:
        return update(self, states, own[: self.receivers(node_type)])

    def to(self, device: torch.device, dtype: torch.dtype | None = None) -> Block:
        """The whole graph stays where it is: only the rows that are read follow."""
        links: Any = (None if each is None else each.to(device) for each in self.links)
        return Block(self.whole, self.numbers.to(device), Edges(*links), self.sizes)

    def places(self, node_types: Sequence[int]) -> Tensor:
        """Each node's number among the whole graph's nodes of these types, in this order."""
        starts, shifts, start = type_starts(self.schema), [0] * len(self.schema.node_types), 0
        for node_type in node_types:
            shifts[node_type] = start - starts[node_type]
            start += self.whole.count(node_type)
        return self.numbers + self.numbers.new_tensor(shifts).index_select(0, self._types)

    @cached_property
    def positions(self) -> Sequence[Tensor]:
        """By type, where its nodes are in `numbers`."""
        return _grouped(self._types, len(self.schema.node_types))

    @cached_property
    def members(self) -> list[Tensor]:
        """By type, the numbers that its nodes have within that type of the whole graph."""
        pairs = zip(self.positions, type_starts(self.schema), strict=False)
        return [self.numbers.index_select(0, positions) - start for positions, start in pairs]

    @cached_property
    def features(self) -> Any:
        return tuple(
            None if x is None else self._rows(x, node_type)
            for node_type, x in enumerate(self.whole.features)
        )

    @cached_property
    def labels(self) -> Tensor:
        return self._rows(self.whole.labels, self.schema.target)

    @cached_property
    def split(self) -> Tensor:
        return self._rows(self.whole.split, self.schema.target)

    @cached_property
    def edges(self) -> tuple[Tensor, ...]:
        within_type = torch.empty_like(self.numbers)
        for positions in self.positions:
            within_type.index_copy_(0, positions, torch.arange(len(positions), device=self.device))
        sender, _, receiver, _ = self.links
        ends = within_type.index_select(0, sender), within_type.index_select(0, receiver)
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
        links: Any = (None if each is None else each[:edges] for each in self.links)
        return Block(self.whole, self.numbers[:nodes], Edges(*links), self.sizes[: hops + 1])

    def _rows(self, x: Any, node_type: int) -> Any:
        return rows_of(x, self.members[node_type].to(self.whole.device)).to(self.device)

    @cached_property
    def _types(self) -> Tensor:
        ends = self.numbers.new_tensor(type_starts(self.schema)[1:])
        return torch.bucketize(self.numbers, ends, right=True)

    @cached_property
    def _receivers(self) -> list[int]:
        types = self._types[: self.receiving]
        return torch.bincount(types, minlength=len(self.schema.node_types)).tolist()

    @cached_property
    def _by_relation(self) -> Sequence[Tensor]:
        return _grouped(self.links.relation, len(self.schema.relations))


def _grouped(groups: Tensor, count: int) -> Sequence[Tensor]:
    """The positions of each group's elements, in order."""
    # A radix sort takes one pass over keys of one byte.
    order = groups.to(torch.uint8 if count <= 256 else torch.int32).argsort(stable=True)
    return order.split(torch.bincount(groups, minlength=count).tolist()) if count else ()
