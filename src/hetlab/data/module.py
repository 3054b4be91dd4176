"""The DataModule that every data set builds on."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pytorch_lightning import LightningDataModule

from hetlab.data import hetero
from hetlab.data.cache import cached_graph, digest
from hetlab.data.loaders import Full, OneBatch, SampledBatches
from hetlab.data.prepare import PygGraph, prepare
from hetlab.data.splits import redrawn, with_every_part
from hetlab.data.subset import Subset
from hetlab.errors import HetlabError
from hetlab.graph import Batch, Examples, FullGraph, Graph, LabelledGraph, Schema, Split
from hetlab.graph.examples import PARTS
from hetlab.host import restoring_randomness
from hetlab.ops.caching import cached_property


@contextmanager
def _seeded() -> Iterator[None]:
    """What is drawn while reading must be the same for every run, and for `hetlab predict`."""
    with restoring_randomness():
        random.seed(0)
        np.random.seed(0)
        torch.default_generator.manual_seed(0)  # A GPU's seed cannot be put back before its start.
        yield


class GraphData(LightningDataModule):
    """A data set defines `read` and, if it is to be cached, `inputs`.

    Relations get their reverses, and the parts that the split lacks are drawn. A model is built
    from `schema`, and its batches hold no label but their own and those of training.

    Args:
        split: "random" draws a stratified split of the same sizes for each seed.
    """

    reverse = True
    """Whether a relation without a reverse gets one."""
    fold = 0
    """Which split, if the masks hold several."""
    loader = Full()
    subset = Subset()
    split, seed = "default", 0
    in_memory = False
    """Whether its settings cannot bring the graph back, so that a run must keep a copy."""

    def __init__(self, split: Literal["default", "random"] = "default") -> None:
        super().__init__()
        self.split = split

    def read(self) -> Any:
        """A PyG `HeteroData`, `Data` or `Dataset`, with labels in `y`. Its draws have seed 0."""
        raise NotImplementedError(f"{type(self).__name__} must define read.")

    def inputs(self) -> Any:
        """JSON values that change whenever `read` would: settings, and checksums of files."""
        return None

    def source_files(self) -> list[Path]:
        """The user's tables that `read` opens. No command writes over these."""
        return []

    @_seeded()
    def read_hetero(self) -> PygGraph:
        self.prepare_data()
        self.setup("fit")
        return hetero.standardised(self.read(), self.fold)

    def build(self) -> LabelledGraph:
        graph, examples = prepare(hetero.for_training(self.read_hetero(), self.reverse))
        examples = with_every_part(graph.schema, examples)
        hetero.check_classes(graph.schema, examples)
        return LabelledGraph(graph, examples)

    def read_like(self, trained: Schema) -> LabelledGraph:
        """The data for a trained model: labels are optional, and reverses are those of training."""
        return prepare(hetero.like(self.read_hetero(), trained))

    @cached_property
    def checksum(self) -> str | None:
        inputs = self.inputs()
        return None if inputs is None else digest([type(self).__qualname__, inputs])

    @cached_property
    def _prepared(self) -> LabelledGraph:
        return cached_graph(self.checksum, self.build) if self.checksum else self.build()

    @cached_property
    def labelled_graph(self) -> LabelledGraph:
        """With the split for the current seed."""
        graph, examples = self._prepared
        if self.split == "random":
            sizes = [len(examples.part(part)) for part in PARTS]
            examples = redrawn(graph.schema, examples, examples.split > 0, sizes, self.seed)
            graph = replace(graph)  # What is derived from one seed's labels goes with its copy.
        return self.subset.of(LabelledGraph(graph, examples))

    @property
    def graph(self) -> FullGraph:
        return self.labelled_graph.graph

    @property
    def examples(self) -> Examples:
        return self.labelled_graph.examples

    @property
    def schema(self) -> Schema:
        return self.graph.schema

    def reseed(self, seed: int) -> None:
        """Draw a random split anew. Any other split, and all that is derived from it, stays."""
        self.seed = seed
        if self.split == "random":
            vars(self).pop("labelled_graph", None)

    def __getstate__(self) -> dict[str, Any]:
        """A worker maps a cached graph from its file."""
        left = {"labelled_graph", "_prepared"} if self.checksum else {"labelled_graph"}
        return {k: x for k, x in vars(self).items() if k not in left} | {"trainer": None}

    def train_dataloader(self) -> OneBatch | SampledBatches:
        model = self.trainer.lightning_module if self.trainer else None
        return self.loader.training(self.batch(Split.TRAIN, self.graph), model, self.seed)

    def val_dataloader(self) -> OneBatch:
        return OneBatch(self.batch(Split.VAL, self.loader.evaluated(self.graph)))

    def test_dataloader(self) -> OneBatch:
        return OneBatch(self.batch(Split.TEST, self.loader.evaluated(self.graph)))

    def predict_dataloader(self) -> OneBatch:
        return OneBatch(Batch.of_all(self.loader.evaluated(self.graph), self.examples))

    def batch(self, part: Split, graph: Graph | None = None) -> Batch:
        """All examples of one part of the split, on the whole graph unless another is given."""
        if not len(self.examples.part(part)):
            name = ("", "training", "validation", "testing")[part]
            raise HetlabError(f"The split leaves no labelled node for {name}.")
        return (graph or self.graph).derived(_batch, self.examples, part)


def _batch(graph: Graph, examples: Examples, part: Split) -> Batch:
    asked = examples.part(part)
    return Batch(graph, asked.nodes, asked.labels, examples.part(Split.TRAIN))


class Reader(GraphData):
    """A data set whose `read` gives the reverses and the split itself, in `prepare`'s form."""

    @_seeded()
    def build(self) -> LabelledGraph:
        return prepare(self.read())

    def read_like(self, trained: Schema) -> LabelledGraph:
        """A reader that fits encoders overrides this, to apply the stored ones."""
        if self._prepared.graph.schema.encoding != trained.encoding:
            raise HetlabError("These data are not encoded as those of training were.")
        return self._prepared
