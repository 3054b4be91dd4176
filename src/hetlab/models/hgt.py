"""Hu et al., "Heterogeneous Graph Transformer" (2020), without its temporal encoding."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hetlab.graph import Graph, Schema
from hetlab.graph.flat import layer_types
from hetlab.graph.schema import Types
from hetlab.layers.attention import head_width
from hetlab.layers.basic import Dropout, Linear
from hetlab.layers.projection import Projection
from hetlab.models.base import NodeModel
from hetlab.ops import SparsePattern, counted, edge_attention, edge_dot, linear
from hetlab.settings import Count, Rate


class RelationMaps(nn.Module):
    """One relation's W^ATT and W^MSG, a matrix for each head, and its prior μ."""

    def __init__(self, heads: int, width: int) -> None:
        super().__init__()
        bound = (3 / width) ** 0.5
        self.attention = nn.Parameter(torch.empty(heads, width, width).uniform_(-bound, bound))
        self.message = nn.Parameter(torch.empty(heads, width, width).uniform_(-bound, bound))
        self.prior = nn.Parameter(torch.ones(heads, 1, 1))

    def forward(self, h: Tensor, key: Linear, value: Linear) -> tuple[Tensor, Tensor]:
        """K(h) W^ATT μ / √d and V(h) W^MSG."""
        scaled = self.attention * self.prior * self.attention.shape[-1] ** -0.5
        return _through(h, key, scaled), _through(h, value, self.message)


def _through(h: Tensor, first: Linear, blocks: Tensor) -> Tensor:
    """The small matrices are multiplied first, so that the nodes meet only their product."""
    assert first.bias is not None
    second = torch.block_diag(*blocks)
    return linear(h, first.weight @ second, first.bias @ second)


def _message_pattern(
    graph: Graph, receiver: int
) -> tuple[SparsePattern, list[Tensor | None], Tensor | None]:
    """Receivers × messages, where a node sends one message per relation in which it has edges.

    With it come the nodes that send in each relation, or None if all do, and the entries' weights.
    """
    incoming = graph.schema.incoming(receiver)
    sending, rows, columns, start = [], [], [], 0
    for k in incoming:
        senders, column = graph.edges[k][0].unique(return_inverse=True)
        everyone = len(senders) == graph.count(graph.schema.relations[k].sender)
        sending.append(None if everyone else senders)
        rows.append(graph.edges[k][1])
        columns.append(column + start)
        start += len(senders)
    shape, weights = (graph.receivers(receiver), start), graph.edge_weights
    pattern, order = SparsePattern.sorting(torch.cat(rows), torch.cat(columns), shape)
    return pattern, sending, torch.cat([weights[k] for k in incoming])[order] if weights else None


class HGTUpdate(nn.Module):
    """For the nodes t of one type, over all their edges e = (s, t) and for each head:

    H̃[t] = Σ_s softmax_s(K(s) W^ATT_e Q(t)ᵀ μ_e / √d) V(s) W^MSG_e
    H[t] ← norm(g · A-Linear(GELU(H̃[t])) + (1 − g) H[t]), with a learned gate g.
    """

    def __init__(
        self,
        schema: Schema,
        node_type: int,
        hidden: int,
        *,
        heads: int,
        dropout: float,
        norm: bool,
        layers: int,
    ) -> None:
        super().__init__()
        self.node_type, self.heads = node_type, heads
        self.senders = [schema.relations[k].sender for k in schema.incoming(node_type)]
        width = head_width(hidden, heads)
        self.relations = nn.ModuleList(RelationMaps(heads, width) for _ in self.senders)
        self.query = Linear(hidden, hidden) if self.senders else None
        self.out = Linear(hidden, hidden)
        # The odds of g fall with the depth, or the first updates would drown the features.
        self.gate = nn.Parameter(torch.tensor(1 - math.log(layers / 2)))
        self.drop = Dropout(dropout)
        self.norm = nn.LayerNorm(hidden) if norm else nn.Identity()

    def forward(
        self, maps: Mapping[int, Any], graph: Graph, h: Mapping[int, Tensor], own: Tensor
    ) -> Tensor:
        gathered = self._gather(maps, graph, h, own) if self.senders else torch.zeros_like(own)
        return self.norm(own.lerp(self.drop(self.out(F.gelu(gathered))), self.gate.sigmoid()))

    def _gather(
        self, maps: Mapping[int, Any], graph: Graph, h: Mapping[int, Tensor], own: Tensor
    ) -> Tensor:
        assert self.query is not None
        pattern, sending, weights = graph.derived(_message_pattern, self.node_type)
        sent = [
            relation(h[sender] if nodes is None else h[sender][nodes], *maps[sender])
            for relation, sender, nodes in zip(self.relations, self.senders, sending, strict=True)
        ]
        keys, values = (torch.cat(each) for each in zip(*sent, strict=True))
        scores = edge_dot(pattern, self.query(own), keys, self.heads)
        return edge_attention(pattern, counted(scores, weights), values)


class HGTLayer(nn.Module):
    """K-Linear and V-Linear of each sending type, and an update for each receiving type."""

    def __init__(self, schema: Schema, receivers: Types, hidden: int, **update: Any) -> None:
        super().__init__()
        self.receivers = receivers
        self.senders = sorted({sender for each in receivers for sender in schema.senders(each)})
        self.maps = nn.ModuleList(
            nn.ModuleList([Linear(hidden, hidden), Linear(hidden, hidden)]) for _ in self.senders
        )
        self.updates = nn.ModuleList(
            HGTUpdate(schema, each, hidden, **update) for each in receivers
        )

    def forward(self, graph: Graph, h: Mapping[int, Tensor]) -> dict[int, Tensor]:
        maps = dict(zip(self.senders, self.maps, strict=True))
        updates = zip(self.receivers, self.updates, strict=True)
        return {t: graph.update(t, partial(update, maps), h, h[t]) for t, update in updates}


class HGT(NodeModel):
    """A projection, then `layers` of `HGTLayer`. `norm` is the layer norm after each."""

    needs_whole_graph = None

    def __init__(
        self,
        schema: Schema,
        *,
        layers: Count = 2,
        hidden: Count = 64,
        heads: Count = 4,
        dropout: Rate = 0,
        norm: bool = True,
        degrees: bool = False,
        embeddings: bool = False,
        **training: Any,
    ) -> None:
        super().__init__(schema, hidden, **training)
        self.hops, types = layers, layer_types(schema, layers)
        self.project = Projection(
            schema, types[0][0], hidden, degrees=degrees, embeddings=embeddings
        )
        self.layers = nn.ModuleList(
            HGTLayer(
                schema, receivers, hidden, heads=heads, dropout=dropout, norm=norm, layers=layers
            )
            for _, receivers in types
        )
        self.same_in_training = not dropout

    def encode(self, graph: Graph) -> dict[int, Tensor]:
        h = self.project(graph)
        for layer, hop in zip(self.layers, graph.hops(self.hops), strict=True):
            h = layer(hop, h)
        return h
