"""Differentiable kernels in plain torch operations. None allocates edges × hidden values."""

from hetlab.ops.attention import additive_attention, counted, edge_attention, end_sums, row_softmax
from hetlab.ops.dense import linear, tanh_scores
from hetlab.ops.dropout import dropout
from hetlab.ops.sparse import Features, SparseMatrix, SparsePattern, edge_dot

__all__ = [
    "Features",
    "SparseMatrix",
    "SparsePattern",
    "additive_attention",
    "counted",
    "dropout",
    "edge_attention",
    "edge_dot",
    "end_sums",
    "linear",
    "row_softmax",
    "tanh_scores",
]
