"""Weights that average over all nodes, on a graph that is read in chunks."""

from collections.abc import Mapping

import torch
from torch import Tensor

from hetlab.graph import Graph
from hetlab.graph.chunked import Chunked
from hetlab.layers.aggregators import SemanticAggregator
from hetlab.layers.relational import TypeUpdate


def updated(update: TypeUpdate, graph: Graph, states: Mapping[int, Tensor], own: Tensor) -> Tensor:
    """`graph.update`. In chunks, a first pass finds the semantic weights and a second uses them."""
    node_type, aggregator = update.node_type, update.aggregator
    averages = isinstance(aggregator, SemanticAggregator) and not aggregator.weights.frozen
    if not (averages and isinstance(graph, Chunked)):
        return graph.update(node_type, update, states, own)
    assert aggregator is not None
    weights = aggregator.weights
    total = torch.zeros_like(weights.value, dtype=torch.float64)
    for chunk, *inputs in graph.inputs(node_type, states, own):
        update(chunk, *inputs)
        total += chunk.receiving * aggregator.latest_importance
    with weights.held_at((graph.summed(total) / max(len(own), 1)).softmax(0)):
        return graph.update(node_type, update, states, own)
