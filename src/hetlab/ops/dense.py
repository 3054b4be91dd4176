"""Products of tall dense matrices, where most of a network's arithmetic is."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.grad import conv2d_weight
from torch.utils.checkpoint import checkpoint

from hetlab.ops.memory import SCALE_FACTOR
from hetlab.ops.precision import is_mixed
from hetlab.ops.sparse import Features, SparseMatrix

# Below this many multiplications, setting up a oneDNN call costs more than it saves.
_ONEDNN_FROM = 1 << 19
# oneDNN's convolution gains nothing on a matrix with fewer columns than this.
_NARROW = 16
# Past this many rows, hidden units are computed in pieces, and again for the backward pass.
_KEPT_ROWS, _PIECES = 1 << 19, 64
# A sum over rows is taken in this many slabs. Each thread then reads the rows that it wrote,
# which are in its own cache; left to itself, torch would share out the columns.
_SLABS = 64
_SHAPES_CHANGE = ContextVar("shapes_change", default=False)


@contextmanager
def changing_shapes(changing: bool = True) -> Iterator[None]:
    """For batches and chunks, whose numbers of rows never repeat: round those to a few sizes.

    oneDNN takes a millisecond to compile each new shape, and keeps half a megabyte for it.
    """
    token = _SHAPES_CHANGE.set(changing)
    try:
        yield
    finally:
        _SHAPES_CHANGE.reset(token)


def _rounding(rows: int) -> int:
    """The multiple to round to. There are eight between two powers of two."""
    return 1 << max(rows.bit_length() - 4, 0) if _SHAPES_CHANGE.get() and rows <= _KEPT_ROWS else 1


def linear(x: Features, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x W + b, for dense or sparse rows x. The weight is inputs × outputs."""
    if isinstance(x, SparseMatrix):
        return x @ weight if bias is None else (x @ weight).add_(bias)
    if is_mixed():
        product = (x @ weight).to(weight.dtype)
        return product if bias is None else product + bias
    return _Linear.apply(x, weight, bias)


def tanh_scores(x: Tensor, weight: Tensor, bias: Tensor, query: Tensor) -> Tensor:
    """tanh(x W + b) · q for each row of x."""
    if len(x) * SCALE_FACTOR.get() <= _KEPT_ROWS:
        return _tanh_scores(x, weight, bias, query)
    piece = partial(checkpoint, _tanh_scores, use_reentrant=False, preserve_rng_state=False)
    return torch.cat([piece(rows, weight, bias, query) for rows in x.chunk(_PIECES)])


def _tanh_scores(x: Tensor, weight: Tensor, bias: Tensor, query: Tensor) -> Tensor:
    if is_mixed():
        return linear(linear(x, weight, bias).tanh(), query[:, None]).squeeze(1)
    return _TanhScores.apply(x, weight, bias, query)


def matmul(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """left @ right + bias, outside autograd."""
    if _suits_onednn(len(left), right):
        spare = -len(left) % _rounding(len(left))
        padded = torch.cat([left, left[:spare]]) if spare else left
        product = torch.ops.mkldnn._linear_pointwise(padded, right.T, bias, "none", [], "")
        return product.resize_(len(left), right.shape[1]) if spare else product
    return left @ right if bias is None else torch.addmm(bias, left, right)


def weight_gradient(x: Tensor, grad: Tensor) -> Tensor:
    """xᵀ grad."""
    if not _suits_onednn(x.shape[1], grad):
        return x.T @ grad
    if len(x) < _SLABS:
        return matmul(x.T, grad)
    rows = len(x) - len(x) % max(_SLABS, _rounding(len(x)))
    left, right = (each[:rows].reshape(_SLABS, -1, each.shape[1]) for each in (x, grad))
    if x.shape[1] < _NARROW:
        product = torch.bmm(left.mT, right).sum(0)
    elif grad.shape[1] < _NARROW:
        product = torch.bmm(right.mT, left).sum(0).T
    else:
        # oneDNN's product would first transpose x. Its 1×1 convolution has no need to.
        shape = x.shape[1], grad.shape[1], 1, 1
        product = conv2d_weight(right.mT[:, :, None], shape, left.mT[:, :, None]).flatten(1)
    return torch.addmm(product, x[rows:].T, grad[rows:])


def _column_sums(x: Tensor) -> Tensor:
    rows = len(x) - len(x) % _SLABS
    return torch.cat([x[:rows].unflatten(0, (_SLABS, rows // _SLABS)).sum(1), x[rows:]]).sum(0)


def _suits_onednn(rows: int, right: Tensor) -> bool:
    """Torch's default, MKL, runs at under half of oneDNN's speed on processors not by Intel."""
    return (
        right.is_cpu
        and right.dtype == torch.float32
        and rows * right.numel() >= _ONEDNN_FROM
        and torch.backends.mkldnn.is_available()
    )


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return matmul(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        for_x, for_weight, for_bias = ctx.needs_input_grad
        return (
            matmul(grad, weight.T) if for_x else None,
            weight_gradient(x, grad) if for_weight else None,
            _column_sums(grad) if for_bias else None,
        )


def _sigmoids(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """s with tanh(x W + b) = 2 s − 1. Torch's sigmoid is many times faster on the CPU."""
    return matmul(x, weight + weight, bias + bias).sigmoid_()


class _TanhScores(torch.autograd.Function):
    """On the way back, q is folded into the small matrices."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, query: Tensor) -> Tensor:
        hidden = _sigmoids(x, weight, bias)
        ctx.save_for_backward(x, weight, bias, query, hidden)
        ctx.spent = False
        return matmul(hidden, (query + query)[:, None], -query.sum(0, keepdim=True)).squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        x, weight, bias, query, hidden = ctx.saved_tensors
        # The slopes overwrite the largest tensor of a network, so a second pass makes it again.
        hidden = _sigmoids(x, weight, bias) if ctx.spent else hidden.data
        ctx.spent, grad, scale = True, grad[:, None], 4 * query
        for_query = 2 * weight_gradient(grad, hidden).squeeze(0) - grad.sum()
        slopes = torch.ops.aten.sigmoid_backward(grad, hidden, grad_input=hidden)
        return (
            matmul(slopes, (weight * scale).T),
            weight_gradient(x, slopes) * scale,
            _column_sums(slopes) * scale,
            for_query,
        )
