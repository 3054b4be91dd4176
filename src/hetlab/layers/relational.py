"""One round of message passing into one node type."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from torch import Tensor, nn

from hetlab.graph import Graph, Inbox, Schema
from hetlab.graph.graph import States
from hetlab.layers.aggregators import AggregatorName, SemanticAggregator, make_aggregator
from hetlab.layers.convolutions import AttentionConvolution, MeanConvolution


class TypeUpdate(nn.Module):
    """h_u = Σ_k β_k activation(h_{u,k}): a convolution per relation, then an aggregator.

    `heads` chooses attention; None chooses the mean. A node without neighbours gets its own state.
    """

    def __init__(
        self,
        schema: Schema,
        node_type: int,
        hidden: int,
        *,
        heads: int | None,
        aggregator: AggregatorName,
        semantic_hidden: int,
        activation: Callable[[Tensor], Tensor],
    ) -> None:
        super().__init__()
        self.node_type, self.relations = node_type, schema.incoming(node_type)
        self.pooled, self.activation = aggregator == "none", activation
        count = len(self.relations)
        self.convolve = (
            AttentionConvolution(count, hidden, heads) if heads and count else MeanConvolution()
        )
        self.aggregator = make_aggregator(aggregator, count, hidden, semantic_hidden)

    def forward(self, graph: Graph, states: States, own: Tensor) -> Tensor:
        with self._weights_of_all_chunks(graph, states, own):
            return graph.update(self.node_type, self._update, states, own)

    def _update(self, graph: Graph, states: States, own: Tensor) -> Tensor:
        if not self.relations:
            return self.activation(own)
        inbox, messages = self._messages(graph, states, own)
        if self.aggregator is None:
            return messages
        return inbox.combine(messages, self.aggregator(messages, inbox.relation_means))

    def _messages(self, graph: Graph, states: States, own: Tensor) -> tuple[Inbox, Tensor]:
        inbox = graph.derived(Inbox, self.node_type, self.pooled)
        return inbox, self.activation(self.convolve(inbox.stack(states, own), inbox))

    def _weights_of_all_chunks(self, graph: Graph, states: States, own: Tensor) -> Any:
        """Semantic weights average over all nodes, so chunks take a first pass to find them."""
        aggregator = self.aggregator
        if not isinstance(aggregator, SemanticAggregator) or aggregator.weights.frozen:
            return nullcontext()

        def importance(chunk: Graph, states: States, own: Tensor) -> Tensor:
            inbox, messages = self._messages(chunk, states, own)
            return aggregator.importance(messages, inbox.relation_means)

        mean = graph.mean_over_chunks(self.node_type, importance, states, own)
        return nullcontext() if mean is None else aggregator.weights.held_at(mean.softmax(0))
