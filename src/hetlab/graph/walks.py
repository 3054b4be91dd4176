"""What a meta-path reaches in a graph. Each size is estimated before anything is built."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hetlab.errors import HetlabError
from hetlab.graph.graph import Graph
from hetlab.graph.metapaths import MetaPath, Step
from hetlab.ops import SparseMatrix, SparsePattern

SIZE_LIMIT = 30_000_000
"""The most pairs of nodes, or instances, that one meta-path may have."""


def step_pattern(graph: Graph, step: Step) -> SparsePattern:
    """Receivers × senders, in an order that does not depend on that of the edges."""
    ends = graph.schema.relations[step[0]]
    senders, receivers = torch.cat([graph.edges[k] for k in step], dim=1)
    senders, order = senders.sort()
    shape = graph.count(ends.receiver), graph.count(ends.sender)
    return SparsePattern.sorting(receivers[order], senders, shape)[0]


def step_mean(graph: Graph, step: Step, dtype: torch.dtype) -> SparseMatrix:
    return graph.derived(step_pattern, step).mean_matrix(dtype)


def instance_counts(graph: Graph, path: MetaPath) -> list[Tensor]:
    """For each position on the path and each node there, the number of ways to complete it."""
    counts = [torch.ones(graph.count(path.types[-1]), dtype=torch.float64, device=graph.device)]
    for step in reversed(path.steps):
        pattern = graph.derived(step_pattern, step)
        counts.insert(0, pattern.row_sum(counts[0][pattern.columns]))
    return counts


def pair_estimate(graph: Graph, path: MetaPath) -> Tensor:
    """For each node, an upper bound on the number of nodes that the path joins it to."""
    return instance_counts(graph, path)[0].clamp(max=graph.count(path.types[-1]))


def check_size(graph: Graph, path: MetaPath, size: float, advice: str) -> None:
    if size > SIZE_LIMIT:
        raise HetlabError(
            f"The meta-path {path.label(graph.schema)} would take up to {size:,.0f} entries, "
            f"and the limit is {SIZE_LIMIT:,}. {advice}"
        )


def instances(graph: Graph, path: MetaPath, walks: int) -> Tensor:
    """Positions × instances, sorted by first node: all of a node's, or `walks` if it has more.

    A node's instances are numbered as if they were listed, and evenly spaced numbers are walked
    to. So the sample is uniform over instances, has no repeats, and is the same every time.
    """
    counts = instance_counts(graph, path)
    taken = counts[0].clamp(max=walks).long()
    check_size(graph, path, taken.sum().item(), "Lower model.walks.")
    if max(count.sum().item() for count in counts) >= 2**53:
        raise HetlabError(
            f"The meta-path {path.label(graph.schema)} has more than 2⁵³ instances, too many to "
            "number. Shorten it."
        )
    nodes = [torch.repeat_interleave(taken)]
    turn = torch.arange(len(nodes[0]), device=graph.device) - (taken.cumsum(0) - taken)[nodes[0]]
    number = ((turn.double() + 0.5) * (counts[0] / taken)[nodes[0]]).floor()
    for step, onward in zip(path.steps, counts[1:], strict=True):
        pattern = graph.derived(_step_by_id, step)
        before = torch.cat([onward.new_zeros(1), onward[pattern.columns].cumsum(0)])
        number += before[pattern.offsets[nodes[-1]]]
        edge = torch.searchsorted(before, number, right=True) - 1
        number -= before[edge]
        nodes.append(pattern.columns[edge])
    return torch.stack(nodes)


def _step_by_id(graph: Graph, step: Step) -> SparsePattern:
    """Each node's senders in the order of their ids, so that shuffled files give one sample."""
    pattern = graph.derived(step_pattern, step)
    sender = graph.schema.relations[step[0]].sender
    if not graph.whole.ids[sender]:
        return pattern
    order = graph.derived(_id_ranks, sender)[pattern.columns].argsort()
    return SparsePattern.sorting(pattern.rows[order], pattern.columns[order], pattern.shape)[0]


def _id_ranks(graph: Graph, node_type: int) -> Tensor:
    keys = ["\0".join(row) for row in zip(*graph.whole.ids[node_type].values(), strict=True)]
    by_id = sorted(range(len(keys)), key=lambda node: (len(keys[node]), keys[node]))
    return torch.tensor(by_id, dtype=torch.long, device=graph.device).argsort()


def neighbours(graph: Graph, path: MetaPath, walks: int | None) -> SparsePattern:
    """The distinct ends of each node's instances: all, or those of `walks` of them.

    On a closed path a node is its own neighbour too.
    """
    shape = graph.count(path.types[0]), graph.count(path.types[-1])
    if walks is None and path.steps:
        joined = _joined(graph, path)
    else:
        ends = instances(graph, path, walks or 1)[[0, -1]].cpu().numpy()
        joined = sp.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), shape)
    if path.closed:
        joined = joined + sp.eye_array(shape[0], dtype=bool)
    rows, columns = (torch.from_numpy(each).long() for each in joined.tocoo().coords)
    return SparsePattern(rows.to(graph.device), columns.to(graph.device), shape)


def as_scipy(pattern: SparsePattern, values: Tensor) -> sp.csr_array:
    parts = values, pattern.columns, pattern.offsets
    return sp.csr_array(tuple(part.cpu().numpy().copy() for part in parts), pattern.shape)


def _joined(graph: Graph, path: MetaPath) -> sp.csr_array:
    if len(path.steps) == 1:
        pattern = graph.derived(step_pattern, path.steps[0])
        matrix = as_scipy(pattern, torch.ones_like(pattern.rows, dtype=torch.bool))
        matrix.sum_duplicates()
        return matrix
    advice = "Set model.walks to sample neighbours, or choose other model.metapaths."
    check_size(graph, path, pair_estimate(graph, path).sum().item(), advice)
    # A symmetric path is narrowest at its middle.
    first, second = path.split(len(path.steps) // 2)
    return _joined(graph, first) @ _joined(graph, second)
