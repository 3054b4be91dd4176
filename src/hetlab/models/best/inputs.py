"""What the members read beside the raw features: rescaled words, and the training labels."""

from collections import Counter
from dataclasses import replace

import torch
from torch import Tensor, nn

from hetlab.graph import Examples, Graph, NodeType, Schema
from hetlab.graph.features import with_row_length
from hetlab.tasks import TASKS

_WIDE = 128
_LENGTH = 3


def words_of(node_type: NodeType) -> list[bool]:
    """Which features are words or an embedding: those of a wide column, or of a wide matrix."""
    columns = node_type.feature_columns or ("",) * node_type.width
    widths = Counter(columns)
    return [widths[column] >= _WIDE for column in columns]


def with_normalised_words(graph: Graph) -> Graph:
    """The graph in which long and short texts weigh the same."""
    features = (
        with_row_length(x, torch.tensor(words, device=graph.device), _LENGTH)
        if x is not None and any(words)
        else x
        for x, words in zip(graph.features, map(words_of, graph.schema.node_types), strict=True)
    )
    return replace(graph.whole, features=tuple(features))


def may_read_labels(graph: Graph, known: Examples, hops: int) -> Tensor:
    """A mask of the target nodes that have no training label, but one within `hops` of them."""
    schema = graph.schema
    near = [known.nodes.new_zeros(each.count, dtype=torch.bool) for each in schema.node_types]
    labelled = near[schema.target].index_fill_(0, known.nodes, True)
    for _ in range(hops):
        before, near = near, [each.clone() for each in near]
        for relation, (senders, receivers) in zip(schema.relations, graph.edges, strict=True):
            near[relation.receiver][receivers[before[relation.sender][senders]]] = True
    return near[schema.target] & ~labelled


class KnownLabels(nn.Module):
    """A row for each target node: its training label less the mean, or zeros if it has none."""

    centre: Tensor
    scale: Tensor

    def __init__(self, schema: Schema, outputs: int) -> None:
        super().__init__()
        self.label_matrix, self.standardises = TASKS[schema.task].label_matrix, not schema.classes
        self.register_buffer("centre", torch.zeros(outputs))
        self.register_buffer("scale", torch.tensor(1.0))

    def adapt(self, known: Examples) -> None:
        rows = self._rows(known)
        self.centre.copy_(rows.mean(0))
        if self.standardises:
            self.scale.fill_(rows.std(correction=0).item() or 1)

    def forward(self, graph: Graph, known: Examples) -> Tensor:
        rows = ((self._rows(known) - self.centre) / self.scale).to(graph.dtype)
        table = rows.new_zeros(graph.count(graph.schema.target), len(self.centre))
        return table.index_copy_(0, known.nodes, rows)

    def _rows(self, known: Examples) -> Tensor:
        return self.label_matrix(known.labels, len(self.centre))[:, : len(self.centre)]
