"""Attention over meta-paths."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hetlab.graph import Schema
from hetlab.graph.metapaths import MetaPath
from hetlab.layers.aggregators import make_aggregator
from hetlab.ops.precision import full_precision


class PathAttention(nn.Module):
    """z = Σ_P β_P z_P, with β = softmax over P of the mean over nodes of q · tanh(W z_P + b)."""

    def __init__(self, paths: Sequence[MetaPath], hidden: int, semantic_hidden: int) -> None:
        super().__init__()
        self.paths = paths
        self.aggregator = make_aggregator("semantic", len(paths), hidden, semantic_hidden)

    def forward(self, states: Sequence[Tensor]) -> Tensor:
        if self.aggregator is None:
            return states[0]
        stacked = torch.stack(list(states))
        paths, nodes, _ = stacked.shape
        weights = self.aggregator(
            stacked.flatten(0, 1), lambda scores: scores.view(paths, nodes).sum(1) / max(nodes, 1)
        )
        return full_precision(torch.tensordot)(weights, stacked, dims=1)

    def weights(self, schema: Schema) -> dict[str, float]:
        """β in the latest evaluation pass, by the path's label."""
        weights = self.aggregator.weights.value.tolist() if self.aggregator else [1.0]
        return {path.label(schema): each for path, each in zip(self.paths, weights, strict=True)}
