"""R-GCN (Schlichtkrull et al., 2018) and e-RGCN (Thanapalasingam et al., 2022)."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from hetlab.errors import require
from hetlab.graph import Batch, Graph, Schema
from hetlab.graph.flat import FlatHop
from hetlab.graph.schema import Types
from hetlab.graph.structure.routes import mean_edges, receptive_field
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

Hop = Callable[..., Tensor]
"""Runs a convolution on states, along one layer's route."""


class RelationalNetwork(NodeModel):
    """Convolutions with a ReLU between them. Each computes only rows that can reach the output.

    A relation's weights are free, a mix of `bases`, or block-diagonal in `blocks`.
    """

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

    def encode(self, graph: Graph) -> dict[int, Tensor]:
        if graph is graph.whole:
            hops = graph.derived(_hops_to_outputs, self.node_types, self._layouts)
            return graph.unflatten(self._convolve(graph, hops), self.reach[-1])
        layers = zip(graph.hops(self.hops), self._layouts, pairwise(self.reach), strict=True)
        parts = [
            FlatHop(hop, partial(_block_route, layout, self.node_types), *types)
            for hop, layout, types in layers
        ]
        return parts[-1].by_type(self._convolve(graph, parts))

    def states(self, batch: Batch) -> Tensor:
        graph = batch.graph
        if graph is not graph.whole or len(batch.nodes) == graph.count(self.schema.target):
            return super().states(batch)
        hops, rows = batch.derived(_hops_to_batch, self.node_types, self._layouts)
        return self._convolve(graph, hops).index_select(0, rows)

    @property
    def _layouts(self) -> tuple[Any, ...]:
        return tuple(each.layout for each in self.convolutions)

    def _convolve(self, graph: Graph, hops: Iterable[Hop]) -> Tensor:
        first, *others = hops
        h = first(self.convolutions[0], self.input_states(graph))
        for convolve, hop in zip(self.convolutions[1:], others, strict=True):
            h = hop(convolve, self.drop(h.relu()))
        return h


def _hops_to_outputs(graph: Graph, node_types: Types, layouts: tuple[Any, ...]) -> list[Hop]:
    numbers = torch.arange(graph.schema.starts(node_types)[-1], device=graph.device)
    by_type = graph.unflatten(numbers, node_types)
    wanted = torch.cat([by_type[each] for each in graph.schema.output_types])
    return _hops(graph, node_types, layouts, wanted)


def _hops_to_batch(
    batch: Batch, node_types: Types, layouts: tuple[Any, ...]
) -> tuple[list[Hop], Tensor]:
    """With them comes each of the batch's nodes' row of the output."""
    schema, (nodes, rows) = batch.graph.schema, batch.nodes.unique(return_inverse=True)
    start = schema.starts(node_types)[node_types.index(schema.target)]
    return _hops(batch.graph, node_types, layouts, start + nodes), rows


def _hops(graph: Graph, node_types: Types, layouts: tuple[Any, ...], wanted: Tensor) -> list[Hop]:
    field = receptive_field(graph.edge_list(node_types), wanted, len(layouts), graph.dtype)
    layers = list(zip(layouts, field, strict=True))
    routes = {(layout, edges): layout(edges) for layout, edges in set(layers)}
    return [partial(_along, routes[layer]) for layer in layers]


def _along(route: Any, convolve: nn.Module, h: Tensor | None) -> Tensor:
    return convolve(h, route)


def _block_route(layout: Any, node_types: Types, block: Graph, *_: Types) -> Any:
    edges = block.edge_list(node_types)
    nodes = torch.arange(edges.num_senders, device=block.device)
    return layout(mean_edges(edges, nodes >= 0, nodes < edges.num_receivers, block.dtype))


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
        if self.project is None:
            return graph.flat_index(self.node_types)
        return graph.flatten(self.project(graph))


class ERGCN(RelationalNetwork):
    """Featureless nodes have learned embeddings, and the first layer's weights are diagonal."""

    def __init__(self, schema: Schema, *, embeddings: bool = True, **network: Any) -> None:
        super().__init__(schema, **network)
        self.inputs: Any = nn.ModuleList(
            TypeInput(schema, each, self.hidden, embeddings=embeddings) for each in self.node_types
        )
        self.convolutions.insert(0, DiagonalConvolution(self.relations, self.hidden))

    def input_states(self, graph: Graph) -> Tensor:
        return self.drop(graph.flatten({each.node_type: each(graph) for each in self.inputs}))
