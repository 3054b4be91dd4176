"""From each node type's own features into one shared space."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from hetlab.graph import Graph, Schema
from hetlab.graph.block import Block
from hetlab.graph.features import log_degrees
from hetlab.layers.basic import Dropout, Linear
from hetlab.layers.lookup import lookup
from hetlab.ops import Features


class TypeInput(nn.Module):
    """x W + b for the nodes of one type.

    A featureless type has its log degrees for x or, with `embeddings`, a learned vector per node.
    With `degrees`, every type gets its log degrees beside its features.
    """

    def __init__(
        self,
        schema: Schema,
        node_type: int,
        hidden: int,
        *,
        feature_dropout: float = 0,
        degrees: bool = False,
        embeddings: bool = False,
    ) -> None:
        super().__init__()
        self.node_type = node_type
        width, count = schema.node_types[node_type].width, schema.node_types[node_type].count
        relations = len(schema.incoming(node_type))
        self.drop = Dropout(feature_dropout)
        self.features = Linear(width, hidden) if width else None
        self.degrees = None
        if relations and (degrees or not (width or embeddings)):
            self.degrees = Linear(relations, hidden, bias=False)
            if width:
                # Log degrees are large and never negative: at random weights they drown features.
                nn.init.zeros_(self.degrees.weight)
        # What stands in for missing features: a row for each node, or one that they all share.
        self.learned = None
        self.per_node = embeddings and not width
        if not width:
            rows = count if self.per_node else 1
            self.learned = nn.Parameter(torch.randn(rows, hidden) * hidden**-0.5)

    def forward(self, graph: Graph) -> Tensor:
        a = self.node_type
        degrees = None if self.degrees is None else graph.per_node(a, log_degrees, a)
        learned: Any = self.learned
        if self.per_node and isinstance(graph, Block):
            learned = lookup(learned, graph.members[a])
        return self.of(graph.features[a], degrees, learned, graph.count(a))

    def of(
        self, x: Features | None, degrees: Features | None, learned: Tensor, count: int
    ) -> Tensor:
        """For `count` nodes with these features, log degrees and learned vectors."""
        z = learned.expand(count, -1) if self.features is None else self.features(self.drop(x))
        return z if self.degrees is None else z + self.degrees(degrees)


class Projection(nn.Module):
    """z_u = ReLU(x_u W_a + b_a), for the node types a that are asked for.

    Eq. 5 of Wu and Wang, "Heterogeneous Graph Tree Networks" (2022).
    """

    def __init__(
        self,
        schema: Schema,
        node_types: Iterable[int],
        hidden: int,
        *,
        feature_dropout: float = 0,
        dropout: float = 0,
        degrees: bool = False,
        embeddings: bool = False,
    ) -> None:
        super().__init__()
        self.inputs = nn.ModuleList(
            TypeInput(
                schema,
                node_type,
                hidden,
                feature_dropout=feature_dropout,
                degrees=degrees,
                embeddings=embeddings,
            )
            for node_type in node_types
        )
        self.drop = Dropout(dropout)

    def forward(self, graph: Graph) -> dict[int, Tensor]:
        return {each.node_type: self.drop(each(graph).relu()) for each in self.inputs}  # type: ignore[misc]
