"""How a graph reaches a model: whole, or in sampled batches and in chunks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import torch
from annotated_types import MinLen
from torch import Tensor

from hetlab.data.cache import persisted
from hetlab.errors import NoSuchCombination
from hetlab.graph import Batch, FullGraph, Graph
from hetlab.graph.sampling.adjacency import Adjacency, compress
from hetlab.graph.sampling.block import Block
from hetlab.graph.sampling.chunked import Chunked
from hetlab.graph.sampling.sampler import Budget, sample
from hetlab.settings import Count

ChunkSize = Literal["auto"] | Count

_WHOLE_UP_TO, _CHUNK_SIZE = 1_000_000, 125_000
"""Nodes and edges. A chunk's states of 64 units fit the 32 MiB that the allocator reuses."""
_FANOUT = 10
_BATCH_SIZE = 512
_EDGES_PER_SEED = 128
_SEGMENTS_PER_SEED = 6400
"""Over hops squared: hop j of L serves L − j + 1 layers, so this bounds the work at any depth."""


class OneBatch:
    """A loader of one batch. Lightning would take a list for several loaders."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def __iter__(self) -> Iterator[Batch]:
        yield self.batch

    def __len__(self) -> int:
        return 1


class Full:
    """`loader=full`: every step passes through the whole graph."""

    def check(self, model: Any) -> None:
        """Refuse a model that cannot take these batches."""

    def training(self, batch: Batch, model: Any, seed: int) -> OneBatch | SampledBatches:
        """The batches of an epoch, from a `batch` of the whole graph and all training nodes."""
        return OneBatch(batch)

    def evaluated(self, graph: FullGraph) -> Graph:
        return graph


@dataclass(frozen=True)
class Sampled(Full):
    """`loader=sampled`: training in mini-batches, and exact evaluation in chunks."""

    batch_size: Count = _BATCH_SIZE
    fanout: Literal["auto"] | Count | Annotated[list[Count], MinLen(1)] = "auto"
    chunk_size: ChunkSize = "auto"

    def check(self, model: Any) -> None:
        if not model.can_sample:
            raise NoSuchCombination(
                f"The model {type(model).__name__} cannot take loader=sampled: "
                f"{model.needs_whole_graph}. Use loader=full in one process, or a model such as "
                "hetgtan."
            )

    def training(self, batch: Batch, model: Any, seed: int) -> SampledBatches:
        self.check(model)
        return SampledBatches(self, batch, model.hops, seed)

    def evaluated(self, graph: FullGraph) -> Graph:
        return in_chunks(graph, self.chunk_size)

    def sample(
        self, graph: FullGraph, seeds: Tensor, hops: int, generator: torch.Generator
    ) -> Block:
        if not hops:
            return Block.of_targets(graph, seeds)
        fanout, budget = self.fanout, None
        if fanout == "auto":
            size = max(self.batch_size, _BATCH_SIZE)
            segments = max(size * _SEGMENTS_PER_SEED // hops**2, 1)
            fanout, budget = _FANOUT, Budget(min(size * _EDGES_PER_SEED, segments), segments)
        given = fanout if isinstance(fanout, list) else [fanout]
        fanouts = [given[min(hop, len(given) - 1)] for hop in range(hops)]
        return sample(graph, graph.derived(adjacency), seeds, fanouts, generator, budget)


class SampledBatches:
    """Each training node once an epoch. A batch is a function of the seed, epoch and its number."""

    def __init__(self, loader: Sampled, whole: Batch, hops: int, seed: int) -> None:
        self.loader, self.whole, self.hops, self.seed = loader, whole, hops, seed
        self.epoch = 0

    @property
    def sampler(self) -> SampledBatches:
        """Lightning calls `sampler.set_epoch` before each epoch."""
        return self

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return -(-len(self.whole.nodes) // self.loader.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        for number, chosen in self.shares(len(self)):
            seeds, generator = self.whole.nodes[chosen], self._generator(1 + number)
            block = self.loader.sample(self.whole.graph.whole, seeds, self.hops, generator)
            yield Batch(
                block, torch.arange(len(seeds)), self.whole.labels[chosen], self.whole.known
            )

    def shares(self, count: int) -> list[tuple[int, Tensor]]:
        """Each batch's number, and its positions among the training nodes. Sizes differ by 1."""
        order = torch.randperm(len(self.whole.nodes), generator=self._generator(0))
        return list(enumerate(order.tensor_split(count)))

    def _generator(self, stream: int) -> torch.Generator:
        (state,) = np.random.SeedSequence([self.seed, self.epoch, stream]).generate_state(1)
        return torch.Generator().manual_seed(int(state))


def in_chunks(graph: FullGraph, size: ChunkSize = "auto") -> Graph:
    """The graph for an exact pass in bounded memory: itself, if it is small."""
    small, size = (_WHOLE_UP_TO, _CHUNK_SIZE) if size == "auto" else (size, size)
    return graph if graph.extent <= small else Chunked(graph, adjacency, size)


def adjacency(graph: FullGraph) -> Adjacency:
    """That of a cached graph is built once, and mapped from a file that all processes share."""
    starts = graph.schema.starts()
    ends = [[starts[each.sender], starts[each.receiver]] for each in graph.schema.relations]
    return Adjacency(**persisted(compress, starts[-1], ends, *graph.edges))
