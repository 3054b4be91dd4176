"""HetGTAN that reads the training labels too, and can learn from its own predictions."""

from typing import Any

import torch
from torch import Tensor

from hetlab.graph import Batch, Graph, Schema
from hetlab.layers.basic import Linear
from hetlab.models.best.inputs import KnownLabels, with_levelled_words, words_of
from hetlab.models.best.member import MemberModel
from hetlab.models.het import HetGTAN

_SHARPENING = 2


class LabelTree(HetGTAN, MemberModel):
    """Each step shows a random half of the labels, and is scored on the other half."""

    def __init__(
        self, schema: Schema, *, word_dropout: float = 0, levelled: bool = False, **network: Any
    ) -> None:
        # Semantic attention can collapse onto one relation, and costs more than all the rest.
        super().__init__(schema, aggregator="weighted", **network)
        self.levelled = levelled
        inputs: Any = self.project.inputs
        for each in inputs:
            if any(words_of(schema.node_types[each.node_type])):
                each.drop.rate = word_dropout
        self.known = KnownLabels(self.task.outputs)
        self.project_labels = Linear(self.task.outputs, network["hidden"], bias=False)

    def adapt(self, graph: Graph) -> None:
        self.known.adapt(graph)

    def embed(self, graph: Graph) -> Tensor:
        return self.propagate(graph, self._projected(graph))

    def with_labels(self, graph: Graph) -> Tensor:
        return self._given(graph, self.known(graph))

    def loss(self, batch: Batch, teacher: Tensor | None = None) -> Tensor:
        """With a `teacher`'s outputs, every node also learns to give those under dropout."""
        order = torch.randperm(len(batch.nodes), device=batch.nodes.device)
        hidden = order.chunk(2)[0]
        shown = 2 * self.known(batch.graph).index_fill_(0, batch.nodes[hidden], 0)
        outputs = self._given(batch.graph, shown)
        loss = self.task.loss(outputs[batch.nodes[hidden]], batch.labels[hidden])
        if teacher is None:
            return loss
        if self.schema.task == "multiclass":
            teacher = _SHARPENING * teacher
        return loss + self.task.loss(outputs, self.task.estimates(teacher))

    def _given(self, graph: Graph, labels: Tensor) -> Tensor:
        z = self._projected(graph)
        z[self.schema.target] = z[self.schema.target] + self.project_labels(labels)
        return self.classify(self.propagate(graph, z))

    def _projected(self, graph: Graph) -> dict[int, Tensor]:
        return self.project(graph.derived(with_levelled_words) if self.levelled else graph)
