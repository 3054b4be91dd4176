"""Attention over the entries of a sparse pattern."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hetlab.ops.dense import matmul, weight_gradient
from hetlab.ops.precision import full_precision
from hetlab.ops.sparse import SparseMatrix, SparsePattern, edge_dot, select

_SAFE_SCORE = 30
"""Scores up to this size need no shift: their exponentials and sums are far from any limit."""
_SLOPE = 0.2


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
    return SparseMatrix(pattern, drop(row_softmax(pattern, scores))) @ values


@full_precision
def end_sums(pattern: SparsePattern, receiver: Tensor, sender: Tensor) -> Tensor:
    """receiver[k, u] + sender[k, v], as heads × entries (u, v)."""
    return _EndSums.apply(pattern, receiver.T[: pattern.shape[0]].T, sender)


@full_precision
def additive_attention(
    pattern: SparsePattern,
    values: Tensor,
    vectors: Tensor,
    positions: tuple[Tensor, Tensor],
    counts: Tensor | None = None,
) -> Tensor:
    """`edge_attention` for one head, where an entry's score is LeakyReLU of the sum of two terms.

    They lie at its `positions` in the flattened values @ vectorsᵀ. An entry may stand for `counts`
    equal ones. As one step, the backward pass writes the gradient of the values only once.
    """
    return _AdditiveAttention.apply(pattern, values, vectors, positions, counts)


def counted(scores: Tensor, weights: Tensor | None) -> Tensor:
    """Scores under which a softmax counts each entry of a sample for all that it stands for."""
    return scores if weights is None else scores + weights.log()


@full_precision
def row_softmax(pattern: SparsePattern, scores: Tensor) -> Tensor:
    """The softmax of the scores within each row, for each head. Scores of any size are safe."""
    return _RowSoftmax.apply(pattern, scores)


def _row_sums(pattern: SparsePattern, values: Tensor, order: Tensor | None = None) -> Tensor:
    """For each head, the sum of each row's values, which lie at `order` if it is given."""
    if order is None:
        if values.dim() == 1:
            return pattern.row_sum(values)
        if len(values) == 1:
            return pattern.row_sum(values[0])[None]
        order = torch.arange(len(pattern.rows), device=values.device)
    by_entry = values.detach().T.contiguous()
    return F.embedding_bag(order, by_entry, pattern.offsets, mode="sum", include_last_offset=True).T


def _are_small(scores: Tensor) -> bool:
    """On a GPU, waiting for the answer would cost more than it saves."""
    if not scores.is_cpu or not scores.numel():
        return False
    return all(abs(each.item()) < _SAFE_SCORE for each in scores.aminmax())


def _softmax(pattern: SparsePattern, scores: Tensor) -> Tensor:
    by_entry = scores.t().contiguous()
    if not _are_small(by_entry):
        largest = torch.segment_reduce(by_entry, "max", offsets=pattern.offsets, unsafe=True)
        by_entry = by_entry - largest.index_select(0, pattern.rows)
    weights = by_entry.exp().t()
    return weights.div_(select(_row_sums(pattern, weights), pattern.rows)).detach()


def _softmax_backward(pattern: SparsePattern, weights: Tensor, grad: Tensor) -> Tensor:
    weighted = weights * grad
    totals = select(_row_sums(pattern, weighted), pattern.rows)
    return weighted.addcmul_(weights, totals, value=-1)


class _EndSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: SparsePattern, receiver: Tensor, sender: Tensor) -> Tensor:
        ctx.pattern = pattern
        return select(receiver, pattern.rows).add_(select(sender, pattern.columns)).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        transposed, order = ctx.pattern.transposed
        grad = grad.T.contiguous().T
        return None, _row_sums(ctx.pattern, grad), _row_sums(transposed, grad, order)


class _RowSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: SparsePattern, scores: Tensor) -> Tensor:
        weights = _softmax(pattern, scores)
        ctx.pattern = pattern
        ctx.save_for_backward(weights)
        return weights

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        (weights,) = ctx.saved_tensors
        return None, _softmax_backward(ctx.pattern, weights, grad)


class _AdditiveAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        pattern: SparsePattern,
        values: Tensor,
        vectors: Tensor,
        positions: tuple[Tensor, Tensor],
        counts: Tensor | None,
    ) -> Tensor:
        terms = matmul(values, vectors.T).flatten()
        first, second = (terms.index_select(0, each) for each in positions)
        scores = F.leaky_relu_(first.add_(second), _SLOPE)
        weights = _softmax(pattern, counted(scores, counts))
        ctx.pattern, ctx.positions = pattern, positions
        ctx.save_for_backward(values, vectors, scores, weights)
        return SparseMatrix(pattern, weights) @ values

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor, None, None]:
        values, vectors, scores, weights = ctx.saved_tensors
        for_scores = _softmax_backward(ctx.pattern, weights, edge_dot(ctx.pattern, grad, values))
        for_sums = torch.ops.aten.leaky_relu_backward(for_scores, scores, _SLOPE, True)
        for_terms = values.new_zeros(len(values), len(vectors))
        for each in ctx.positions:
            for_terms.view(-1).scatter_add_(0, each, for_sums)
        for_vectors = weight_gradient(for_terms, values)
        for_values = SparseMatrix(ctx.pattern, weights).T @ grad
        return None, for_values.addmm_(for_terms, vectors), for_vectors, None, None
