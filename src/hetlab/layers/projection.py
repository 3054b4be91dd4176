"""From each node type's own features into one shared space."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from hetlab.graph import Graph, Schema
from hetlab.graph.features import log_degrees
from hetlab.layers.basic import Dropout, Linear
from hetlab.layers.lookup import lookup
from hetlab.ops import Features


class TypeInput(nn.Module):
    """x W + b for the nodes of one type.

    Args:
        feature_dropout: The rate of dropout on x.
        degrees: Add the node's log degree in each relation to x. A featureless type has these
            in any case, unless it has `embeddings`.
        embeddings: Learn a vector for each node, if the type is featureless.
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
        if self.per_node:
            learned = lookup(learned, graph.node_index(a))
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

    Args:
        node_types: Their positions in the schema.
        dropout: The rate of dropout on z.
        inputs: The keywords of `TypeInput`.

    Shapes:
        It takes a graph, and gives nodes × `hidden` for each of the types.
    """

    def __init__(
        self,
        schema: Schema,
        node_types: Iterable[int],
        hidden: int,
        *,
        dropout: float = 0,
        **inputs: Any,
    ) -> None:
        super().__init__()
        self.inputs: Any = nn.ModuleList(TypeInput(schema, a, hidden, **inputs) for a in node_types)
        self.drop = Dropout(dropout)

    def forward(self, graph: Graph) -> dict[int, Tensor]:
        return {each.node_type: self.drop(each(graph).relu()) for each in self.inputs}
