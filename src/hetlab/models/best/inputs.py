"""What the members read beside the raw features: rescaled words, and the training labels."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from hetlab.graph import Graph
from hetlab.graph.features import levelled_rows
from hetlab.graph.propagation import training_labels

WIDE = 128
"""From this many columns on, features count as words or an embedding, not as a table's fields."""
_LENGTH = 3


def with_levelled_words(graph: Graph) -> Graph:
    """The graph in which long and short texts weigh the same."""
    features = (
        x if x is None or x.shape[1] < WIDE else levelled_rows(x, _LENGTH) for x in graph.features
    )
    return replace(graph, features=tuple(features))


def may_read_labels(graph: Graph, hops: int) -> Tensor:
    """A mask of the target nodes that have no training label, but one within `hops` of them."""
    schema = graph.schema
    near = [graph.split.new_zeros(each.count, dtype=torch.bool) for each in schema.node_types]
    known = near[schema.target].index_fill_(0, graph.derived(training_labels)[0], True)
    for _ in range(hops):
        before, near = near, [each.clone() for each in near]
        for relation, (senders, receivers) in zip(schema.relations, graph.edges, strict=True):
            near[relation.receiver][receivers[before[relation.sender][senders]]] = True
    return near[schema.target] & ~known


class KnownLabels(nn.Module):
    """A row for each target node: its training label less the mean, or zeros if it has none."""

    centre: Tensor
    scale: Tensor

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(outputs))
        self.register_buffer("scale", torch.tensor(1.0))

    def adapt(self, graph: Graph) -> None:
        rows = self._rows(graph)[1]
        self.centre.copy_(rows.mean(0))
        if graph.schema.task == "regression":
            self.scale.fill_(rows.std(correction=0).item() or 1)

    def forward(self, graph: Graph) -> Tensor:
        nodes, rows = self._rows(graph)
        known = ((rows - self.centre) / self.scale).to(graph.dtype)
        return known.new_zeros(len(graph.labels), len(self.centre)).index_copy_(0, nodes, known)

    def _rows(self, graph: Graph) -> tuple[Tensor, Tensor]:
        nodes, rows = graph.derived(training_labels)
        return nodes, rows[:, : len(self.centre)]
