"""What the members read beside the raw features: rescaled words, and the training labels."""

from collections import Counter
from dataclasses import replace

import torch
from torch import Tensor, nn

from hetlab.graph import Graph, NodeType
from hetlab.graph.features import levelled
from hetlab.graph.propagation import training_labels

_WIDE = 128
_LENGTH = 3


def words_of(node_type: NodeType) -> list[bool]:
    """Which features are words or an embedding: those of a wide column, or of a wide matrix."""
    columns = node_type.feature_columns or ("",) * node_type.width
    widths = Counter(columns)
    return [widths[column] >= _WIDE for column in columns]


def with_levelled_words(graph: Graph) -> Graph:
    """The graph in which long and short texts weigh the same."""
    features = (
        levelled(x, torch.tensor(words, device=graph.device), _LENGTH)
        if x is not None and any(words)
        else x
        for x, words in zip(graph.features, map(words_of, graph.schema.node_types), strict=True)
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
