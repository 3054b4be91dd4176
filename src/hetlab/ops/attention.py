"""Attention over the entries of a sparse pattern."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hetlab.ops.dense import matmul, weight_gradient
from hetlab.ops.sparse import SparseMatrix, SparsePattern, edge_dot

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
    if len(scores) == 1:
        return SparseMatrix(pattern, drop(row_softmax(pattern, scores.squeeze(0)))) @ values
    heads = zip(scores.split(1), values.chunk(len(scores), dim=1), strict=True)
    return torch.cat([edge_attention(pattern, *head, drop) for head in heads], dim=1)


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


def row_softmax(pattern: SparsePattern, scores: Tensor) -> Tensor:
    """The softmax of one score per entry, within each row. Scores of any size are safe."""
    return _RowSoftmax.apply(pattern, scores)


def _softmax(pattern: SparsePattern, scores: Tensor) -> Tensor:
    # Looking at the scores would make a GPU wait.
    if not (scores.is_cpu and len(scores) and max(map(abs, scores.aminmax())) < _SAFE_SCORE):
        largest = torch.segment_reduce(scores, "max", offsets=pattern.offsets, unsafe=True)
        scores = scores - largest.index_select(0, pattern.rows)
    weights = scores.exp()
    return weights.div_(pattern.row_sum(weights).index_select(0, pattern.rows))


def _softmax_backward(pattern: SparsePattern, weights: Tensor, grad: Tensor) -> Tensor:
    weighted = grad * weights
    totals = pattern.row_sum(weighted).index_select(0, pattern.rows)
    return weighted.addcmul_(weights, totals, value=-1)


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
        weights = _softmax(pattern, scores if counts is None else scores + counts.log())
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
