"""Attention over the entries of a sparse pattern."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hetlab.ops.sparse import SparseMatrix, SparsePattern


def edge_attention(
    pattern: SparsePattern,
    scores: Tensor,
    values: Tensor,
    drop: Callable[[Tensor], Tensor] = lambda weights: weights,
) -> Tensor:
    """out[u] = Σ_v softmax_v(scores[u, v]) values[v], for each head.

    `scores` is heads × entries. Each head takes its own slice of the columns of `values`, and
    `drop` is applied to its weights. A row without entries gives zeros.
    """
    if len(scores) == 1:
        return SparseMatrix(pattern, drop(row_softmax(pattern, scores.squeeze(0)))) @ values
    heads = zip(scores.split(1), values.chunk(len(scores), dim=1), strict=True)
    return torch.cat([edge_attention(pattern, *head, drop) for head in heads], dim=1)


def row_softmax(pattern: SparsePattern, scores: Tensor) -> Tensor:
    """The softmax of one score per entry, within each row. Scores of any size are safe."""
    return _RowSoftmax.apply(pattern, scores)


class _RowSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: SparsePattern, scores: Tensor) -> Tensor:
        largest = torch.segment_reduce(scores, "max", offsets=pattern.offsets, unsafe=True)
        weights = (scores - largest.index_select(0, pattern.rows)).exp_()
        weights /= pattern.row_sum(weights).index_select(0, pattern.rows)
        ctx.pattern = pattern
        ctx.save_for_backward(weights)
        return weights

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        (weights,) = ctx.saved_tensors
        weighted = grad * weights
        totals = ctx.pattern.row_sum(weighted).index_select(0, ctx.pattern.rows)
        return None, weighted.addcmul_(weights, totals, value=-1)
