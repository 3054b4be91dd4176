"""Generated graphs, for trying things out and for measuring at any size."""

from typing import Annotated, Any, Literal

import numpy as np
import torch
from annotated_types import Ge, Le

from hetlab.data.layouts import set_split
from hetlab.data.module import Reader
from hetlab.data.prepare import PygGraph, add_reverse
from hetlab.data.splits import stratified_split
from hetlab.graph.examples import PARTS
from hetlab.settings import Count, Seed

_CLASSES = ("pure-north", "pure-south", "applied-north", "applied-south")
_HOMOPHILY = 0.9
"""The share of links that stay within a region."""


class Synthetic(Reader):
    """Papers, authors and featureless venues, with a few hubs among many small degrees.

    A paper's class is its kind and its region. Only its own features show the kind, and only its
    authors' features show the region, so either source alone is right about half of the time.
    """

    def __init__(
        self,
        nodes: Annotated[int, Ge(100), Le(50_000_000)],
        features: Count = 32,
        graph_seed: Seed = 0,
        split: Literal["default", "random"] = "default",
    ) -> None:
        super().__init__(split)
        self.nodes, self.features, self.graph_seed = nodes, features, graph_seed

    def inputs(self) -> Any:
        return [self.nodes, self.features, self.graph_seed]

    def read(self) -> PygGraph:
        from torch_geometric.data import HeteroData

        random = np.random.default_rng(self.graph_seed)
        papers, venues = self.nodes * 3 // 5, max(self.nodes // 50, 4)
        authors = self.nodes - papers - venues
        kind, region = random.integers(2, size=(2, papers))

        data = HeteroData()
        data["paper"].num_nodes, data["venue"].num_nodes = papers, venues
        data["paper"].x = self._features(kind, random)
        data["author"].x = self._features(np.arange(authors) % 2, random)
        for other, count, name, links in (
            ("author", authors, "writes", 2 + random.poisson(2, papers)),
            ("venue", venues, "publishes", 1),
        ):
            paper = np.repeat(np.arange(papers), links)
            edges = torch.from_numpy(np.stack([_partners(region[paper], count, random), paper]))
            data[other, name, "paper"].edge_index = edges
            add_reverse(data, (other, name, "paper"))

        labels = 2 * kind + region
        data.target, data.classes, data["paper"].y = "paper", _CLASSES, torch.from_numpy(labels)
        parts = stratified_split(labels, (0.4, 0.2, 0.4), self.graph_seed)
        set_split(data, [np.flatnonzero(parts == part) for part in PARTS])
        return data

    def _features(self, group: np.ndarray, random: np.random.Generator) -> torch.Tensor:
        """Unit noise about one of two centres, five deviations apart."""
        direction = random.standard_normal(self.features, np.float32)
        x = random.standard_normal((len(group), self.features), np.float32)
        x += np.outer((group - 0.5).astype(np.float32), 5 * direction / np.linalg.norm(direction))
        return torch.from_numpy(x)


def _partners(region: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """For each link one of `count` nodes, whose parity is its region. Low numbers are hubs."""
    strays = random.random(len(region)) > _HOMOPHILY
    rank = (random.random(len(region)) ** 3 * (count // 2)).astype(np.int64)
    return 2 * rank + (region ^ strays)
