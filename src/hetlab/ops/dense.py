"""Products of tall dense matrices, where most of a network's arithmetic is."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.grad import conv2d_weight

from hetlab.ops.sparse import Features, SparseMatrix

# Below this many multiplications, setting up a oneDNN call costs more than it saves.
_ONEDNN_FROM = 1 << 19
# A matrix with fewer columns than this is cheap to transpose.
_NARROW = 16
# Torch hands a 1×1 convolution to oneDNN, whatever the number of threads, from this many images.
_IMAGES = 16


def linear(x: Features, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x W + b, for dense or sparse rows x. The weight is inputs × outputs."""
    if isinstance(x, SparseMatrix):
        return x @ weight if bias is None else x @ weight + bias
    return _Linear.apply(x, weight, bias)


def tanh_scores(x: Tensor, weight: Tensor, bias: Tensor, query: Tensor) -> Tensor:
    """tanh(x W + b) · q for each row of x."""
    # tanh(y) = 2 sigmoid(2y) − 1, and torch's sigmoid is many times faster on the CPU.
    return _SigmoidScores.apply(x, 2 * weight, 2 * bias, 2 * query) - query.sum()


def _matmul(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    if _suits_onednn(len(left), right):
        return torch.ops.mkldnn._linear_pointwise(left, right.T, bias, "none", [], "")
    return left @ right if bias is None else torch.addmm(bias, left, right)


def _weight_gradient(x: Tensor, grad: Tensor) -> Tensor:
    """xᵀ grad."""
    if min(*x.shape, grad.shape[1]) < _NARROW or not _suits_onednn(x.shape[1], grad):
        return _matmul(x.T, grad) if x.shape[1] <= grad.shape[1] else _matmul(grad.T, x).T
    # oneDNN's product would first transpose x. Its 1×1 convolution has no need to.
    rows = len(x) - len(x) % _IMAGES
    x_images, grad_images = (
        each[:rows].reshape(_IMAGES, 1, -1, each.shape[1]).permute(0, 3, 1, 2) for each in (x, grad)
    )
    kernel = conv2d_weight(grad_images, (x.shape[1], grad.shape[1], 1, 1), x_images)
    return torch.addmm(kernel.flatten(1), x[rows:].T, grad[rows:])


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
        return _matmul(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        for_x, for_weight, for_bias = ctx.needs_input_grad
        return (
            _matmul(grad, weight.T) if for_x else None,
            _weight_gradient(x, grad) if for_weight else None,
            grad.sum(0) if for_bias else None,
        )


class _SigmoidScores(torch.autograd.Function):
    """sigmoid(x W + b) · q, with q folded into the small matrices on the way back."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, query: Tensor) -> Tensor:
        hidden = _matmul(x, weight, bias).sigmoid_()
        ctx.save_for_backward(x, weight, query, hidden)
        return _matmul(hidden, query[:, None]).squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        x, weight, query, hidden = ctx.saved_tensors
        for_query = _matmul(grad[None], hidden).squeeze(0)
        slopes = torch.ops.aten.sigmoid_backward(grad[:, None], hidden)
        return (
            _matmul(slopes, (weight * query).T),
            _weight_gradient(x, slopes) * query,
            slopes.sum(0) * query,
            for_query,
        )
