"""Simple-HGN: GAT with edge-type embeddings, residual connections and a normalised output.

Lv et al., "Are we really making much progress? Revisiting, benchmarking, and refining
heterogeneous graph neural networks" (2021).
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hetlab.graph import Graph, Schema
from hetlab.graph.flat import flat_hops, layer_types
from hetlab.graph.structure.edge_list import EdgeList
from hetlab.layers.attention import HeadScores, at_entries, entry_scores, head_width
from hetlab.layers.basic import Dropout, Linear
from hetlab.layers.inputs import FeatureChoice, LinearInputs
from hetlab.models.base import NodeModel
from hetlab.ops import SparseMatrix, counted, row_softmax
from hetlab.settings import Count, NonNegative, Rate


class SimpleHGNLayer(nn.Module):
    """h_u = Σ_v α_{uv} W h_v + W_res h_u for each head, where

    α_u = (1 − β) softmax(LeakyReLU(a · [W h_u ‖ W h_v ‖ W_r r_{ψ(u,v)}])) + β α_u^previous
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        heads: int,
        *,
        edge_types: int,
        edge_hidden: int,
        residual: bool,
        slope: float,
        beta: float,
        attention_dropout: float,
    ) -> None:
        super().__init__()
        self.slope, self.beta = slope, beta
        self.transform = Linear(inputs, outputs, bias=False)
        self.residual = Linear(inputs, outputs, bias=False) if residual else None
        self.edge_transform = Linear(edge_hidden, edge_hidden * heads, bias=False)
        self.edge_embeddings = nn.Parameter(torch.randn(edge_types, edge_hidden))
        width = head_width(outputs, heads)
        self.receiver, self.sender = HeadScores(heads, width), HeadScores(heads, width)
        self.edge = HeadScores(heads, edge_hidden)
        # Attention that starts sharp, under dropout, keeps five layers or more from learning.
        for scores in (self.receiver, self.sender, self.edge):
            nn.init.zeros_(scores.vectors)
        self.drop = Dropout(attention_dropout)

    def forward(
        self, h: Tensor, edges: EdgeList, previous: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The new states, and each head's attention for the next layer."""
        pattern, wh = edges.pattern, self.transform(h)
        by_type = at_entries(self.edge(self.edge_transform(self.edge_embeddings)), edges.relation)
        scores = entry_scores(pattern, self.receiver(wh), self.sender(wh), self.slope, by_type)
        attention = self.drop(row_softmax(pattern, counted(scores, edges.weight)))
        if previous is not None:
            attention = attention.lerp(previous[:, : attention.shape[1]], self.beta)
        out = SparseMatrix(pattern, attention) @ wh
        if self.residual is not None:
            out = out + self.residual(h[: len(out)])
        return out, attention.detach()


class SimpleHGN(NodeModel):
    """`layers` hidden layers, then one of a single head that gives the logits, of unit length."""

    needs_whole_graph = None

    def __init__(
        self,
        schema: Schema,
        *,
        layers: Count = 2,
        hidden: Count = 64,
        heads: Count = 8,
        edge_hidden: Count = 64,
        slope: NonNegative = 0.05,
        beta: Rate = 0.05,
        dropout: Rate = 0,
        attention_dropout: Rate = 0,
        features: FeatureChoice = "all",
        degrees: bool = False,
        embeddings: bool = False,
        **training: Any,
    ) -> None:
        super().__init__(schema, hidden, **training)
        self.hops = layers + 1
        self.types = layer_types(schema, self.hops)
        self.project = LinearInputs(
            schema,
            self.types[0][0],
            hidden,
            features=features,
            degrees=degrees,
            embeddings=embeddings,
        )
        shapes = [(hidden, heads)] * layers + [(self.task.outputs, 1)]
        self.layers = nn.ModuleList(
            SimpleHGNLayer(
                hidden,
                *shape,
                edge_types=len(schema.relations) + 1,
                edge_hidden=edge_hidden,
                residual=number > 0,
                slope=slope,
                beta=beta,
                attention_dropout=attention_dropout,
            )
            for number, shape in enumerate(shapes)
        )
        self.classify = nn.Identity()
        self.drop = Dropout(dropout)
        self.same_in_training = not (dropout or attention_dropout)

    def encode(self, graph: Graph) -> dict[int, Tensor]:
        *inner, last = flat_hops(graph, self.types)
        h, attention = graph.flatten(self.project(graph)), list[Any]()
        for layer, hop in zip(self.layers, inner, strict=False):
            h, attention = hop.carrying(layer, self.drop(h), attention)
            h = F.elu(h)
        logits, _ = last.carrying(self.layers[-1], self.drop(h), [])
        # A single output of unit length could only be 1 or -1.
        return last.by_type(F.normalize(logits) if self.task.outputs > 1 else logits)
