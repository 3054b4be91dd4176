"""What is asked of a graph, and the batches in which a model receives it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from hetlab.graph.graph import FullGraph, Graph
from hetlab.ops.caching import Memo


class Split(IntEnum):
    NONE = 0
    TRAIN = 1
    VAL = 2
    TEST = 3


PARTS = (Split.TRAIN, Split.VAL, Split.TEST)


@dataclass(frozen=True, eq=False)
class Examples(Memo):
    """A table with a row for each example. A data set has one for each target node, in order."""

    nodes: Tensor
    labels: Tensor
    """A class index or -1; or, in floats, a row of 0 and 1 or a number, with NaN for no label."""
    split: Tensor

    @classmethod
    def per_node(cls, labels: Tensor, split: Tensor) -> Examples:
        return cls(torch.arange(len(labels)), labels, split)

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, rows: Tensor) -> Examples:
        return Examples(self.nodes[rows], self.labels[rows], self.split[rows])

    def labelled(self) -> Tensor:
        """Whether each example has a label."""
        if not self.labels.is_floating_point():
            return self.labels >= 0
        missing = self.labels.isnan()
        return ~(missing.any(1) if missing.dim() == 2 else missing)

    def part(self, part: Split) -> Examples:
        """The labelled examples in one part of the split."""
        return self.derived(_part, part)

    def with_training_labels_only(self) -> Examples:
        labels = self.labels.clone()
        labels[self.split != Split.TRAIN] = torch.nan if labels.is_floating_point() else -1
        return replace(self, labels=labels)

    def to(self, device: torch.device) -> Examples:
        return Examples(self.nodes.to(device), self.labels.to(device), self.split.to(device))


def _part(examples: Examples, part: Split) -> Examples:
    return examples[(examples.split == part) & examples.labelled()]


class LabelledGraph(NamedTuple):
    graph: FullGraph
    examples: Examples


@dataclass(frozen=True, eq=False)
class Batch(Memo):
    """What one step of a model is given.

    Attributes:
        graph: The whole graph, a sample of it, or its chunks.
        nodes: The target nodes that are asked about, by their numbers in `graph`.
        labels: Their labels, a row each, for the loss and the scores.
        known: The examples whose labels a model may read as inputs: those of training. Their
            nodes are numbers in `graph.whole`.
    """

    graph: Graph
    nodes: Tensor
    labels: Tensor
    known: Examples

    @classmethod
    def of_all(cls, graph: Graph, examples: Examples) -> Batch:
        """Asks about every example, and holds no label but those of training."""
        labels = examples.with_training_labels_only().labels
        return cls(graph, examples.nodes, labels, examples.part(Split.TRAIN))

    def to(self, device: torch.device) -> Batch:
        """Lightning calls this before each step, so the copy is kept."""
        return self if device == self.graph.device else self.derived(_moved, device)


def _moved(batch: Batch, device: torch.device) -> Batch:
    graph = batch.graph.derived(type(batch.graph).to, device)
    known = batch.known.derived(Examples.to, device) if graph is graph.whole else batch.known
    # A model knows the training batch by this identity.
    nodes = known.nodes if batch.nodes is batch.known.nodes else batch.nodes
    return Batch(graph, nodes.to(device), batch.labels.to(device), known)
