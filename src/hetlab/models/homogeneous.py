"""GCN and GAT, which see one kind of node and one kind of edge after the input projection."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hetlab.graph import Graph, Schema
from hetlab.graph.flat import flat_edges, flat_hops, in_degrees, layer_types
from hetlab.graph.schema import Types
from hetlab.graph.structure.edge_list import EdgeList
from hetlab.layers.attention import HeadScores, entry_scores, head_width
from hetlab.layers.basic import Dropout, Linear
from hetlab.layers.projection import Projection
from hetlab.models.base import NodeModel
from hetlab.ops import SparseMatrix, counted, edge_attention
from hetlab.settings import Count, Rate


class HomogeneousNetwork(NodeModel):
    def __init__(
        self,
        schema: Schema,
        *,
        layers: Count = 2,
        hidden: Count = 64,
        dropout: Rate = 0,
        degrees: bool = False,
        embeddings: bool = False,
        **training: Any,
    ) -> None:
        super().__init__(schema, hidden, **training)
        self.hidden, self.hops, self.types = hidden, layers, layer_types(schema, layers)
        self.project = Projection(
            schema,
            self.types[0][0],
            hidden,
            dropout=dropout,
            degrees=degrees,
            embeddings=embeddings,
        )
        self.drop = Dropout(dropout)
        self.same_in_training = not dropout

    def inputs(self, graph: Graph) -> Tensor:
        return graph.flatten(self.project(graph))


class GCN(HomogeneousNetwork):
    """H ← ReLU(D̃^-½ Ã D̃^-½ H W + b), with Ã = A + I. The output layer is the last W and b.

    Kipf and Welling, "Semi-Supervised Classification with Graph Convolutional Networks" (2017).
    """

    needs_whole_graph = None

    def __init__(self, schema: Schema, **settings: Any) -> None:
        super().__init__(schema, **settings)
        self.layers = nn.ModuleList(Linear(self.hidden, self.hidden) for _ in self.types[1:])

    def encode(self, graph: Graph) -> dict[int, Tensor]:
        *inner, last = flat_hops(graph, self.types, _normalised_adjacency)
        h = self.inputs(graph)
        for layer, hop in zip(self.layers, inner, strict=True):
            h = self.drop(layer(hop(_smoothed, h)).relu())
        return last.by_type(last(_smoothed, h))


def _smoothed(h: Tensor, adjacency: SparseMatrix) -> Tensor:
    return adjacency @ h


def _normalised_adjacency(graph: Graph, senders: Types, receivers: Types) -> SparseMatrix:
    edges = graph.derived(flat_edges, senders, receivers)
    pattern, scale = edges.pattern, (in_degrees(graph, senders) + 1).rsqrt()
    values = scale[pattern.rows] * scale[pattern.columns]
    return SparseMatrix(pattern, values if edges.weight is None else values * edges.weight)


class GATLayer(nn.Module):
    """h_u = Σ_v α_{uv} W h_v + b per head, with α_u = softmax(LeakyReLU(a · [W h_u ‖ W h_v]))."""

    def __init__(self, hidden: int, heads: int, attention_dropout: float) -> None:
        super().__init__()
        width = head_width(hidden, heads)
        self.transform = Linear(hidden, hidden, bias=False)
        nn.init.xavier_uniform_(self.transform.weight)
        self.receiver, self.sender = HeadScores(heads, width), HeadScores(heads, width)
        self.bias = nn.Parameter(torch.zeros(hidden))
        self.drop = Dropout(attention_dropout)

    def forward(self, h: Tensor, edges: EdgeList) -> Tensor:
        h = self.transform(h)
        scores = entry_scores(edges.pattern, self.receiver(h), self.sender(h), 0.2)
        logits = counted(scores, edges.weight)
        return edge_attention(edges.pattern, logits, h, self.drop) + self.bias


class GAT(HomogeneousNetwork):
    """Attention layers with an ELU between them.

    Veličković et al., "Graph Attention Networks" (2018).
    """

    needs_whole_graph = None

    def __init__(
        self, schema: Schema, *, heads: Count = 1, attention_dropout: Rate = 0, **settings: Any
    ) -> None:
        super().__init__(schema, **settings)
        self.layers = nn.ModuleList(
            GATLayer(self.hidden, heads, attention_dropout) for _ in self.types
        )
        self.same_in_training &= not attention_dropout

    def encode(self, graph: Graph) -> dict[int, Tensor]:
        h, hops = self.inputs(graph), flat_hops(graph, self.types)
        for number, (layer, hop) in enumerate(zip(self.layers, hops, strict=True)):
            h = hop(layer, self.drop(F.elu(h)) if number else h)
        return hops[-1].by_type(h)
