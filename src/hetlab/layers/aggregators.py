"""How much each relation counts: the weights β_k in h_u = Σ_k β_k h_{u,k}.

Equations are those of Wu and Wang, "Heterogeneous Graph Tree Networks" (2022).
"""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from hetlab.layers.basic import Linear
from hetlab.layers.statistic import GraphStatistic
from hetlab.ops import tanh_scores

AggregatorName = Literal["semantic", "mean", "weighted", "none"]
RelationMeans = Callable[[Tensor], Tensor]
"""From a score for each message to the mean score of each relation."""


class Aggregator(nn.Module):
    """Gives the weights, which sum to 1, and remembers them as `weights.value`."""

    def __init__(self, relations: int) -> None:
        super().__init__()
        self.weights = GraphStatistic(relations)

    def forward(self, messages: Tensor, means: RelationMeans) -> Tensor:
        return self.weights(lambda: self.importance(messages, means).softmax(0))

    def importance(self, messages: Tensor, means: RelationMeans) -> Tensor:
        raise NotImplementedError


class MeanAggregator(Aggregator):
    """β_k = 1 / K."""

    def importance(self, messages: Tensor, means: RelationMeans) -> Tensor:
        return torch.zeros_like(self.weights.value)


class WeightedAggregator(Aggregator):
    """β = softmax(θ), with θ learned directly."""

    def __init__(self, relations: int) -> None:
        super().__init__(relations)
        self.theta = nn.Parameter(torch.zeros(relations))

    def importance(self, messages: Tensor, means: RelationMeans) -> Tensor:
        return self.theta


class SemanticAggregator(Aggregator):
    """β = softmax(w), with w_k = mean over u of q · tanh(W h_{u,k} + b)  (Eq. 9)."""

    def __init__(self, relations: int, hidden: int, semantic_hidden: int) -> None:
        super().__init__(relations)
        self.project = Linear(hidden, semantic_hidden)
        bound = semantic_hidden**-0.5
        self.query = nn.Parameter(torch.empty(semantic_hidden).uniform_(-bound, bound))

    def importance(self, messages: Tensor, means: RelationMeans) -> Tensor:
        assert self.project.bias is not None
        return means(tanh_scores(messages, self.project.weight, self.project.bias, self.query))


def make_aggregator(
    name: AggregatorName, relations: int, hidden: int, semantic_hidden: int
) -> Aggregator | None:
    """The named aggregator, or None where a node has just one message and nothing to weigh."""
    if name == "none" or relations <= 1:
        return None
    if name == "semantic":
        return SemanticAggregator(relations, hidden, semantic_hidden)
    return {"mean": MeanAggregator, "weighted": WeightedAggregator}[name](relations)
