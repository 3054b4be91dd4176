"""A graph as tensors, and the batch in which a model receives it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, TypeVar

import torch
from torch import Tensor

from hetlab.graph.schema import Schema
from hetlab.ops import Features

Derived = TypeVar("Derived")
Rows = TypeVar("Rows", bound=Features)
Update = Callable[["Graph", Mapping[int, Tensor], Tensor], Tensor]
"""From a graph, the senders' states by type and the receivers' own, to the receivers' next."""


class Split(IntEnum):
    NONE = 0
    TRAIN = 1
    VAL = 2
    TEST = 3


@dataclass(frozen=True, eq=False)
class Graph:
    """Tuples run parallel to the schema's. Treat a graph as constant; `replace` makes another."""

    schema: Schema
    features: tuple[Features | None, ...]
    edges: tuple[Tensor, ...]
    """Per relation, 2 × edges: senders, then receivers. A repeated edge counts twice."""
    ids: tuple[Mapping[str, Sequence[str]], ...]
    """Per node type, its id columns by name. Empty where nodes go by their number."""
    labels: Tensor
    """Of the target nodes: a class index or -1; or, in floats, a 0/1 row or a number, or NaN."""
    split: Tensor
    """The `Split` of each target node."""
    dtype: torch.dtype = torch.float32
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def device(self) -> torch.device:
        return self.labels.device

    @property
    def context(self) -> int:
        """How many of the last target nodes get no prediction."""
        return self.schema.node_types[self.schema.target].context

    @property
    def extent(self) -> int:
        """The number of nodes and edges together."""
        nodes = sum(node_type.count for node_type in self.schema.node_types)
        return nodes + sum(edges.shape[1] for edges in self.edges)

    def count(self, node_type: int) -> int:
        return self.schema.node_types[node_type].count

    def id_columns(self, node_type: int) -> Mapping[str, Sequence[str]]:
        return self.ids[node_type] or {"id": [str(node) for node in range(self.count(node_type))]}

    def nodes(self, split: Split) -> Tensor:
        return (self.split == split).nonzero().squeeze(1)

    def labelled(self) -> Tensor:
        """Whether each target node has a label."""
        if not self.labels.is_floating_point():
            return self.labels >= 0
        missing = self.labels.isnan()
        return ~(missing.any(1) if missing.dim() == 2 else missing)

    @property
    def has_derived(self) -> bool:
        return bool(self._derived)

    def derived(self, build: Callable[..., Derived], *arguments: Hashable) -> Derived:
        """`build(graph, *arguments)`, computed once and shared by all layers, epochs and seeds."""
        key = (build, *arguments)
        if key not in self._derived:
            with torch.no_grad():
                self._derived[key] = build(self, *arguments)
        return self._derived[key]

    # A sample (`Block`) and a graph read in chunks (`Chunked`) give the next six another meaning.

    @property
    def whole(self) -> Graph:
        return self

    @property
    def edge_weights(self) -> tuple[Tensor, ...] | None:
        """How many of the whole graph's edges each edge stands for; None if only for itself."""
        return None

    def receivers(self, node_type: int) -> int:
        """How many nodes, the first of their type, get a new state from the edges."""
        return self.count(node_type)

    def per_node(self, node_type: int, build: Callable[..., Rows], *arguments: Hashable) -> Rows:
        """These nodes' rows of `whole.derived(build, *arguments)`, which has one type's."""
        return self.derived(build, *arguments)

    def hops(self, layers: int) -> Sequence[Graph]:
        """The graph along which each layer passes its messages."""
        return [self] * layers

    def update(
        self, node_type: int, update: Update, states: Mapping[int, Tensor], own: Tensor
    ) -> Tensor:
        """The next states of one type's receivers."""
        return update(self, states, own)

    def with_training_labels_only(self) -> Graph:
        """The graph that a model may see."""
        labels = self.labels.clone()
        labels[self.split != Split.TRAIN] = torch.nan if labels.is_floating_point() else -1
        return replace(self, labels=labels)

    def to(self, device: torch.device, dtype: torch.dtype | None = None) -> Graph:
        dtype = dtype or self.dtype
        if (device, dtype) == (self.device, self.dtype):
            return self
        return replace(
            self,
            features=tuple(None if x is None else x.to(device, dtype) for x in self.features),
            edges=tuple(edges.to(device) for edges in self.edges),
            labels=self.labels.to(device),
            split=self.split.to(device),
            dtype=dtype,
        )


@dataclass(frozen=True, eq=False)
class Batch:
    """A graph, the target nodes to score in it, and their labels."""

    graph: Graph
    nodes: Tensor
    labels: Tensor

    def to(self, device: torch.device) -> Batch:
        if device == self.graph.device:
            return self
        graph = self.graph.derived(type(self.graph).to, device)
        return Batch(graph, self.nodes.to(device), self.labels.to(device))
