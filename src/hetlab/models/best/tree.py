"""HetGTAN that reads the training labels too, and can learn from its own predictions."""

from typing import Any

import torch
from torch import Tensor

from hetlab.graph import Batch, Examples, Graph, Schema
from hetlab.layers.basic import Linear
from hetlab.models.best.inputs import KnownLabels, with_normalised_words, words_of
from hetlab.models.best.member import MemberModel
from hetlab.models.het import HetGTAN


class LabelTree(HetGTAN, MemberModel):
    """Each step shows a random half of the labels, and is scored on the other half."""

    def __init__(
        self, schema: Schema, *, word_dropout: float = 0, normalised: bool = False, **network: Any
    ) -> None:
        # Semantic attention can collapse onto one relation, and costs more than all the rest.
        super().__init__(schema, aggregator="weighted", **network)
        self.normalised = normalised
        inputs: Any = self.project.inputs
        for each in inputs:
            if any(words_of(schema.node_types[each.node_type])):
                each.drop.rate = word_dropout
        self.known = KnownLabels(schema, self.task.outputs)
        self.project_labels = Linear(self.task.outputs, network["hidden"], bias=False)

    def adapt(self, batch: Batch) -> None:
        super().adapt(batch)
        self.known.adapt(batch.known)

    def encode(self, graph: Graph) -> dict[int, Tensor]:
        return self.propagate(graph, self._projected(graph))

    def with_labels(self, graph: Graph, known: Examples) -> Tensor:
        return self._given(graph, self.known(graph, known))

    def loss(self, batch: Batch, teacher: Tensor | None = None) -> Tensor:
        """With a `teacher`'s outputs, every node also learns to give those under dropout."""
        order = torch.randperm(len(batch.nodes), device=batch.nodes.device)
        hidden = order.chunk(2)[0]
        shown = 2 * self.known(batch.graph, batch.known).index_fill_(0, batch.nodes[hidden], 0)
        outputs = self._given(batch.graph, shown)
        loss = self.task.loss(outputs[batch.nodes[hidden]], batch.labels[hidden])
        if teacher is None:
            return loss
        return loss + self.task.loss(outputs, self.task.soft_labels(teacher))

    def _given(self, graph: Graph, labels: Tensor) -> Tensor:
        z = self._projected(graph)
        z[self.schema.target] = z[self.schema.target] + self.project_labels(labels)
        return self.classify(self.propagate(graph, z)[self.schema.target])

    def _projected(self, graph: Graph) -> dict[int, Tensor]:
        return self.project(graph.derived(with_normalised_words) if self.normalised else graph)
