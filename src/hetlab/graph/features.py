"""Node features: how they are held, and those that the structure supplies."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from hetlab.graph.graph import Graph
from hetlab.ops import Features, SparseMatrix, SparsePattern

# With more of its values set than this, a matrix is multiplied and dropped faster when dense.
_SPARSE_BELOW = 0.25


def is_sparse(values: int, shape: Sequence[int]) -> bool:
    return values < _SPARSE_BELOW * shape[0] * shape[1]


def compact(x: Tensor) -> Features:
    """A dense or sparse torch matrix, in the form that is faster to train on."""
    is_dense = x.layout == torch.strided
    entries = x if is_dense else x.to_sparse_coo().coalesce()
    if not is_sparse(int((x if is_dense else entries.values()).count_nonzero()), x.shape):
        return entries.to_dense().contiguous()
    entries = entries.to_sparse_coo()
    rows, columns = entries.indices()
    return SparseMatrix(SparsePattern(rows, columns, (x.shape[0], x.shape[1])), entries.values())


def log_degrees(graph: Graph, node_type: int) -> Features:
    """Nodes × incoming relations: log(1 + the number of neighbours)."""
    incoming = graph.schema.incoming(node_type)
    shape = graph.count(node_type), len(incoming)
    entries = []
    for column, k in enumerate(incoming):
        degrees = torch.bincount(graph.edges[k][1])
        rows = degrees.nonzero().squeeze(1)
        entries.append(torch.stack([rows, torch.full_like(rows, column), degrees[rows]]))
    positions, degrees = torch.cat(entries, dim=1).split([2, 1])
    values = degrees.squeeze(0).to(graph.dtype).log1p()
    return compact(torch.sparse_coo_tensor(positions, values, shape, check_invariants=False))


def rows_of(x: Features, rows: Tensor) -> Features:
    """x[rows], in time proportional to what it gives."""
    if isinstance(x, Tensor):
        return x.index_select(0, rows)
    sizes = x.pattern.row_sizes.index_select(0, rows)
    row, entries = ranges(x.pattern.offsets.index_select(0, rows), sizes)
    columns, shape = x.pattern.columns.index_select(0, entries), (len(rows), x.shape[1])
    return SparseMatrix(SparsePattern(row, columns, shape), x.values.index_select(0, entries))


def ranges(starts: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Ranges laid end to end: for each element, which range it is of, and its value."""
    which = torch.repeat_interleave(sizes)
    shifts = (starts + sizes - sizes.cumsum(0)).index_select(0, which)
    return which, shifts.add_(torch.arange(len(which), device=which.device))


def with_row_length(x: Features, columns: Tensor, length: float) -> Features:
    """The masked columns get one length in every row. A tanh keeps outliers from taking it all."""
    if isinstance(x, Tensor):
        return (length * F.normalize(x.tanh() * columns)).where(columns, x)
    chosen = columns[x.pattern.columns]
    values = x.values.tanh() * chosen
    lengths = x.pattern.row_sum(values.square()).sqrt().clamp(min=1e-12)
    scaled = length * values / lengths[x.pattern.rows]
    return SparseMatrix(x.pattern, scaled.where(chosen, x.values))
