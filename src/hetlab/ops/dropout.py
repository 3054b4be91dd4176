"""Dropout with few random bits."""

from typing import TypeVar

import torch
from torch import Tensor

from hetlab.ops.sparse import SparseMatrix

_LEVELS = 1 << 16

Droppable = TypeVar("Droppable", Tensor, SparseMatrix)


def dropout(x: Droppable, rate: float) -> Droppable:
    """Zero each value with probability `rate`, and scale the rest to keep the mean.

    Random numbers are most of dropout's cost, so each 64-bit draw decides four values, and a
    sparse matrix draws for its stored values only. The rate is rounded to a multiple of 2⁻¹⁶.
    """
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    if dropped == 0:
        return x
    if isinstance(x, SparseMatrix):
        return SparseMatrix(x.pattern, dropout(x.values, rate))
    draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64, device=x.device)
    levels = draws.random_(-(1 << 63), None).view(torch.int16)[: x.numel()].view(x.shape)
    kept = torch.ge(levels, dropped - _LEVELS // 2, out=x.new_empty(x.shape))
    return x * kept.mul_(_LEVELS / (_LEVELS - dropped))
