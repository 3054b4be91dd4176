"""Lightning's DDP strategy for sampled batches: who trains on what, and what they exchange."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from pytorch_lightning import seed_everything
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor

from hetlab.data.loaders import Full, Sampled, SampledBatches
from hetlab.errors import HetlabError
from hetlab.graph import Batch, FullGraph, Graph, LabelledGraph
from hetlab.graph.graph import States, Update
from hetlab.graph.sampling.chunked import Chunked, joined
from hetlab.settings import training_settings
from hetlab.training import cluster


def strategy(seed: int) -> DDPStrategy | None:
    return SampledDDP(seed) if cluster.is_distributed() else None


def shared(loader: Full) -> Full:
    """The loader of this process."""
    is_shared = cluster.is_distributed() and isinstance(loader, Sampled)
    return SharedSampled(**asdict(loader)) if is_shared else loader  # type: ignore[call-overload]


def check_agreement(config: dict[str, Any], data: LabelledGraph) -> None:
    """Machines may keep the data elsewhere, and round their features differently."""
    if not cluster.is_distributed():
        return
    graph, examples = data
    exact = (np.ascontiguousarray(x).data for x in (*graph.edges, examples.labels, examples.split))
    found = graph.schema.node_types, graph.schema.relations, [*map(zlib.crc32, exact)]
    own = training_settings(config) | {"dataset": (config["dataset"].get("split"), found)}
    own["seeds"] = config["seed"], config["runs"]
    first = cluster.from_first(lambda: own)
    for key in (key for key in own if own[key] != first.get(key)):
        raise HetlabError(f"Its {key} differs from the first process's.")


class SampledDDP(DDPStrategy):
    """Each step, every process takes a batch, and all move by the mean gradient over its nodes.

    The model is not wrapped in torch's `DistributedDataParallel`, which takes sparse gradients
    from `nn.Embedding` alone and never on NCCL, and gives a short or empty batch a full vote.
    """

    def __init__(self, seed: int) -> None:
        super().__init__(cluster_environment=cluster.environment)
        self.seed = seed

    def setup_distributed(self) -> None:
        """The processes have met, and the model is built. From here on, their draws differ."""
        self.set_world_ranks()
        (own,) = np.random.SeedSequence([self.seed, self.global_rank]).generate_state(1)
        seed_everything(int(own), verbose=False)

    def configure_ddp(self) -> None:
        _take_from_first(self._network.state_dict().values())

    def on_train_start(self) -> None:
        """Lightning's handler starts an exchange of its own, which meets the others' gradients."""
        cluster.stop_on_sigterm()

    def training_step(self, batch: Batch, index: int) -> Tensor:
        """The loss has the value of the mean over all nodes, and this process's share of it."""
        loss: Any = torch.zeros((), device=self.root_device, requires_grad=True)
        if nodes := len(batch.nodes):
            loss = super().training_step(batch, index)
            loss = loss["loss"] if isinstance(loss, dict) else loss
        totals = torch.tensor([nodes * loss.item(), nodes], dtype=torch.float64)
        dist.all_reduce(totals)
        total, everyone = totals.tolist()
        own = loss * (nodes * self.world_size / everyone)
        return own - own.detach() + total / everyone

    def post_backward(self, closure_loss: Tensor) -> None:
        _average(list(self._network.parameters()))

    def validation_step(self, batch: Batch, index: int) -> None:
        """Batch norm has followed each process's batches, and on GPUs equal passes round apart."""
        _take_from_first(self._network.buffers())
        super().validation_step(batch, index)
        _take_from_first(self._network.buffers())

    def load_checkpoint(self, checkpoint_path: Any, weights_only: bool | None = None) -> Any:
        """Only the first machine need have the file."""
        return cluster.from_first(super().load_checkpoint, checkpoint_path, weights_only)

    @property
    def _network(self) -> Any:
        return self.lightning_module


class SharedSampled(Sampled):
    def training(self, batch: Batch, model: Any, seed: int) -> SampledBatches:
        return Shard(self, batch, model.hops, seed)

    def evaluated(self, graph: FullGraph) -> Graph:
        alone = super().evaluated(graph)
        return SharedChunks(graph, alone.adjacency, alone.size) if type(alone) is Chunked else alone


