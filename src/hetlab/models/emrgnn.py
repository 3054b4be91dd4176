"""EMR-GNN: Wang et al., "Ensemble Multi-Relational Graph Neural Networks" (2022)."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hetlab.graph import Batch, Graph, Relation, Schema
from hetlab.graph.structure.ensemble import Normalisation, RelationStack, Scaling
from hetlab.layers.basic import Dropout, Linear
from hetlab.layers.ensemble import EnsembleLayer
from hetlab.layers.projection import TypeInput
from hetlab.models.base import NodeModel
from hetlab.settings import Count, NonNegative, Positive, Rate


class EMRGNN(NodeModel):
    """Y = g(EnMP⁽ᴷ⁾(f(X))): a feature transform, K ensemble layers, and a classifier.

    With `hidden`, f and g each have a hidden layer of that size; without, they are linear. The
    layers between them work on `width` numbers per node.
    """

    needs_whole_graph = "each layer solves for its coefficients over every edge"

    def __init__(
        self,
        schema: Schema,
        *,
        layers: Count,
        lambda1: Positive,
        lambda2: NonNegative,
        hidden: Count | None = 64,
        width: Count = 16,
        adjacency: Normalisation = "walk",
        scaling: Scaling = "chance",
        standardise: bool = True,
        feature_dropout: Rate = 0,
        dropout: Rate = 0,
        degrees: bool = False,
        embeddings: bool | Literal["auto"] = "auto",
        **training: Any,
    ) -> None:
        super().__init__(schema, hidden or width, **training)
        self.adjacency, self.standardise = adjacency, standardise
        self.node_types = _within_reach(schema, layers, undirected=adjacency == "symmetric")
        self.relations = schema.relations_among(self.node_types)
        embeddings = schema.featureless if embeddings == "auto" else embeddings
        # A hidden layer adds nothing to vectors that are all free, and costs much memory.
        inner = None if embeddings and schema.featureless else hidden
        self.inputs = nn.ModuleList(
            TypeInput(
                schema,
                node_type,
                inner or width,
                feature_dropout=feature_dropout,
                degrees=degrees,
                embeddings=embeddings,
            )
            for node_type in self.node_types
        )
        self.transform = nn.Sequential(
            *([nn.ReLU(), Dropout(dropout), Linear(inner, width)] if inner else [])
        )
        self.layers: Any = nn.ModuleList(
            EnsembleLayer(len(self.relations), lambda1, lambda2, scaling)
            for _ in range(layers if self.relations else 0)
        )
        self.head = nn.Sequential(
            *([Linear(width, hidden), nn.ReLU()] if hidden else []), Dropout(dropout)
        )
        self.same_in_training = not (feature_dropout or dropout)

    def encode(self, graph: Graph) -> dict[int, Tensor]:
        z = self._propagate(graph)
        return {each: self.head(z[each]) for each in self.schema.output_types}

    def states(self, batch: Batch) -> Tensor:
        z = self._propagate(batch.graph)[self.schema.target]
        return self.head(z.index_select(0, batch.nodes))

    def _propagate(self, graph: Graph) -> dict[int, Tensor]:
        """Z, by node type."""
        relations = graph.derived(RelationStack, self.node_types, self.adjacency)
        h = torch.cat([self.transform(each(graph)) for each in self.inputs])
        z = h = F.layer_norm(h, h.shape[1:]) if self.standardise else h
        for layer in self.layers:
            z = layer(z, h, relations)
        starts = pairwise(graph.schema.starts(self.node_types))
        return {each: z[slice(*rows)] for each, rows in zip(self.node_types, starts, strict=True)}

    def relation_weights(self) -> dict[str, dict[str, float]]:
        labels = [self.schema.relation_label(k) for k in self.relations]
        return {
            f"layer {number}": dict(zip(labels, layer.mu.value.tolist(), strict=True))
            for number, layer in enumerate(self.layers, 1)
        }


def _within_reach(schema: Schema, layers: int, *, undirected: bool) -> tuple[int, ...]:
    if undirected:
        back = (Relation(each.receiver, each.name, each.sender) for each in schema.relations)
        schema = replace(schema, relations=(*schema.relations, *back))
    return tuple(schema.reach(layers, cumulative=True)[0])
