"""The memory that full-batch training needs, found by training on two scaled-down graphs."""

import logging
import warnings
import weakref
from collections.abc import Iterator
from contextvars import copy_context
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hetlab.errors import HetlabError
from hetlab.graph import Batch, FullGraph, LabelledGraph, Split
from hetlab.models.base import NodeModel
from hetlab.ops.memory import SCALE_FACTOR
from hetlab.training.scale_down import scaled_down

log = logging.getLogger(__name__)

_PROBE_SIZE = 500_000
"""The nodes and edges of the larger of the two, at most."""
_LEAST_FACTOR, _SECOND_FACTOR = 16, 8
_CLOSE = 3
_DOUBT = 1.1
"""A run is refused only if its estimate passes the free memory by this factor."""


def check_memory(model: NodeModel, data: LabelledGraph, device: torch.device, workers: int) -> None:
    """Refuse to train `workers` such models at once on the whole graph, if they will not fit."""
    graph, free = data.graph, free_memory(device)
    if graph.has_derived and device.type == "cpu":
        # An earlier run, such as a search's last trial, left structures that this one reuses.
        free += psutil.Process().memory_info().rss
    if workers * _ample(model, graph) < free:
        return
    moved = 0 if device.type == "cpu" else _bytes_of(graph)
    try:
        each = estimate(model, data) + moved
        # Small graphs can overstate, as with R-GCN's padding, so a close case gets larger ones.
        close = _DOUBT * free < workers * each < _CLOSE * free
        if close and each < _CLOSE * free_memory(torch.device("cpu")):
            each = estimate(model, data, _SECOND_FACTOR) + moved
    except Exception:
        # A model may refuse a scaled-down graph, and yet train on the real one.
        log.debug("The memory was not estimated.", exc_info=True)
        return
    if workers * each <= _DOUBT * free:
        return
    remedies = [f"workers={int(free // each)}"] if each <= free else []
    remedies += ["loader=sampled"] * model.can_sample
    remedies += ["trainer=cpu"] * (device.type != "cpu")
    sizes = [f"model.{key}" for key in ("hidden", "layers") if key in model.settings]
    remedies += [f"a lower {' or '.join(sizes)}"] * bool(sizes)
    remedies += ["a model that takes loader=sampled, such as hetgtan"] * (not model.can_sample)
    raise HetlabError(
        f"Training on the whole graph needs about {workers * each / 2**30:,.1f} GiB"
        f"{f' with workers={workers}' if workers > 1 else ''}, and {free / 2**30:,.1f} GiB are free"
        f"{'' if device.type == 'cpu' else ' on the GPU'}. Use {', or '.join(remedies)}. "
        "To try anyway, add check_memory=false."
    )


def estimate(model: NodeModel, data: LabelledGraph, factor: int | None = None) -> int:
    """The bytes of tensors at the peak of training, without those of the graph itself.

    The line through two sizes tells what grows with the graph from what does not. It falls short
    for memory that grows faster than the graph.
    """
    factor = factor or max(_LEAST_FACTOR, data.graph.extent // _PROBE_SIZE)
    larger = scaled_down(data, factor)
    half = copy_context().run(_peak, model, scaled_down(larger, 2), 2 * factor)
    whole = copy_context().run(_peak, model, larger, factor)
    return whole + max(whole - half, 0) * 2 * (factor - 1)


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    limits = [limit - _own_memory() for limit in _cgroup_limits(Path("/"))]
    with warnings.catch_warnings(action="ignore"):  # Sandboxes hide other figures of the swap.
        return min([psutil.virtual_memory().available + psutil.swap_memory().free, *limits])


def _own_memory() -> int:
    """Without the pages of mapped files, which the system takes back when it needs them."""
    used = psutil.Process().memory_info()
    return used.rss - used.shared


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Those that a container or a scheduler has set, on this process's group or one above it."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for folder in (own := Path(group.lstrip("/")), *own.parents):
            path = root / "sys/fs/cgroup" / controller / folder / name
            if path.exists() and (limit := path.read_text().strip()).isdigit():
                yield int(limit)


def _ample(model: NodeModel, graph: FullGraph) -> int:
    """Several times what a model takes as a rule. If that is free, an estimate is wasted time."""
    hidden, layers = (
        value if isinstance(value := model.settings.get(key), int) else usual
        for key, usual in (("hidden", 64), ("layers", 4))
    )
    nodes = graph.schema.starts()[-1]
    values = (
        hidden * max(layers, 4) * (3 * nodes + graph.extent)
        + 2 * graph.count(graph.schema.target) * model.task.outputs
    )
    return 16 * values + 8 * (sum(each.nbytes for each in model.parameters()) + _bytes_of(graph))


def _bytes_of(graph: FullGraph) -> int:
    tensors = list(graph.edges)
    for x in graph.features:
        if isinstance(x, Tensor):
            tensors.append(x)
        elif x is not None:
            tensors += [x.values, x.pattern.rows, x.pattern.columns]
    return sum(each.nbytes for each in tensors)


def _peak(real: NodeModel, data: LabelledGraph, factor: int) -> int:
    SCALE_FACTOR.set(factor)
    graph, known = data.graph, data.examples.part(Split.TRAIN)
    batch = Batch(graph, known.nodes, known.labels, known)
    with torch.random.fork_rng(devices=[]), TensorMeter() as meter:
        model = real.from_settings(graph.schema, real.settings)
        # Adam's two moments, and the best epoch.
        held = [each.detach().clone() for each in model.parameters() for _ in range(3)]
        model.adapt(batch)
        # The second step also holds what the first derived for its backward pass.
        for _ in range(2):
            model.zero_grad()
            model.loss(batch).backward()
        with torch.no_grad():
            NodeModel.predict_step(model.eval(), Batch.of_all(*data), 0)
        del held
    return meter.peak


class TensorMeter(TorchDispatchMode):
    """Follows the bytes of the tensors that are made inside it, for as long as they live."""

    def __init__(self) -> None:
        super().__init__()
        self.live = self.peak = 0

    def __torch_dispatch__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = call(*args, **(kwargs or {}))
        given = _storages([args, kwargs])
        for address, storage in _storages(result).items():
            if address not in given:
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size: int) -> None:
        self.live += size
        self.peak = max(self.peak, self.live)


def _storages(values: Any) -> dict[int, torch.UntypedStorage]:
    tensors = (each for each in tree_leaves(values) if isinstance(each, Tensor))
    parts = (x for each in tensors for x in _parts(each))
    return {each.untyped_storage().data_ptr(): each.untyped_storage() for each in parts}


def _parts(x: Tensor) -> list[Tensor]:
    if x.layout == torch.sparse_coo:
        return [x._indices(), x._values()]
    if x.layout == torch.sparse_csr:
        return [x.crow_indices(), x.col_indices(), x.values()]
    return [x] if x.layout == torch.strided else []
