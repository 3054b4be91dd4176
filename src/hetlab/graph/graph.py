"""The protocol through which models read a graph, and the whole graph as tensors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from hetlab.graph.schema import Schema, Types
from hetlab.graph.structure.edge_list import EdgeList
from hetlab.ops import Features
from hetlab.ops.caching import Memo

Rows = TypeVar("Rows", bound=Features)
States = Mapping[int, Tensor]
"""By node type, nodes × hidden."""
Update = Callable[["Graph", States, Tensor], Tensor]
"""Takes a graph, the senders' states and the receivers' own, and gives the receivers' next."""
FlatLayer = Callable[[Tensor, Any], Tensor]
"""Takes the senders' states in one sequence and the edges, and gives the receivers' states."""
CPU = torch.device("cpu")


class Graph(Memo, ABC):
    """What a model reads: a `FullGraph`, a sampled `Block`, or a graph in chunks (`Chunked`).

    The methods here are those of a whole graph. Node types and relations go by their positions in
    the schema. A graph holds no label.

    Attributes:
        features: By node type, nodes × features, dense or sparse. None for a featureless type.
        edges: By relation, 2 × edges: senders, then receivers. A repeated edge counts twice.
    """

    schema: Schema
    features: tuple[Features | None, ...]
    edges: tuple[Tensor, ...]
    dtype: torch.dtype
    device: torch.device

    @property
    @abstractmethod
    def whole(self) -> FullGraph:
        """The graph that this is a part of."""

    @abstractmethod
    def to(self, device: torch.device) -> Graph: ...

    @property
    def edge_weights(self) -> tuple[Tensor, ...] | None:
        """How many of the whole graph's edges each edge stands for; None if only for itself."""
        return None

    def count(self, node_type: int) -> int:
        return self.schema.node_types[node_type].count

    def receivers(self, node_type: int) -> int:
        """How many nodes, the first of their type, get a new state from the edges."""
        return self.count(node_type)

    def node_index(self, node_type: int) -> Tensor | None:
        """The numbers that a type's nodes have in the whole graph; None if it has them all."""
        return None

    def per_node(self, node_type: int, build: Callable[..., Rows], *arguments: Hashable) -> Rows:
        """These nodes' rows of `whole.derived(build, *arguments)`, which has one type's."""
        return self.derived(build, *arguments)

    def hops(self, layers: int) -> Sequence[Graph]:
        """The graph along which each layer passes its messages."""
        return [self] * layers

    def update(self, node_type: int, update: Update, states: States, own: Tensor) -> Tensor:
        """The next states of one type's receivers."""
        return update(self, states, own)

    def mean_over_chunks(
        self, node_type: int, mean: Update, states: States, own: Tensor
    ) -> Tensor | None:
        """A mean over all receivers, from each chunk's. None if `update` sees them all at once."""
        return None

    def target_batches(self, nodes: Tensor, width: int) -> Iterator[tuple[Graph, Tensor | slice]]:
        """Graphs and rows that cover these target nodes, for a model that reads no edge."""
        yield self, nodes

    # Homogeneous layers number the nodes of several types in one sequence.

    def flatten(self, states: States) -> Tensor:
        return torch.cat(list(states.values()))

    def unflatten(self, h: Tensor, node_types: Types) -> dict[int, Tensor]:
        """The receivers' states by type."""
        return dict(zip(node_types, h.split([*map(self.receivers, node_types)]), strict=True))

    def flat_index(self, node_types: Types) -> Tensor | None:
        """`node_index` for that sequence."""
        return None

    def edge_list(self, node_types: Types) -> EdgeList:
        """The edges among these types. Relations are positions in `schema.relations_among`."""
        return EdgeList.among(self.schema, self.edges, node_types, self.device)

    def update_flat(
        self, layer: FlatLayer, h: Tensor, build: Callable[..., Any], ends: tuple[Types, Types]
    ) -> Tensor:
        """`layer(h, build(graph, *ends))`, where `ends` are the sending and receiving types."""
        return layer(h, self.derived(build, *ends))


@dataclass(frozen=True, eq=False)
class FullGraph(Graph):
    """Treat it as constant; `dataclasses.replace` makes another."""

    schema: Schema
    features: tuple[Features | None, ...]
    edges: tuple[Tensor, ...]
    ids: tuple[Mapping[str, Sequence[str]], ...]
    """By node type, its id columns by name. Empty where nodes go by their number."""
    reverses: tuple[int | None, ...]
    """By relation, the one that has its edges the other way round. A symmetric one is its own."""
    dtype: torch.dtype = torch.float32
    device: torch.device = CPU

    @property
    def whole(self) -> FullGraph:
        return self

    @property
    def extent(self) -> int:
        """The number of nodes and edges together."""
        return self.schema.starts()[-1] + sum(edges.shape[1] for edges in self.edges)

    def id_columns(self, node_type: int) -> Mapping[str, Sequence[str]]:
        return self.ids[node_type] or {"id": [str(node) for node in range(self.count(node_type))]}

    def with_relations(self, kept: Sequence[int]) -> FullGraph:
        """Only these relations, in this order."""
        position: dict[int | None, int] = {k: new for new, k in enumerate(kept)}
        return replace(
            self,
            schema=replace(self.schema, relations=tuple(self.schema.relations[k] for k in kept)),
            edges=tuple(self.edges[k] for k in kept),
            reverses=tuple(position.get(self.reverses[k]) for k in kept),
        )

    def to(self, device: torch.device, dtype: torch.dtype | None = None) -> FullGraph:
        dtype = dtype or self.dtype
        features = tuple(None if x is None else x.to(device, dtype) for x in self.features)
        edges = tuple(each.to(device) for each in self.edges)
        return replace(self, features=features, edges=edges, dtype=dtype, device=device)
