"""A linear model on the means of features and degrees along meta-paths."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from hetlab import ops
from hetlab.graph import Batch, Graph, Schema
from hetlab.graph.features import log_degrees
from hetlab.graph.metapaths import MetaPath, graded_metapaths
from hetlab.graph.metapaths.propagation import path_means, summed_path_means, walk_ends
from hetlab.models.best.inputs import with_normalised_words
from hetlab.models.best.member import MemberModel
from hetlab.ops.precision import full_precision

_HOPS, _MOST_PATHS, _MOST_COLUMNS = 4, 24, 240
"""Columns are paths × classes. The limits hold for each length of path."""
_DEGREE_LENGTH = 0.3
"""How long a path's mean degrees are, beside its mean features."""
_PROBES = 32
"""Random directions, along which the spread of wide features is estimated."""
_ROUNDING = 1e-4


def _features(graph: Graph, node_type: int) -> Any:
    return graph.derived(with_normalised_words).features[node_type]


class PathTerms(nn.Module):
    """s_p (X − c_p) W_p for the paths p that end at one node type, before they are followed."""

    scales: Tensor
    centres: Tensor

    def __init__(
        self,
        paths: list[MetaPath],
        read: Callable[[Graph, int], ops.Features],
        width: int,
        outputs: int,
        length: float,
    ) -> None:
        super().__init__()
        self.paths, self.read, self.length = paths, read, length
        self.weight = nn.Parameter(torch.zeros(width, len(paths), outputs))
        self.register_buffer("scales", torch.ones(len(paths)))
        self.register_buffer("centres", torch.zeros(width, len(paths)))

    def adapt(self, graph: Graph) -> None:
        """Give each path's means Â_p X a mean of zero, and a mean square length of `length`²."""
        x = self._inputs(graph)
        directions = torch.randn(x.shape[1], _PROBES, generator=torch.Generator().manual_seed(0))
        probes = x @ directions.to(graph.device, graph.dtype)
        for k, means in enumerate(path_means(graph, self.paths, probes)):
            spread = means.var(0, correction=0).mean().sqrt()
            varies = spread > _ROUNDING * means.abs().max()
            self.scales[k] = self.length / spread if varies else 0
        self.centres.copy_(x.T @ torch.stack([walk_ends(graph, path) for path in self.paths], 1))

    def forward(self, graph: Graph) -> tuple[list[tuple[MetaPath, Tensor]], Tensor]:
        """Each path's values at its ends, and what the centres add to every target node."""
        weight = self.weight * self.scales[:, None]
        values = ops.linear(self._inputs(graph), weight.flatten(1), None)
        by_path = values.unflatten(1, weight.shape[1:]).transpose(0, 1).contiguous()
        shift = -full_precision(torch.einsum)("fp,fpc->c", self.centres, weight)
        return list(zip(self.paths, by_path, strict=True)), shift

    def _inputs(self, graph: Graph) -> ops.Features:
        return graph.derived(self.read, self.paths[0].types[-1])


class PathFeatures(MemberModel):
    """Σ_p s_p (Â_p X − c_p) W_p + b, with a penalty on W.

    Long paths average over so many nodes that their means hardly differ. The scales s_p undo
    that, so every path has the same say. Only one number per class travels along the edges.
    """

    def __init__(self, schema: Schema, *, ridge: float, **training: Any) -> None:
        super().__init__(schema, 1, **training)
        self.ridge, outputs = ridge, self.task.outputs
        paths = graded_metapaths(schema, _HOPS, min(_MOST_PATHS, _MOST_COLUMNS // outputs))
        self.terms: Any = nn.ModuleList()
        for end in sorted({path.types[-1] for path in paths}):
            ending = [path for path in paths if path.types[-1] == end]
            if width := schema.node_types[end].width:
                self.terms.append(PathTerms(ending, _features, width, outputs, 1))
            if width := len(schema.incoming(end)):
                self.terms.append(PathTerms(ending, log_degrees, width, outputs, _DEGREE_LENGTH))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.classify = nn.Identity()

    def adapt(self, batch: Batch) -> None:
        super().adapt(batch)
        for terms in self.terms:
            terms.adapt(batch.graph)
        total = sum(each.length**2 * int(each.scales.count_nonzero()) for each in self.terms)
        for terms in self.terms:
            terms.scales /= total**0.5 or 1

    def embed(self, graph: Graph) -> Tensor:
        target = self.schema.target
        at_ends = [(MetaPath((target,)), self.bias.expand(graph.count(target), -1))]
        shifts = []
        for terms in self.terms:
            values, shift = terms(graph)
            at_ends += values
            shifts.append(shift)
        return summed_path_means(graph, at_ends) + sum(shifts)

    def loss(self, batch: Batch) -> Tensor:
        penalty = sum(terms.weight.square().sum() for terms in self.terms)
        return super().loss(batch) + self.ridge * penalty / (2 * batch.labels.numel())
