"""The public benchmark graphs. conf/dataset says which files make up each."""

import pickle
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np

from hetlab.data.download import checksum_of, fetch
from hetlab.data.layouts import average_features, set_split
from hetlab.data.module import Reader
from hetlab.data.prepare import PygGraph
from hetlab.data.splits import redrawn, with_validation
from hetlab.errors import NoSuchCombination
from hetlab.graph import LabelledGraph
from hetlab.settings import Count


class Benchmark(Reader):
    """A graph from checksummed public `files`.

    Its split is the published `split_file`. Without one, the files say which nodes are for
    training, and a fifth of those are set aside for validation. `emr_split` is that of the EMR-GNN
    paper: a file, the sizes of parts to draw, or "default".
    """

    def __init__(
        self,
        files: list[str],
        split_file: str | None = None,
        emr_split: str | list[Count] | None = None,
        split: Literal["default", "emr", "random"] = "default",
    ) -> None:
        super().__init__("default" if split == "emr" else split)
        self.files, self.split_file = files, split_file
        self.sizes: list[int] | None = None
        if split == "emr":
            rule = "'default' or 'random' for a data set that the EMR-GNN paper does not use"
            if emr_split is None:
                raise NoSuchCombination(f"dataset.split must be {rule}, not {split!r}.")
            if isinstance(emr_split, list):
                self.sizes = emr_split
            elif emr_split != "default":
                self.split_file = emr_split

    def read_graph(self, paths: list[Path]) -> PygGraph:
        raise NotImplementedError

    def inputs(self) -> Any:
        names = filter(None, [*self.files, self.split_file])
        return [*map(checksum_of, names), *(self.sizes or ())]

    def read(self) -> PygGraph:
        parts = _read_split(fetch(self.split_file)) if self.split_file else None
        data = self.read_graph([fetch(name) for name in self.files])
        if parts:
            set_split(data, parts)
        return data

    def build(self) -> LabelledGraph:
        graph, examples = super().build()
        if self.sizes:
            examples = redrawn(graph.schema, examples, examples.labelled(), self.sizes)
        return LabelledGraph(graph, with_validation(graph.schema, examples))


class MagnnBenchmark(Benchmark):
    """`files` are those of the MAGNN layout, or one archive of them."""

    def __init__(self, node_types: list[str], **benchmark: Any) -> None:
        super().__init__(**benchmark)
        self.node_types = node_types

    def inputs(self) -> Any:
        return [super().inputs(), self.node_types]

    def read_graph(self, paths: list[Path]) -> PygGraph:
        from hetlab.data.magnn import read_magnn

        folder = zipfile.Path(paths[0]) if paths[0].suffix == ".zip" else paths[0].parent
        return read_magnn(folder, self.node_types)


class HgbBenchmark(Benchmark):
    """`files` is one HGB archive. `averaged` gives types, in turn, another type's mean features."""

    def __init__(self, averaged: dict[str, str] | None = None, **benchmark: Any) -> None:
        super().__init__(**benchmark)
        self.averaged = averaged or {}

    def inputs(self) -> Any:
        return [super().inputs(), list(self.averaged.items())]

    def read_graph(self, paths: list[Path]) -> PygGraph:
        from hetlab.data.hgb import read_hgb

        folder = zipfile.Path(paths[0], f"{PurePosixPath(self.files[0]).stem}/")
        data = read_hgb(folder, skip_features=self.averaged)
        for receiver, sender in self.averaged.items():
            average_features(data, receiver, sender)
        return data


def _read_split(path: Path) -> list[np.ndarray]:
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return [arrays[f"{part}_idx"] for part in ("train", "val", "test")]
    # Published as a pickle. `fetch` has checked these bytes against the checksum that we ship.
    return pickle.loads(path.read_bytes())
