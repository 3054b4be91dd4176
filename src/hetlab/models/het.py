"""HetGTCN, HetGTAN, HetGCN and HetGAT: a projection, then convolutions and aggregators.

Wu and Wang, "Heterogeneous Graph Tree Networks" (2022).
"""

from typing import Any, Literal

import torch.nn.functional as F
from torch import Tensor, nn

from hetlab.errors import NoSuchCombination, require
from hetlab.graph import Graph, Schema
from hetlab.layers.aggregators import AggregatorName
from hetlab.layers.attention import head_width
from hetlab.layers.basic import Dropout, Linear
from hetlab.layers.inputs import glorot
from hetlab.layers.projection import Projection
from hetlab.layers.relational import TypeUpdate
from hetlab.models.base import NodeModel
from hetlab.settings import Count, Rate


class HetNetwork(NodeModel):
    """Each layer updates only the node types that can still reach the target.

    Args:
        layers: Their number. "auto" is enough to hear from every node type, and at least 2.
        hidden: The width of every state.
        aggregator: How the relations' weights β are found. "none" takes one softmax over all edges.
        semantic_hidden: The width of semantic attention's hidden layer.
        heads: Attention heads, which share the hidden units.
        feature_dropout, projection_dropout, dropout: On the features, on z, and after each layer.
        degrees, embeddings: As in `TypeInput`.
        training: The keywords of `NodeModel`, which also gives the shapes.
    """

    attention: bool
    tree: bool
    """Whether a node meets its neighbours with its input z, and not with its previous state."""

    def __init__(
        self,
        schema: Schema,
        *,
        layers: Count | Literal["auto"],
        hidden: Count = 64,
        aggregator: AggregatorName = "semantic",
        semantic_hidden: Count = 128,
        heads: Count = 1,
        feature_dropout: Rate = 0,
        projection_dropout: Rate = 0,
        dropout: Rate = 0,
        degrees: bool = False,
        embeddings: bool = False,
        **training: Any,
    ) -> None:
        super().__init__(schema, hidden, **training)
        head_width(hidden, heads)
        if not self.attention:
            rule = "for a model without attention"
            require(heads == 1, "model.heads", f"1 {rule}", heads)
            choices = f"semantic, mean or weighted {rule}"
            if aggregator == "none":
                raise NoSuchCombination(f"aggregator must be {choices}, not {aggregator!r}.")

        self.hops = layers = max(2, schema.radius) if layers == "auto" else layers
        reach = schema.reach(layers, cumulative=not self.tree)
        self.project = Projection(
            schema,
            sorted(set().union(*reach)),
            hidden,
            feature_dropout=feature_dropout,
            dropout=projection_dropout,
            degrees=degrees,
            embeddings=embeddings,
        )
        self.layers: Any = nn.ModuleList(
            nn.ModuleList(
                TypeUpdate(
                    schema,
                    node_type,
                    hidden,
                    heads=heads if self.attention else None,
                    aggregator=aggregator,
                    semantic_hidden=semantic_hidden,
                    activation=self.message_activation,
                )
                for node_type in node_types
            )
            for node_types in reach[1:]
        )
        self.transforms = nn.ModuleList(
            [] if self.tree else [Linear(hidden, hidden, bias=False) for _ in range(layers)]
        )
        glorot(self.transforms)  # At torch's usual scale, no signal is left after ten layers.
        self.drop = Dropout(dropout)
        self.same_in_training = not (feature_dropout or projection_dropout or dropout)

    @staticmethod
    def message_activation(messages: Tensor) -> Tensor:
        return messages

    def relation_weights(self) -> dict[str, dict[str, float]]:
        weights = {
            f"layer {number}": {
                self.schema.relation_label(relation): weight
                for update in layer
                if update.aggregator is not None
                for relation, weight in zip(
                    update.relations, update.aggregator.weights.value.tolist(), strict=True
                )
            }
            for number, layer in enumerate(self.layers, 1)
        }
        return {layer: weighed for layer, weighed in weights.items() if weighed}


class HetGTCN(HetNetwork):
    """h_u = Σ_k β_k (Σ_v Â_{k,uv} h_v + Â_{k,uu} z_u)  (Eq. 5-10)."""

    attention, tree = False, True
    needs_whole_graph = None

    def encode(self, graph: Graph) -> dict[int, Tensor]:
        return self.propagate(graph, self.project(graph))

    def propagate(self, graph: Graph, z: dict[int, Tensor]) -> dict[int, Tensor]:
        h = z
        for layer, hop in zip(self.layers, graph.hops(self.hops), strict=True):
            h = {each.node_type: self.drop(each(hop, h, z[each.node_type])) for each in layer}
        return h


class HetGTAN(HetGTCN):
    """h_u = Σ_k β_k ELU(Σ_v α_{u,v,k} h_v + α_{u,u,k} z_u)  (Eq. 11-13).

    The ELU is left out because it changes nothing: z comes from a ReLU, and every later state is
    a mix of such values with positive weights.
    """

    attention = True


class HetGCN(HetNetwork):
    """h_u = ReLU(Σ_k β_k Σ_{v ∈ N_k(u) ∪ {u}} Â_{k,uv} h_v W)  (Eq. 14-15)."""

    attention, tree = False, False
    needs_whole_graph = None

    def encode(self, graph: Graph) -> dict[int, Tensor]:
        h, hops = self.project(graph), graph.hops(self.hops)
        for transform, layer, hop in zip(self.transforms, self.layers, hops, strict=True):
            hw = {node_type: transform(state) for node_type, state in h.items()}
            h = {
                each.node_type: self.drop(each(hop, hw, hw[each.node_type]).relu())
                for each in layer
            }
        return h


class HetGAT(HetGCN):
    """h_u = ReLU(Σ_k β_k ELU(Σ_{v ∈ N_k(u) ∪ {u}} α_{u,v,k} h_v W))  (Eq. 16-17)."""

    attention = True

    @staticmethod
    def message_activation(messages: Tensor) -> Tensor:
        return F.elu(messages)
