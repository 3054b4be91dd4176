"""A vote among the training labels that closed meta-paths lead to."""

from typing import Any

import torch
from torch import Tensor, nn

from hetlab.graph import Batch, Examples, Graph, Schema
from hetlab.graph.metapaths import MetaPath, graded_metapaths
from hetlab.graph.metapaths.propagation import path_means
from hetlab.models.best.inputs import KnownLabels
from hetlab.models.best.member import MemberModel
from hetlab.ops.precision import full_precision

_HOPS, _MOST_PATHS, _MOST_COLUMNS = 4, 100, 1000
_FOLDS = 10
_DOUBT = 0.2
"""The weight of the prior in a vote, relative to the weight of the labels that most nodes hear."""


def label_paths(schema: Schema) -> list[MetaPath]:
    most = min(_MOST_PATHS, _MOST_COLUMNS // (len(schema.classes) or 1))
    return [path for path in graded_metapaths(schema, _HOPS, most) if path.steps and path.closed]


class PathLabels(MemberModel):
    """Σ_p w_p Â_p Y / (Â_p 1 + d_p) + b, where Y and 1 have rows for the training nodes alone.

    A training node learns from the labels outside its own fold. Its absence shifts a hub's mean
    away from its label, and only a negative weight could read that, so every w_p is positive.
    """

    doubts: Tensor
    scales: Tensor

    def __init__(self, schema: Schema, **training: Any) -> None:
        super().__init__(schema, 1, **training)
        self.paths, self.known = label_paths(schema), KnownLabels(schema, self.task.outputs)
        self.hops = _HOPS
        self.log_weights = nn.Parameter(torch.zeros(len(self.paths)))
        self.bias = nn.Parameter(torch.zeros(self.task.outputs))
        self.classify = nn.Identity()
        self.register_buffer("doubts", torch.ones(len(self.paths)))
        self.register_buffer("scales", torch.ones(len(self.paths)))

    def adapt(self, batch: Batch) -> None:
        super().adapt(batch)
        self.known.adapt(batch.known)
        graph, nodes, voters = (
            batch.graph,
            batch.known.nodes,
            self._voters(batch.graph, batch.known),
        )
        heard = voters.new_empty(len(self.paths), len(nodes), voters.shape[1])
        # A generator of its own gives a resumed run the same folds.
        order = torch.randperm(len(nodes), generator=torch.Generator().manual_seed(0))
        for fold in order.to(graph.device).chunk(_FOLDS):
            others = voters.index_fill(0, nodes[fold], 0)
            for k, means in enumerate(path_means(graph, self.paths, others)):
                heard[k, fold] = means[nodes[fold]]
        usual = heard[..., -1].mean(1)
        self.doubts.copy_((_DOUBT * usual).where(usual > 0, 1))
        votes = self._votes(heard)
        spread = votes.square().mean((1, 2)).sqrt()
        self.scales.copy_((spread * len(self.paths)).reciprocal().where(spread > 0, 0))
        self._training_votes = votes

    def embed(self, graph: Graph) -> Tensor:
        return self.bias.expand(graph.count(self.schema.target), -1)

    def with_labels(self, graph: Graph, known: Examples) -> Tensor:
        heard = torch.stack([*path_means(graph, self.paths, self._voters(graph, known))])
        return self._tally(self._votes(heard))

    def loss(self, batch: Batch) -> Tensor:
        return self.task.loss(self._tally(self._training_votes), batch.labels)

    def _voters(self, graph: Graph, known: Examples) -> Tensor:
        """[Y ‖ 1]."""
        y = self.known(graph, known)
        return torch.cat([y, y.new_zeros(len(y), 1).index_fill_(0, known.nodes, 1)], dim=1)

    def _votes(self, heard: Tensor) -> Tensor:
        return heard[..., :-1] / (heard[..., -1:] + self.doubts[:, None, None])

    @full_precision
    def _tally(self, votes: Tensor) -> Tensor:
        return torch.einsum("p,pnc->nc", self.log_weights.exp() * self.scales, votes) + self.bias
