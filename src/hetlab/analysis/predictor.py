"""A run's models, applied to one graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hetlab.analysis.edits import subgraph
from hetlab.analysis.saved import SavedSeed
from hetlab.data.loaders import in_chunks
from hetlab.errors import HetlabError
from hetlab.graph import Batch, Examples, FullGraph, Graph, LabelledGraph, Schema, Split
from hetlab.ops.dense import changing_shapes
from hetlab.tasks import Task
from hetlab.training.predictions import (
    Columns,
    MeanOverSeeds,
    embedding_columns,
    prediction_columns,
    split_names,
    write_table,
)

_WHOLE_UP_TO = 5_000_000
"""Nodes and edges. One pass over the whole graph is faster while its memory does not matter."""
_PARTS = {"train": "train", "val": "val", "test": "test", "mixed": "mixed", "": "new"}


class NodeTable(dict[str, Any]):
    """Columns by name, with a row for each target node. `pandas.DataFrame(table)` takes it."""

    def __init__(self, columns: Columns, array: Tensor) -> None:
        super().__init__(columns)
        self.array = array[: len(next(iter(columns.values())))].numpy()
        """The probabilities, regression values or embeddings, as one array."""

    def save(self, path: str | Path) -> None:
        """Write a .csv or .parquet file."""
        write_table(self, Path(path).expanduser())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.array):,} rows of {', '.join(self)}>"


class Predictions(NodeTable):
    def __init__(
        self, columns: Columns, estimates: Tensor, scores: dict[str, dict[str, float]]
    ) -> None:
        super().__init__(columns, estimates)
        self.scores = scores
        """For the labelled nodes of each part, their number (`nodes`) and their scores."""


@dataclass(frozen=True, eq=False)
class Predictor:
    """Models are known only as `NodeModel`s, and see no label but those of their training."""

    seeds: Sequence[SavedSeed]
    graph: FullGraph
    examples: Examples
    """With all the labels that the data have."""
    visible: Sequence[Examples]
    """Each seed's split and training labels. Seeds with one split share what derives from it."""

    @classmethod
    def of(cls, seeds: Sequence[SavedSeed], data: LabelledGraph) -> Predictor:
        data = LabelledGraph(conformed(data.graph, seeds[0].model.schema), data.examples)
        if seeds[0].model.knows_nodes:
            data = _in_order_of_training(data, seeds[0])
        visible: list[Examples] = []
        for seed in seeds:
            same = visible and seed.seen_nodes.split.equal(seeds[0].seen_nodes.split)
            visible.append(visible[0] if same else seed.seen_nodes.visible(data))
        return cls(seeds, *data, visible)

    @cached_property
    def task(self) -> Task:
        """For the mean over the seeds. One seed's estimates go with its own model's."""
        return self.seeds[0].model.task.deciding_by(
            *(x.model.task.decision_weights for x in self.seeds)
        )

    def on(self, graph: FullGraph) -> Predictor:
        """The same models and examples, on a graph with other edges or features."""
        return replace(self, graph=graph)

    def within(self, nodes: Sequence[Tensor]) -> Predictor:
        """On the subgraph of these nodes, which are given by type."""
        rows = nodes[self.graph.schema.target]
        examples, *visible = (_renumbered(each, rows) for each in (self.examples, *self.visible))
        return Predictor(self.seeds, subgraph(self.graph, nodes), examples, visible)

    def only(self, position: int) -> Predictor:
        """One seed's model."""
        return replace(self, seeds=[self.seeds[position]], visible=[self.visible[position]])

    def outputs(self, nodes: Sequence[Tensor] | None = None) -> Iterator[Tensor]:
        """Each seed's, for its own `nodes` or for all. A seed passes through a graph only once."""
        return map(
            _logits, repeat(self.graph), self.seeds, self.visible, nodes or repeat(slice(None))
        )

    def estimates(
        self, nodes: Sequence[Tensor] | None = None, dtype: torch.dtype = torch.float32
    ) -> list[Tensor]:
        pairs = zip(self.seeds, self.outputs(nodes), strict=True)
        return [seed.model.task.estimates(outputs.to(dtype)) for seed, outputs in pairs]

    def labelled_nodes(self, position: int, part: Split) -> Tensor:
        """The labelled nodes that one seed had in a part of its split."""
        mask = (self.visible[position].split == part) & self.examples.labelled()
        return mask.nonzero().squeeze(1)

    def predictions(self) -> Predictions:
        estimates = self._mean_estimates()
        if not estimates.reshape(len(estimates), -1).sum(1).isfinite().all():
            raise HetlabError("Some predictions are not finite. Are features far out of range?")
        splits = [each.split for each in self.visible]
        names, scores = np.array(split_names(splits)), {}
        for name, part in _PARTS.items():
            nodes = torch.from_numpy(names == name) & self.examples.labelled()
            if count := int(nodes.sum()):
                found = self.task.scores(estimates[nodes], self.examples.labels[nodes])
                scores[part] = {"nodes": count, **found}
        columns = prediction_columns(self.graph, estimates, splits, self.task)
        return Predictions(columns, estimates, scores)

    def _mean_estimates(self) -> Tensor:
        """A seed at a time, since the outputs of one can take gigabytes."""
        mean, outputs = MeanOverSeeds(), self.outputs()
        for seed, visible in zip(self.seeds, self.visible, strict=True):
            mean.add(seed.model.task.estimates(next(outputs)).numpy(), visible.split.numpy())
        return mean.estimates()

    def embed(self) -> Tensor:
        """By the first seed: each seed has a space of its own, so a mean would mean nothing."""
        return self.graph.derived(_embedding, self.seeds[0], self.visible[0]).detach().clone()

    def embeddings(self) -> NodeTable:
        embeddings = self.embed()
        return NodeTable(embedding_columns(self.graph, embeddings), embeddings)


