"""Dropout with few calls to the random number generator."""

from typing import TypeVar

import torch
from torch import Tensor

from hetlab.ops.sparse import SparseMatrix

_LEVELS = 1 << 32
_BLOCK = 64

Droppable = TypeVar("Droppable", Tensor, SparseMatrix)


def dropout(x: Droppable, rate: float) -> Droppable:
    """Zero each value with probability `rate`, and scale the rest to keep the mean.

    A sparse matrix draws for its stored values only.
    """
    if rate == 0:
        return x
    if isinstance(x, SparseMatrix):
        return SparseMatrix(x.pattern, dropout(x.values, rate))
    threshold = int(rate * _LEVELS) - _LEVELS // 2
    kept = torch.ge(_random_integers(x), threshold, out=x.new_empty(x.shape))
    return x * kept.mul_(1 / (1 - rate))


def _random_integers(like: Tensor) -> Tensor:
    """A uniform 32-bit integer for each value.

    Torch's generator would be most of dropout's cost, so it is asked once per block, and each
    draw (a, b) is spread over its block as a·m + b mod 2³², with fresh random multipliers m.
    This is multiply-add hashing: the leading bits of any two results are independent.
    """
    blocks = -(-like.numel() // _BLOCK)
    draws = torch.empty(blocks + _BLOCK // 2, dtype=torch.int64, device=like.device)
    draws = draws.random_(-(1 << 63), None).view(torch.int32)
    multipliers, (a, b) = draws[:_BLOCK], draws[_BLOCK:].view(2, blocks, 1)
    return (a * multipliers).add_(b).flatten()[: like.numel()].view(like.shape)
