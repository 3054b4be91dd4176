"""The DataModule that every data set builds on."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import torch
from pytorch_lightning import LightningDataModule

from hetlab.data.cache import cached_graph, digest
from hetlab.data.loaders import Full, OneBatch, SampledBatches
from hetlab.data.prepare import prepare
from hetlab.data.splits import stratified_graph_split
from hetlab.data.subset import Subset
from hetlab.errors import HetlabError
from hetlab.graph import Batch, Graph, Schema, Split

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

_PARTS = (Split.TRAIN, Split.VAL, Split.TEST)


class GraphData(LightningDataModule):
    """A data set defines `read` and, if it is to be cached, `inputs`.

    Batches hold a graph that has only its training labels, so that no model can see the others.
    """

    in_memory = False
    """Whether its settings cannot bring the graph back, so that a run must keep a copy."""
    subset = Subset()
    loader = Full()
    hops = 0
    """How many hops of neighbours the model reads, for a loader that samples."""

    def __init__(self, split: Literal["default", "random"] = "default") -> None:
        super().__init__()
        self.split = split
        self.seed = 0

    def read(self) -> HeteroData:
        raise NotImplementedError

    def inputs(self) -> Any:
        """JSON values that change whenever `read` would: settings, and checksums of files."""
        return None

    def source_files(self) -> list[Path]:
        """The user's tables that `read` opens. No command writes over these."""
        return []

    @cached_property
    def checksum(self) -> str | None:
        inputs = self.inputs()
        return None if inputs is None else digest([type(self).__qualname__, inputs])

    def build(self) -> Graph:
        return prepare(self.read())

    def read_like(self, trained: Schema) -> Graph:
        """The graph for a trained model. A reader that fits encoders applies the stored ones."""
        if self._prepared.schema.encoding != trained.encoding:
            raise HetlabError("These data are not encoded as those of training were.")
        return self._prepared

    @cached_property
    def _prepared(self) -> Graph:
        return cached_graph(self.checksum, self.build) if self.checksum else self.build()

    @cached_property
    def graph(self) -> Graph:
        """The whole graph, with the split for the current seed."""
        graph = self._prepared
        if self.split != "random":
            return self.subset.of(graph)
        sizes = [len(graph.nodes(part)) for part in _PARTS]
        nodes = (graph.split != Split.NONE).nonzero().squeeze(1)
        split = stratified_graph_split(graph, nodes, sizes, self.seed)
        return self.subset.of(replace(graph, split=split))

    @cached_property
    def visible_graph(self) -> Graph:
        return self.graph.with_training_labels_only()

    def reseed(self, seed: int) -> None:
        """Draw a random split anew. Any other split, and all that is derived from it, stays."""
        self.seed = seed
        if self.split == "random":
            for name in ("graph", "visible_graph"):
                vars(self).pop(name, None)

    def train_dataloader(self) -> OneBatch | SampledBatches:
        batch = self._labelled(self.visible_graph, Split.TRAIN, "training")
        return self.loader.training(batch, self.hops, self.seed)

    def val_dataloader(self) -> OneBatch:
        graph = self.loader.evaluated(self.visible_graph)
        return OneBatch(self._labelled(graph, Split.VAL, "validation"))

    def predict_dataloader(self) -> OneBatch:
        graph = self.loader.evaluated(self.visible_graph)
        return OneBatch(Batch(graph, torch.arange(len(graph.labels)), graph.labels))

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, index: int) -> Batch:
        return batch.to(device)

    def _labelled(self, graph: Graph, part: Split, name: str) -> Batch:
        nodes = self.graph.nodes(part)
        if not len(nodes):
            raise HetlabError(f"The split leaves no labelled node for {name}.")
        return Batch(graph, nodes, self.graph.labels[nodes])