class Shard(SampledBatches):
    """One process's batches. All have equally many, and where nodes run out they are empty."""

    def __len__(self) -> int:
        return -(-super().__len__() // dist.get_world_size())

    def shares(self, count: int) -> list[tuple[int, Tensor]]:
        rank, size = dist.get_rank(), dist.get_world_size()
        return super().shares(count * size)[rank::size]


class SharedChunks(Chunked):
    """Each process computes a run of every type's nodes, and sends their states to the others."""

    def span(self, node_type: int) -> tuple[int, int]:
        return self._spans(node_type)[dist.get_rank()]

    def assembled(self, node_types: Sequence[int], parts: Iterable[Tensor]) -> Tensor:
        runs = [
            (rank, last - first)
            for node_type in node_types
            for rank, (first, last) in enumerate(self._spans(node_type))
        ]
        lengths = [length for rank, length in runs if rank == dist.get_rank()]
        own = joined(parts, sum(lengths))
        whole = own.new_empty(sum(map(self.count, node_types)), *own.shape[1:])
        computed = iter(own.split(lengths))
        for (rank, length), rows in zip(runs, whole.split([n for _, n in runs]), strict=True):
            if rank == dist.get_rank():
                rows.copy_(next(computed))
            if length:
                dist.broadcast(rows, rank)
        return whole

    def mean_over_chunks(self, node_type: int, mean: Update, states: States, own: Tensor) -> Tensor:
        dist.all_reduce(total := super().mean_over_chunks(node_type, mean, states, own))
        return total

    def _spans(self, node_type: int) -> list[tuple[int, int]]:
        """Of about equally many nodes and edges."""
        load, size = self.load(node_type), dist.get_world_size()
        goals = load[0] + (load[-1] - load[0]) * torch.arange(size + 1) // size
        return list(pairwise(torch.searchsorted(load, goals).tolist()))


def _average(parameters: list[Tensor]) -> None:
    """Make each gradient the mean of all processes'.

    What no process has used keeps no gradient, and a table keeps the rows that any has read, so
    that the optimizer leaves the rest alone, as it does in one process.
    """
    for table in parameters:
        if table.grad is not None and table.grad.is_sparse:
            table.grad = table.grad.coalesce()
    layouts = _all_gathered(torch.tensor([_layout(each.grad) for each in parameters]))
    share, dense = 1 / len(layouts), []
    for parameter, layout in zip(parameters, layouts.unbind(1), strict=True):
        dimensions, rows = layout.T.tolist()
        if -1 in dimensions:
            grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            parameter.grad = grad.to_dense()
            dense.append(parameter.grad)
        elif any(dimensions):
            parameter.grad = _all_rows(parameter, share, max(dimensions), rows)
    dist.all_reduce(flat := torch.cat([each.flatten() for each in dense]).mul_(share))
    for grad, mean in zip(dense, flat.split([each.numel() for each in dense]), strict=True):
        grad.copy_(mean.view_as(grad))


def _layout(grad: Tensor | None) -> tuple[int, int]:
    """A sparse gradient's indexed dimensions and rows. A dense one has -1 of the first."""
    if grad is None:
        return 0, 0
    return (grad.sparse_dim(), len(grad.values())) if grad.is_sparse else (-1, 0)


def _all_rows(table: Tensor, share: float, dimensions: int, rows: list[int]) -> Tensor:
    index = table.new_zeros(max(rows), dimensions, dtype=torch.long)
    values = table.new_zeros(max(rows), *table.shape[dimensions:])
    if (grad := table.grad) is not None:
        own = slice(len(grad.values()))
        index[own], values[own] = grad.indices().T, grad.values() * share
    index, values = (
        torch.cat([part[:count] for part, count in zip(_all_gathered(each), rows, strict=True)])
        for each in (index, values)
    )
    return torch.sparse_coo_tensor(index.T, values, table.shape, check_invariants=False)


def _all_gathered(own: Tensor) -> Tensor:
    every = own.new_empty(dist.get_world_size(), *own.shape)
    if own.numel():
        dist.all_gather(list(every), own)
    return every


def _take_from_first(tensors: Iterable[Tensor]) -> None:
    for each in tensors:
        dist.broadcast(each, 0)
