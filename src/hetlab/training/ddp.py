"""Lightning's DDP strategy for sampled batches: who trains on what, and what they exchange."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from pytorch_lightning import seed_everything
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor

from hetlab.data.loaders import SampledBatches
from hetlab.graph import Batch, Graph
from hetlab.graph.chunked import Chunked, joined
from hetlab.settings import training_settings
from hetlab.training.cluster import Place, from_first, stop_on_sigterm


class SampledDDP(DDPStrategy):
    """Each step, every process takes a batch, and all move by the mean gradient over its nodes.

    The model is not wrapped in torch's `DistributedDataParallel`, which takes sparse gradients
    from `nn.Embedding` alone and never on NCCL, and gives a short or empty batch a full vote.
    """

    def __init__(self, place: Place, seed: int) -> None:
        super().__init__(cluster_environment=_Started(place))
        self.place, self.seed = place, seed

    def setup_distributed(self) -> None:
        """The processes have met, and the model is built. From here on, their draws differ."""
        self.set_world_ranks()
        (own,) = np.random.SeedSequence([self.seed, self.place.rank]).generate_state(1)
        seed_everything(int(own), verbose=False)

    def configure_ddp(self) -> None:
        _take_from_first(self._network.state_dict().values())

    def on_train_start(self) -> None:
        """Lightning's handler starts an exchange of its own, which meets the others' gradients."""
        stop_on_sigterm()

    def on_predict_start(self) -> None:
        stop_on_sigterm()

    def process_dataloader(self, dataloader: Any) -> Any:
        return Shard(dataloader, self.place) if type(dataloader) is SampledBatches else dataloader

    def training_step(self, batch: Batch, index: int) -> Tensor:
        self._nodes = len(batch.nodes)
        if self._nodes:
            self._loss: Any = super().training_step(batch, index)
            self._network.train_losses.pop()
        else:
            self._loss = torch.zeros((), device=self.root_device, requires_grad=True)
        return self._loss

    def post_backward(self, closure_loss: Tensor) -> None:
        parameters = list(self._network.parameters())
        self._network.train_losses.append(average(parameters, self._loss.detach(), self._nodes))

    def validation_step(self, batch: Batch, index: int) -> None:
        """Batch norm has followed each process's batches, and on GPUs equal passes round apart."""
        _take_from_first(self._network.buffers())
        super().validation_step(self._shared(batch), index)
        _take_from_first(self._network.buffers())

    def predict_step(self, batch: Batch, index: int) -> Tensor:
        return super().predict_step(self._shared(batch), index)

    def load_checkpoint(self, checkpoint_path: Any, weights_only: bool | None = None) -> Any:
        """Only the first machine need have the file."""
        load = super().load_checkpoint
        return from_first(load(checkpoint_path, weights_only) if self.is_global_zero else None)

    @property
    def _network(self) -> Any:
        return self.lightning_module

    def _shared(self, batch: Batch) -> Batch:
        if not isinstance(batch.graph, Chunked):
            return batch
        return replace(batch, graph=SharedChunks(batch.graph, self.place))


class _Started(LightningEnvironment):
    """Tells Lightning that the processes are there, whoever started them."""

    creates_processes_externally = True

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place

    def local_rank(self) -> int:
        return self.place.local_rank

    def node_rank(self) -> int:
        return self.place.node_rank


class Shard(SampledBatches):
    """One process's batches. All have equally many, and where nodes run out they are empty."""

    def __init__(self, every: SampledBatches, place: Place) -> None:
        vars(self).update(vars(every))
        self.place, self._steps = place, -(-len(every) // place.size)

    def __len__(self) -> int:
        return self._steps

    def shares(self, count: int) -> list[tuple[int, Tensor]]:
        return super().shares(count * self.place.size)[self.place.rank :: self.place.size]


class SharedChunks(Chunked):
    """Each process computes a run of every type's nodes, and sends their states to the others."""

    def __init__(self, alone: Chunked, place: Place) -> None:
        vars(self).update(vars(alone))
        self.place = place

    def span(self, node_type: int) -> tuple[int, int]:
        return self._spans(node_type)[self.place.rank]

    def assembled(self, node_types: Sequence[int], parts: Iterable[Tensor]) -> Tensor:
        runs = [
            (rank, last - first)
            for node_type in node_types
            for rank, (first, last) in enumerate(self._spans(node_type))
        ]
        lengths = [length for rank, length in runs if rank == self.place.rank]
        own = joined(parts, sum(lengths))
        whole = own.new_empty(sum(map(self.count, node_types)), *own.shape[1:])
        computed = iter(own.split(lengths))
        for (rank, length), rows in zip(runs, whole.split([n for _, n in runs]), strict=True):
            if rank == self.place.rank:
                rows.copy_(next(computed))
            if length:
                dist.broadcast(rows, rank)
        return whole

    def summed(self, total: Tensor) -> Tensor:
        dist.all_reduce(total)
        return total

    def _spans(self, node_type: int) -> list[tuple[int, int]]:
        """Of about equally many nodes and edges."""
        load, size = self.load(node_type), self.place.size
        goals = load[0] + (load[-1] - load[0]) * torch.arange(size + 1) // size
        return list(pairwise(torch.searchsorted(load, goals).tolist()))


def terms(config: dict[str, Any], graph: Graph) -> dict[str, Any]:
    """What processes must agree on. Machines may keep the data elsewhere, and round features."""
    exact = (np.ascontiguousarray(x).data for x in (*graph.edges, graph.labels, graph.split))
    found = graph.schema.node_types, graph.schema.relations, [*map(zlib.crc32, exact)]
    return training_settings(config) | {"dataset": (config["dataset"].get("split"), found)}


def average(parameters: list[Tensor], loss: Tensor, nodes: int) -> Tensor:
    """Make each gradient the mean of all processes', weighted by nodes. Returns the loss's mean.

    What no process has used keeps no gradient, and a table keeps the rows that any has read, so
    that the optimiser leaves the rest alone, as it does in one process.
    """
    for table in parameters:
        if table.grad is not None and table.grad.is_sparse:
            table.grad = table.grad.coalesce()
    own = torch.tensor([(nodes, 0), *(_layout(each.grad) for each in parameters)])
    layouts = _all_gathered(own)
    share = nodes / int(layouts[:, 0, 0].sum())
    dense = []
    for parameter, layout in zip(parameters, layouts[:, 1:].unbind(1), strict=True):
        dimensions, rows = layout.T.tolist()
        if -1 in dimensions:
            grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            parameter.grad = grad.to_dense()
            dense.append(parameter.grad)
        elif any(dimensions):
            parameter.grad = _all_rows(parameter, share, max(dimensions), rows)
    flat = torch.cat([each.flatten() for each in (loss, *dense)]).mul_(share)
    dist.all_reduce(flat)
    for grad, mean in zip(dense, flat[1:].split([each.numel() for each in dense]), strict=True):
        grad.copy_(mean.view_as(grad))
    return flat[0].clone()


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
