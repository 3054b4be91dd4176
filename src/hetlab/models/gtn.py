"""Yun et al., "Graph Transformer Networks" (2019)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hetlab.graph import Graph, Schema
from hetlab.graph.flat import flat_edges, layer_types
from hetlab.layers.basic import Dropout, Linear
from hetlab.layers.inputs import LinearInputs
from hetlab.models.base import NodeModel
from hetlab.ops import SparseMatrix
from hetlab.settings import Count, Positive, Rate


class GTN(NodeModel):
    """Each channel learns a soft meta-path, and convolves over it with a shared W:

    Q_l = Σ_r softmax(θ_l)_r A_r, over the relations and the identity
    A^(1) = D⁻¹ Q_1 Q_0 and A^(l) = D⁻¹ Q_l A^(l−1), where D makes each row sum to 1
    Z = ‖_channels ReLU(½ (A^(L) + I) X W)

    No A^(l) is built: the Q are applied to X W in turn, and to a column of ones for D.
    """

    needs_whole_graph = "it normalises products of whole relations"

    def __init__(
        self,
        schema: Schema,
        *,
        layers: Count = 2,
        channels: Count = 2,
        hidden: Count = 32,
        feature_dropout: Rate = 0,
        dropout: Rate = 0,
        selection_lr: Positive | None = None,
        shared_input: bool = False,
        degrees: bool = False,
        embeddings: bool = False,
        **training: Any,
    ) -> None:
        super().__init__(schema, hidden, **training)
        self.selection_lr = selection_lr or self.lr
        self.types = layer_types(schema, layers + 1)
        self.project = LinearInputs(
            schema,
            self.types[0][0],
            hidden,
            shared=shared_input,
            feature_dropout=feature_dropout,
            degrees=degrees,
            embeddings=embeddings,
        )
        self.theta = nn.Parameter(
            0.01 * torch.randn(channels, layers + 1, len(schema.relations) + 1)
        )
        self.mix = Linear(channels * hidden, hidden)
        self.drop = Dropout(dropout)
        self.same_in_training = not (feature_dropout or dropout)

    def encode(self, graph: Graph) -> dict[int, Tensor]:
        xw = torch.cat(list(self.project(graph).values()))
        own = xw[: sum(map(graph.count, self.schema.output_types))]
        channels = [self._follow(graph, weights, xw) for weights in self.theta.softmax(2)]
        z = torch.cat([F.relu((own + reached) / 2) for reached in channels], dim=1)
        return graph.unflatten(self.mix(self.drop(z)).relu(), self.schema.output_types)

    def _follow(self, graph: Graph, selection: Tensor, x: Tensor) -> Tensor:
        """A^(L) x at the output nodes."""
        ones = sums = x.new_ones(len(x))
        for number, (weights, types) in enumerate(zip(selection, self.types, strict=True)):
            edges = graph.derived(flat_edges, *types)
            q = SparseMatrix(edges.pattern, weights.gather(0, edges.relation))
            x, sums = q @ x, q @ sums
            if number:
                x, sums = x / sums.clamp(min=1e-12)[:, None], ones[: len(x)]
        return x

    def parameter_groups(self) -> list[dict[str, Any]]:
        (usual,) = super().parameter_groups()
        others = [each for each in self.parameters() if each is not self.theta]
        return [
            usual | {"params": others},
            usual | {"params": [self.theta], "lr": self.selection_lr},
        ]

    def relation_weights(self) -> dict[str, dict[str, float]]:
        labels = [*map(self.schema.relation_label, range(len(self.schema.relations))), "identity"]
        return {
            f"channel {channel}, step {step}": dict(zip(labels, weights, strict=True))
            for channel, steps in enumerate(self.theta.softmax(2).tolist(), 1)
            for step, weights in enumerate(steps, 1)
        }
