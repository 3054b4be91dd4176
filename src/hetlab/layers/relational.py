"""One round of message passing into one node type."""

from collections.abc import Callable, Mapping

from torch import Tensor, nn

from hetlab.graph import Graph, Inbox, Schema
from hetlab.layers.aggregators import AggregatorName, make_aggregator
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

    def forward(self, graph: Graph, states: Mapping[int, Tensor], own: Tensor) -> Tensor:
        if not self.relations:
            return self.activation(own)
        inbox = graph.derived(Inbox, self.node_type, self.pooled)
        messages = self.activation(self.convolve(inbox.stack(states, own), inbox))
        if self.aggregator is None:
            return messages
        return inbox.combine(messages, self.aggregator(messages, inbox.relation_means))
