"""Averages along meta-paths: of any values, and of the training labels."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import add, matmul
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor

from hetlab.graph.features import is_sparse
from hetlab.graph.graph import Graph
from hetlab.graph.metapaths import MetaPath, Step
from hetlab.graph.walks import as_scipy, check_size, pair_estimate, step_mean
from hetlab.ops import Features, SparseMatrix, SparsePattern

_ROUNDING = 2.0**32


def path_mean(graph: Graph, path: MetaPath, values: Tensor) -> Tensor:
    """Â_1 Â_2 ⋯ Â_n values, where each Â averages over a node's neighbours in one step."""
    for step in reversed(path.steps):
        values = graph.derived(step_mean, step, values.dtype) @ values
    return values


def path_means(graph: Graph, paths: Iterable[MetaPath], values: Tensor) -> Iterator[Tensor]:
    """`path_mean` along each of several paths to one node type, whose common ends are shared."""
    found: dict[tuple[Step, ...], Tensor] = {(): values}
    for path in paths:
        for start in reversed(range(len(path.steps))):
            if (steps := path.steps[start:]) not in found:
                found[steps] = graph.derived(step_mean, steps[0], values.dtype) @ found[steps[1:]]
        yield found[path.steps]


def summed_path_means(graph: Graph, terms: Iterable[tuple[MetaPath, Tensor]]) -> Tensor:
    """The sum of `path_mean` over paths and their values, by Horner's rule."""
    pending: dict[tuple[Step, ...], list[Tensor]] = defaultdict(list)
    for path, values in terms:
        pending[path.steps].append(values)
    while steps := max(pending, key=len):
        values = reduce(add, pending.pop(steps))
        pending[steps[:-1]].append(graph.derived(step_mean, steps[-1], values.dtype) @ values)
    return reduce(add, pending[()])


def walk_ends(graph: Graph, path: MetaPath) -> Tensor:
    """The mean row of Â: how likely a walk from a random node is to end at each node."""
    starts = graph.count(path.types[0])
    chances = torch.full((starts,), 1 / starts, dtype=graph.dtype, device=graph.device)
    for step in path.steps:
        chances = graph.derived(step_mean, step, graph.dtype).T @ chances
    return chances


def coverage(graph: Graph, path: MetaPath) -> Tensor:
    """Â 1, as a column: the share of each node's walks that reach the end of the path."""
    ones = torch.ones(graph.count(path.types[-1]), 1, dtype=graph.dtype, device=graph.device)
    return path_mean(graph, path, ones)


def mean_inputs(graph: Graph, path: MetaPath, inputs: Callable[[Graph, int], Any]) -> Features:
    """Â X / Â 1, where X is what `inputs` gives for the type at the path's end."""
    x = inputs(graph, path.types[-1])
    if not path.steps:
        return x
    if isinstance(x, Tensor):
        return path_mean(graph, path, x).div_(_divisors(graph, path))
    means = _sparse_mean(graph, path, as_scipy(x.pattern, x.values))
    return means if is_sparse(len(means.values), means.shape) else means.to_dense()


def path_matrix(graph: Graph, path: MetaPath) -> SparseMatrix:
    """Â / Â 1: the mean inputs of nodes that are one-hot."""
    for start in range(len(path.steps) - 1):
        pairs = pair_estimate(graph, path.split(start)[1]).sum().item()
        check_size(graph, path, pairs, "Set model.embeddings=false, or lower model.hops.")
    return _sparse_mean(graph, path, sp.eye_array(graph.count(path.types[-1]), format="csr"))


def _sparse_mean(graph: Graph, path: MetaPath, x: sp.csr_array) -> SparseMatrix:
    for step in reversed(path.steps):
        mean = graph.derived(step_mean, step, graph.dtype)
        x = as_scipy(mean.pattern, mean.values) @ x
    entries = x.tocoo()
    rows, columns = (torch.from_numpy(each).long() for each in entries.coords)
    values = torch.from_numpy(entries.data).to(graph.dtype) / _divisors(graph, path)[rows, 0]
    return SparseMatrix(SparsePattern(rows, columns, entries.shape), values)


def _divisors(graph: Graph, path: MetaPath) -> Tensor:
    reached = graph.derived(coverage, path)
    return reached.where(reached > 0, 1)


def propagated_labels(graph: Graph, path: MetaPath, nodes: Tensor, known: Tensor) -> Tensor:
    """(Â − diag Â) Y for a closed path, where Y has the rows `known`, in float64, at the `nodes`.

    No node's own label comes back to it.
    """
    y = known.new_zeros(graph.count(path.types[0]), known.shape[1]).index_copy_(0, nodes, known)
    out = path_mean(graph, path, y)
    out[nodes] -= _return_chances(graph, path, nodes)[:, None] * known
    # The subtraction leaves a trace of the node's label in the last bits.
    return (out * _ROUNDING).round() / _ROUNDING


def _return_chances(graph: Graph, path: MetaPath, nodes: Tensor) -> Tensor:
    """diag Â at the nodes: the rows of the path's first half times the columns of its second."""
    first, second = path.split(len(path.steps) // 2)
    advice = "Lower model.label_hops."
    for steps in range(2, len(first.steps) + 1):
        check_size(
            graph, path, pair_estimate(graph, first.split(steps)[0])[nodes].sum().item(), advice
        )
    for start in range(len(second.steps) - 1):
        check_size(graph, path, pair_estimate(graph, second.split(start)[1]).sum().item(), advice)

    def matrices(half: MetaPath) -> list[sp.csr_array]:
        means = (graph.derived(step_mean, step, torch.float64) for step in half.steps)
        return [as_scipy(mean.pattern, mean.values) for mean in means]

    chosen = sp.eye_array(graph.count(path.types[0]), format="csr")[nodes.cpu().numpy()]
    outward = reduce(matmul, matrices(first), chosen)
    back = reduce(matmul, [each.T for each in reversed(matrices(second))], chosen)
    return torch.from_numpy(outward.multiply(back).sum(axis=1)).to(graph.device)
