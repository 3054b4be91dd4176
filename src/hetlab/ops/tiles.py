"""Patterns so full that dense blocks of them multiply faster than their entries."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hetlab.ops.dense import linear
from hetlab.ops.precision import full_precision
from hetlab.ops.sparse import SparsePattern

_ROWS = 256
_FULL_ROW = 64
"""With fewer entries per row than this on average, a pattern is left sparse."""
_CELLS_PER_ENTRY = 8
"""A cell costs about a tenth of what an entry does."""
SAFE_SPREAD = 300
"""The widest range of sender scores that `Tiles.attention` takes without underflow."""
_FLOAT32_SPREAD = 30
"""A wider range needs the exponents of float64."""


def spread(scores: Tensor) -> float:
    """The widest range of any head's scores."""
    return (scores.amax(1) - scores.amin(1)).max().item()


@dataclass(frozen=True, eq=False)
class Tiles:
    """A 0/1 matrix as groups of similar rows, each dense over the columns that it uses."""

    tiles: list[tuple[Tensor, Tensor, Tensor]]
    """Rows, columns, and the block at them."""
    shape: tuple[int, int]

    @classmethod
    def covering(cls, pattern: SparsePattern, dtype: torch.dtype) -> Tiles | None:
        """The tiles of a pattern without repeated entries, or None if they would be slower."""
        entries, sizes = len(pattern.rows), pattern.row_sizes
        if entries <= _FULL_ROW * pattern.shape[0]:
            return None
        # Rows with the same entries have the same size and sum, and so come together.
        order = pattern.row_sum(pattern.columns).argsort(stable=True)
        order = order[sizes[order].argsort(stable=True)]
        tiles, cells = [], 0
        for rows in order[sizes[order] > 0].split(_ROWS):
            row = torch.repeat_interleave(sizes[rows])
            shift = pattern.offsets[rows + 1] - sizes[rows].cumsum(0)
            used = pattern.columns[torch.arange(len(row), device=row.device) + shift[row]]
            columns, column = used.unique(return_inverse=True)
            cells += len(rows) * len(columns)
            if cells > _CELLS_PER_ENTRY * entries:
                return None
            block = torch.zeros(len(rows), len(columns), dtype=dtype, device=row.device)
            block[row, column] = 1
            tiles.append((rows, columns, block))
        return cls(tiles, pattern.shape)

    @full_precision
    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(self, dense)

    @full_precision
    def attention(self, receiver: Tensor, sender: Tensor, values: Tensor, slope: float) -> Tensor:
        """out[h, u] = Σ_v softmax_v(LeakyReLU(receiver[h, u] + sender[h, v])) values[h, v].

        On either side of zero, exp(LeakyReLU(a + b)) is a factor in a times a factor in b. So the
        sums are products with 0/1 matrices, and no exponential is taken per entry.
        """
        if values.dtype != torch.float64 and spread(sender) > _FLOAT32_SPREAD:
            wide = self.attention(receiver.double(), sender.double(), values.double(), slope)
            return wide.to(values.dtype)
        largest = sender.detach().amax(1, keepdim=True)
        a, b = (receiver + largest)[..., None], (sender - largest)[..., None]
        shift = F.leaky_relu(a.detach(), slope)
        counted = F.pad(values, (0, 1), value=1)
        steep, flat = b.exp() * counted, (slope * b).exp() * counted
        both = torch.cat([steep, flat], dim=2)
        sums = _PositiveProduct.apply(self, receiver.detach(), sender.detach(), both)
        above, excess = sums.chunk(2, dim=2)
        # Each term of the excess is smaller than its twin above, so no digit that counts is lost.
        whole = (self @ flat.transpose(0, 1).flatten(1)).unflatten(1, (len(a), -1)).transpose(0, 1)
        sums = (a - shift).exp() * above + (slope * a - shift).exp() * (whole - excess)
        total = sums[..., -1:]
        return sums[..., :-1] / total.where(total > 0, 1)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tiles, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        out = dense.new_zeros(matrix.shape[0], dense.shape[1])
        for rows, columns, block in matrix.tiles:
            out.index_copy_(0, rows, linear(block.to(dense), dense.index_select(0, columns)))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        out = grad.new_zeros(ctx.matrix.shape[1], grad.shape[1])
        for rows, columns, block in ctx.matrix.tiles:
            sums = linear(grad.index_select(0, rows).T.contiguous(), block.to(grad))
            out.index_add_(0, columns, sums.T.contiguous())
        return None, out


def _positive(block: Tensor, receiver: Tensor, sender: Tensor) -> Iterator[Tensor]:
    """For each head, the block's entries with a positive score, in one reused buffer."""
    block = block.to(sender)
    part = torch.empty_like(block)
    for a, b in zip(-receiver[..., None], sender, strict=True):
        yield torch.gt(b, a, out=part).mul_(block)


class _PositiveProduct(torch.autograd.Function):
    """For each head: (the entries with a + b > 0) @ values."""

    @staticmethod
    def forward(ctx: Any, matrix: Tiles, a: Tensor, b: Tensor, values: Tensor) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(a, b)
        out = values.new_zeros(len(a), matrix.shape[0], values.shape[2])
        for rows, columns, block in matrix.tiles:
            parts = zip(_positive(block, a[:, rows], b[:, columns]), values, strict=True)
            sums = [linear(part, head.index_select(0, columns)) for part, head in parts]
            out.index_copy_(1, rows, torch.stack(sums))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, None, Tensor]:
        a, b = ctx.saved_tensors
        out = grad.new_zeros(ctx.matrix.shape[1], len(a) * grad.shape[2])
        for rows, columns, block in ctx.matrix.tiles:
            parts = zip(_positive(block, a[:, rows], b[:, columns]), grad[:, rows].mT, strict=True)
            sums = torch.cat([linear(head.contiguous(), part) for part, head in parts])
            out.index_add_(0, columns, sums.T.contiguous())
        return None, None, None, out.unflatten(1, (len(a), -1)).transpose(0, 1)