@torch.no_grad()
def _logits(graph: FullGraph, seed: SavedSeed, visible: Examples, nodes: Tensor | slice) -> Tensor:
    """Of a large graph, the embeddings are kept, since many classes make the logits larger."""
    if _within_memory(graph, seed) is graph:
        return graph.derived(_all_logits, seed, visible)[nodes]
    return seed.model.classify(graph.derived(_embedding, seed, visible)[nodes])


def _all_logits(graph: FullGraph, seed: SavedSeed, visible: Examples) -> Tensor:
    return seed.on_device.logits(Batch.of_all(graph, visible).to(seed.device)).cpu()


def _embedding(graph: FullGraph, seed: SavedSeed, visible: Examples) -> Tensor:
    given = _within_memory(graph, seed)
    with changing_shapes(given is not graph):
        return seed.on_device.states(Batch.of_all(given, visible).to(seed.device)).cpu()


def _within_memory(graph: FullGraph, seed: SavedSeed) -> Graph:
    """A large graph is read in chunks, whichever loader the model was trained with."""
    if not seed.model.can_sample:
        return graph
    if seed.chunk_size:
        return in_chunks(graph, seed.chunk_size)
    # A model that knows its nodes has been trained on all of this graph at once.
    return graph if graph.extent <= _WHOLE_UP_TO or seed.model.knows_nodes else in_chunks(graph)


def conformed(graph: FullGraph, trained: Schema) -> FullGraph:
    """The graph with its types and relations at the positions that the model knows them by."""
    given = graph.schema
    types = _positions("node type", *([t.name for t in s.node_types] for s in (given, trained)))
    relations = _positions(
        "relation", *([*map(s.relation_label, range(len(s.relations)))] for s in (given, trained))
    )
    node_types = tuple(given.node_types[position] for position in types)
    facts: list[tuple[str, Any, Any]] = [
        ("the target", given.node_types[given.target].name, node_types[trained.target].name),
        ("the task", given.task, trained.task),
        ("the classes", given.classes, trained.classes),
    ]
    pairs = list(zip(node_types, trained.node_types, strict=True))
    for now, then in pairs:
        facts.append((f"the number of features of {now.name!r}", now.width, then.width))
        if now.feature_columns and then.feature_columns:
            facts.append(
                (f"the columns of {now.name!r}", now.feature_columns, then.feature_columns)
            )
    for what, found, expected in facts:
        if found != expected:
            raise HetlabError(
                f"The data differ from those of training in {what}: "
                f"{found!r:.200} against {expected!r:.200}."
            )
    sized = (replace(then, count=now.count, context=now.context) for now, then in pairs)
    return replace(
        graph.with_relations(relations),
        schema=replace(trained, node_types=tuple(sized)),
        features=tuple(graph.features[position] for position in types),
        ids=tuple(graph.ids[position] for position in types),
    )


def _positions(kind: str, given: list[str], trained: list[str]) -> list[int]:
    for name in sorted({*given} ^ {*trained}):
        verb = "lack" if name in trained else "add"
        raise HetlabError(f"The data {verb} the {kind} {name!r}; training had {trained}.")
    return [given.index(name) for name in trained]


def _in_order_of_training(data: LabelledGraph, seed: SavedSeed) -> LabelledGraph:
    graph, orders = data.graph, []
    for node_type, trained in enumerate(seed.model.schema.node_types):
        found = seed.seen_nodes.find(graph, node_type)
        known = int((found >= 0).sum())
        if not len(found) == known == trained.count:
            raise HetlabError(
                "This model has learned a vector for each node, so it cannot predict for other "
                f"nodes than those of training. Of {trained.name!r}, {len(found) - known:,} are "
                f"new and {trained.count - known:,} are missing. Train on these data, or with "
                "a model that has no such vectors (model.embeddings=false, where it is a setting)."
            )
        orders.append(found.argsort())
    ordered = replace(subgraph(graph, orders), schema=seed.model.schema)
    return LabelledGraph(ordered, _renumbered(data.examples, orders[graph.schema.target]))


def _renumbered(examples: Examples, rows: Tensor) -> Examples:
    return Examples.per_node(examples.labels[rows], examples.split[rows])
