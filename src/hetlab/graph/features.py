"""Node features: how they are held, and those that the structure supplies."""

import torch
from torch import Tensor

from hetlab.graph.graph import Graph
from hetlab.ops import Features, SparseMatrix, SparsePattern

# With more of its values set than this, a matrix is multiplied and dropped faster when dense.
_SPARSE_BELOW = 0.25


def compact(x: Tensor) -> Features:
    """A dense or sparse torch matrix, in the form that is faster to train on."""
    is_dense = x.layout == torch.strided
    entries = x if is_dense else x.to_sparse_coo().coalesce()
    if (x if is_dense else entries.values()).count_nonzero() >= _SPARSE_BELOW * x.numel():
        return entries.to_dense().contiguous()
    entries = entries.to_sparse_coo()
    rows, columns = entries.indices()
    return SparseMatrix(SparsePattern(rows, columns, (x.shape[0], x.shape[1])), entries.values())


def log_degrees(graph: Graph, node_type: int) -> Features:
    """Nodes × incoming relations: log(1 + the number of neighbours)."""
    incoming = graph.schema.incoming(node_type)
    pairs = [graph.edges[k][1] * len(incoming) + column for column, k in enumerate(incoming)]
    keys, degrees = torch.cat(pairs).unique(return_counts=True)
    positions = torch.stack([keys // len(incoming), keys % len(incoming)])
    shape = graph.count(node_type), len(incoming)
    values = degrees.to(graph.dtype).log1p()
    return compact(torch.sparse_coo_tensor(positions, values, shape, check_invariants=False))
