"""Wang et al., "Heterogeneous Graph Attention Network" (2019)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hetlab.graph import Graph, Schema
from hetlab.graph.metapaths import MetaPath, NamedPaths, choose_metapaths
from hetlab.graph.metapaths.neighbourhood import Neighbourhood
from hetlab.layers.attention import HeadScores, entry_scores, head_width
from hetlab.layers.basic import Dropout, Linear
from hetlab.layers.inputs import LinearInputs, glorot
from hetlab.layers.semantic import PathAttention
from hetlab.models.base import NodeModel
from hetlab.ops import edge_attention
from hetlab.ops.tiles import SAFE_SPREAD, spread
from hetlab.settings import Count, Rate

_SLOPE = 0.2


class NodeAttention(nn.Module):
    """z_u = ELU(Σ_v α_{uv} h_v) for each head, with α_u = softmax(LeakyReLU(a · [h_u ‖ h_v]))."""

    def __init__(self, hidden: int, heads: int, dropout: float) -> None:
        super().__init__()
        width = head_width(hidden, heads)
        self.receiver, self.sender = HeadScores(heads, width), HeadScores(heads, width)
        self.drop = Dropout(dropout)

    def forward(self, neighbours: Neighbourhood, own: Tensor, others: Tensor) -> Tensor:
        a, b = self.receiver(own), self.sender(others)
        if neighbours.tiles is None or spread(b) > SAFE_SPREAD:
            scores = entry_scores(neighbours.pattern, a, b, _SLOPE)
            return F.elu(edge_attention(neighbours.pattern, scores, others, self.drop))
        a, b = a.contiguous(), b.contiguous()
        # One draw per sender and head: each node's sum has the law that one draw per edge gives.
        kept = self.drop(torch.ones_like(b))[..., None]
        values = others.unflatten(1, (len(b), -1)).transpose(0, 1) * kept
        return F.elu(neighbours.tiles.attention(a, b, values, _SLOPE).transpose(0, 1).flatten(1))


class HANLayer(nn.Module):
    """Attention within each meta-path, each with its own projections, and then across them.

    A later layer reads the target's previous state, and the features of any other type.
    """

    def __init__(
        self,
        schema: Schema,
        paths: list[MetaPath],
        *,
        first: bool,
        hidden: int,
        heads: int,
        semantic_hidden: int,
        dropout: float,
        attention_dropout: float,
        **inputs: Any,
    ) -> None:
        super().__init__()
        self.paths = paths
        ends = [{path.types[0], path.types[-1]} for path in paths]
        self.inputs = nn.ModuleList(
            LinearInputs(
                schema,
                sorted(types if first else types - {schema.target}),
                hidden,
                feature_dropout=dropout,
                **inputs,
            )
            for types in ends
        )
        self.transforms = nn.ModuleList([] if first else [Linear(hidden, hidden) for _ in paths])
        glorot(self.transforms)
        # The empty path gives each node one neighbour, itself, and so nothing to attend to.
        self.attend = nn.ModuleList(
            NodeAttention(hidden, heads, attention_dropout) if path.steps else nn.ELU()
            for path in paths
        )
        self.combine = PathAttention(paths, hidden, semantic_hidden)
        self.drop = Dropout(dropout)

    def forward(self, graph: Graph, state: Tensor | None, walks: int | None) -> Tensor:
        by_path = []
        for number, path in enumerate(self.paths):
            h, target = self.inputs[number](graph), path.types[0]
            if state is not None:
                h[target] = self.transforms[number](self.drop(state))
            if path.steps:
                neighbours = graph.derived(Neighbourhood, path, walks)
                by_path.append(self.attend[number](neighbours, h[target], h[path.types[-1]]))
            else:
                by_path.append(self.attend[number](h[target]))
        return self.combine(by_path)


class HAN(NodeModel):
    """`layers` of `HANLayer`, over the named `metapaths` or those of up to `hops` steps."""

    needs_whole_graph = "its neighbours are the ends of meta-paths through the whole graph"

    def __init__(
        self,
        schema: Schema,
        *,
        metapaths: NamedPaths = None,
        hops: Count = 2,
        max_metapaths: Count = 12,
        walks: Count | None = None,
        layers: Count = 1,
        hidden: Count = 64,
        heads: Count = 8,
        semantic_hidden: Count = 128,
        dropout: Rate = 0,
        attention_dropout: Rate = 0,
        degrees: bool = False,
        embeddings: bool = False,
        **training: Any,
    ) -> None:
        super().__init__(schema, hidden, **training)
        self.walks = walks
        paths = choose_metapaths(schema, metapaths, hops, max_metapaths)
        self.layers: Any = nn.ModuleList(
            HANLayer(
                schema,
                paths,
                first=number == 0,
                hidden=hidden,
                heads=heads,
                semantic_hidden=semantic_hidden,
                dropout=dropout,
                attention_dropout=attention_dropout,
                degrees=degrees,
                embeddings=embeddings,
            )
            for number in range(layers)
        )
        self.same_in_training = not (dropout or attention_dropout)

    def embed(self, graph: Graph) -> Tensor:
        state: Any = None
        for layer in self.layers:
            state = layer(graph, state, self.walks)
        return state

    def relation_weights(self) -> dict[str, dict[str, float]]:
        return {
            f"layer {number}": layer.combine.weights(self.schema)
            for number, layer in enumerate(self.layers, 1)
        }
