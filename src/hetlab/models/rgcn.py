"""R-GCN (Schlichtkrull et al., 2018) and e-RGCN (Thanapalasingam et al., 2022)."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from hetlab.errors import require
from hetlab.graph import Graph, Schema
from hetlab.graph.block import Block
from hetlab.graph.chunked import Chunked
from hetlab.graph.flat import FlatHop, Types, flattened
from hetlab.graph.routes import block_messages, fitting_nodes, receptive_field
from hetlab.layers.basic import Dropout
from hetlab.layers.projection import Projection, TypeInput
from hetlab.layers.rgcn import (
    DiagonalConvolution,
    OneHotBasisConvolution,
    OneHotConvolution,
    RelationalConvolution,
)
from hetlab.models.base import NodeModel
from hetlab.settings import Count, Rate


class RelationalNetwork(NodeModel):
    """Convolutions with a ReLU between them. Each computes only rows that can reach the output."""

    needs_whole_graph = None

    def __init__(
        self,
        schema: Schema,
        *,
        layers: Count,
        hidden: Count = 64,
        bases: Count | None = None,
        blocks: Count | None = None,
        dropout: Rate = 0,
        **training: Any,
    ) -> None:
        super().__init__(schema, hidden, **training)
        require(not (bases and blocks), "model.bases", "null when model.blocks is set", bases)
        rule = f"a divisor of model.hidden ({hidden})"
        require(hidden % (blocks or 1) == 0, "model.blocks", rule, blocks)
        self.hidden, self.bases, self.blocks = hidden, bases, blocks
        self.hops, self.reach = layers, [*map(tuple, schema.reach(layers, cumulative=True))]
        self.node_types = self.reach[0]
        self.relations = len(schema.relations_among(self.node_types))
        self.convolutions: Any = nn.ModuleList(self.convolution() for _ in range(layers - 1))
        self.drop = Dropout(dropout)
        self.same_in_training = not dropout

    def convolution(self) -> nn.Module:
        return RelationalConvolution(self.relations, self.hidden, self.bases, self.blocks)

    def input_states(self, graph: Graph) -> Tensor | None:
        """A row for each node of `node_types`, or its number if the rows are one-hot."""
        raise NotImplementedError

    def embed(self, graph: Graph) -> Tensor:
        return self._convolve(graph, fitting=False)

    def fitting_pass(self, graph: Graph) -> Tensor:
        if graph is not graph.whole:
            return self(graph)
        logits = self.classify(self._convolve(graph, fitting=True))
        nodes = graph.derived(fitting_nodes)
        return logits.new_zeros(len(graph.split), self.task.outputs).index_copy(0, nodes, logits)

    def _convolve(self, graph: Graph, fitting: bool) -> Tensor:
        first, *others = self._hops(graph, fitting)
        h = first(self.convolutions[0], self.input_states(graph))
        for convolve, hop in zip(self.convolutions[1:], others, strict=True):
            h = hop(convolve, self.drop(h.relu()))
        return h

    def _hops(self, graph: Graph, fitting: bool) -> list[Callable[..., Tensor]]:
        """For each layer, what runs a convolution on states along that layer's route."""
        layouts = tuple(each.layout for each in self.convolutions)
        if graph is graph.whole:
            routes = graph.derived(_routes, self.node_types, layouts, fitting)
            return [partial(_along, route) for route in routes]
        layers = zip(graph.hops(self.hops), layouts, pairwise(self.reach), strict=True)
        return [
            FlatHop(hop, partial(_block_route, layout, self.node_types), *types)
            for hop, layout, types in layers
        ]


def _along(route: Any, convolve: nn.Module, h: Tensor | None) -> Tensor:
    return convolve(h, route)


def _routes(graph: Graph, node_types: Types, layouts: tuple[Any, ...], fitting: bool) -> list[Any]:
    field = receptive_field(graph, node_types, len(layouts), fitting)[0]
    layers = list(zip(layouts, field, strict=True))
    routes = {(layout, messages): layout(messages) for layout, messages in set(layers)}
    return [routes[layer] for layer in layers]


def _block_route(layout: Any, node_types: Types, block: Block, *_: Types) -> Any:
    return layout(block_messages(block, node_types))


class RGCN(RelationalNetwork):
    """Features are first projected by type. In a graph without any, inputs can be `one_hot`."""

    def __init__(
        self,
        schema: Schema,
        *,
        one_hot: bool = True,
        feature_dropout: Rate = 0,
        degrees: bool = False,
        embeddings: bool = False,
        **network: Any,
    ) -> None:
        super().__init__(schema, **network)
        self.project = None
        if one_hot and schema.featureless and not (degrees or embeddings):
            nodes = sum(schema.node_types[each].count for each in self.node_types)
            sizes = self.relations, nodes, self.hidden
            first: nn.Module = (
                OneHotBasisConvolution(*sizes, self.bases)
                if self.bases and self.relations
                else OneHotConvolution(*sizes)
            )
        else:
            self.project = Projection(
                schema,
                self.node_types,
                self.hidden,
                feature_dropout=feature_dropout,
                dropout=self.drop.rate,
                degrees=degrees,
                embeddings=embeddings,
            )
            first = self.convolution()
        self.convolutions.insert(0, first)
        self.same_in_training &= not feature_dropout

    @property
    def knows_nodes(self) -> bool:
        return self.project is None or super().knows_nodes

    def input_states(self, graph: Graph) -> Tensor | None:
        if self.project is not None:
            return flattened(graph, self.project(graph))
        if isinstance(graph, Block):
            return graph.places(self.node_types)
        nodes = sum(map(graph.count, self.node_types))
        return torch.arange(nodes, device=graph.device) if isinstance(graph, Chunked) else None


class ERGCN(RelationalNetwork):
    """Featureless nodes have learned embeddings, and the first layer's weights are diagonal."""

    def __init__(self, schema: Schema, *, embeddings: bool = True, **network: Any) -> None:
        super().__init__(schema, **network)
        self.inputs: Any = nn.ModuleList(
            TypeInput(schema, each, self.hidden, embeddings=embeddings) for each in self.node_types
        )
        self.convolutions.insert(0, DiagonalConvolution(self.relations, self.hidden))

    def input_states(self, graph: Graph) -> Tensor:
        return self.drop(flattened(graph, {each.node_type: each(graph) for each in self.inputs}))
