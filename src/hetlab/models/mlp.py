"""A model that ignores the graph, to show whether the graph helps at all."""

from typing import Any

import torch
from torch import Tensor, nn

from hetlab.graph import Graph, Schema
from hetlab.layers.basic import Dropout, Linear
from hetlab.models.base import NodeModel
from hetlab.settings import Count, Rate


class MLP(NodeModel):
    """h = ReLU(h W + b), `layers` times, from the target's own features.

    It reads no edge, not even for degrees: a featureless target gets one prediction for all.
    """

    needs_whole_graph = None

    def __init__(
        self,
        schema: Schema,
        *,
        layers: Count = 2,
        hidden: Count = 64,
        feature_dropout: Rate = 0,
        dropout: Rate = 0,
        **training: Any,
    ) -> None:
        super().__init__(schema, hidden, **training)
        widths = [schema.node_types[schema.target].width or 1] + [hidden] * (layers - 1)
        self.layers = nn.ModuleList(Linear(width, hidden) for width in widths)
        self.drop_features, self.drop = Dropout(feature_dropout), Dropout(dropout)
        self.same_in_training = not (feature_dropout or dropout)

    def embed(self, graph: Graph) -> Tensor:
        x = graph.features[self.schema.target]
        if x is None:
            h = torch.ones(
                graph.count(self.schema.target), 1, dtype=graph.dtype, device=graph.device
            )
        else:
            h = self.drop_features(x)
        for layer in self.layers:
            h = self.drop(layer(h).relu())
        return h
