"""Dropout with few calls to the random number generator, and no stored mask.

Torch's generator would be most of dropout's cost. So each value has a random 32-bit key k, and is
kept if a·k + b mod 2³² is large, for fresh random a and b. With a odd, that map is one to one:
values with independent keys are dropped independently. And b alone makes each call a new draw.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from hetlab.ops.caching import cached_property
from hetlab.ops.sparse import SparseMatrix

_LEVELS = 1 << 32
_BLOCK = 1024
"""The keys of a dense tensor repeat in blocks of this size, each with an a and b of its own."""

Droppable = TypeVar("Droppable", Tensor, SparseMatrix)


def dropout(x: Droppable, rate: float) -> Droppable:
    """Zero each value with probability `rate`, and scale the rest to keep the mean.

    A sparse matrix draws for its stored values only.
    """
    if rate == 0:
        return x
    if isinstance(x, SparseMatrix):
        a, b = _random_integers(2, x.values.device)
        mask = _Mask(a | 1, b, rate)
        return _Dropped(x.pattern, _Masking.apply(x.values, x.pattern.keys[0], mask), x, mask)
    blocks = -(-x.numel() // _BLOCK)
    draws = _random_integers(2 * blocks + _BLOCK, x.device)
    a, b, keys = draws.unsqueeze(1).split([blocks, blocks, _BLOCK])
    return _Masking.apply(x, keys.T, _Mask(a | 1, b, rate))


def _random_integers(count: int, device: torch.device) -> Tensor:
    draws = torch.empty(count // 2, dtype=torch.int64, device=device)
    return draws.random_(-(1 << 63), None).view(torch.int32)


@dataclass(frozen=True)
class _Mask:
    a: Tensor
    b: Tensor
    rate: float

    def apply(self, x: Tensor, keys: Tensor) -> Tensor:
        draws = (self.a * keys).add_(self.b).view(-1)[: x.numel()].view(x.shape)
        kept = draws.ge_(int(self.rate * _LEVELS) - _LEVELS // 2)
        # 0 or 1 times the bits of the scale gives the factors, without leaving the one buffer.
        scale = np.float32(1 / (1 - self.rate)).view(np.int32).item()
        return kept.mul_(scale).view(torch.float32).to(x.dtype).mul_(x).detach()


class _Masking(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, keys: Tensor, mask: _Mask) -> Tensor:
        ctx.keys, ctx.mask = keys, mask
        return mask.apply(x, keys)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return ctx.mask.apply(grad, ctx.keys), None, None


@dataclass(frozen=True, eq=False)
class _Dropped(SparseMatrix):
    whole: SparseMatrix
    mask: _Mask

    @cached_property
    def T(self) -> SparseMatrix:
        """Masking the stored transpose again is cheaper than reordering the masked values."""
        values = _Masking.apply(self.whole.T.values, self.pattern.keys[1], self.mask)
        return SparseMatrix(self.whole.T.pattern, values)
