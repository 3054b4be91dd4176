"""The graph that a meta-path makes between its two ends."""

import torch
from torch import Tensor

from hetlab.graph.graph import Graph
from hetlab.graph.metapaths import MetaPath
from hetlab.graph.walks import neighbours
from hetlab.ops import SparseMatrix
from hetlab.ops.caching import cached_property
from hetlab.ops.tiles import Tiles


class Neighbourhood:
    """A 0/1 matrix, as a `pattern` and, where it is full enough, as `tiles` too."""

    def __init__(self, graph: Graph, path: MetaPath, walks: int | None) -> None:
        self.pattern = neighbours(graph, path, walks)
        self.tiles = Tiles.covering(self.pattern, graph.dtype)
        self._dtype = graph.dtype

    @cached_property
    def matrix(self) -> Tiles | SparseMatrix:
        return self.tiles or SparseMatrix(
            self.pattern, torch.ones_like(self.pattern.rows, dtype=self._dtype)
        )

    @cached_property
    def degrees(self) -> tuple[Tensor, Tensor]:
        """The row sums and the column sums, each as a column."""
        columns = torch.bincount(self.pattern.columns, minlength=self.pattern.shape[1])
        return self.pattern.row_sizes[:, None].to(self._dtype), columns[:, None].to(self._dtype)
