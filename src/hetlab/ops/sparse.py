"""Sparse matrices in CSR order, and their products with dense ones."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True, eq=False)
class SparsePattern:
    """Where a matrix has entries, sorted by row. A position may hold several, which add up."""

    rows: Tensor
    columns: Tensor
    shape: tuple[int, int]

    @classmethod
    def sorting(
        cls, rows: Tensor, columns: Tensor, shape: tuple[int, int]
    ) -> tuple[SparsePattern, Tensor]:
        """The pattern of unsorted entries, and the order in which it holds them."""
        # A radix sort of 32-bit keys takes half the passes.
        keys, order = (rows.int() if shape[0] < 2**31 else rows).sort(stable=True)
        return cls(keys.to(rows.dtype), columns.index_select(0, order), shape), order

    @cached_property
    def row_sizes(self) -> Tensor:
        return torch.bincount(self.rows, minlength=self.shape[0])

    @cached_property
    def offsets(self) -> Tensor:
        return F.pad(self.row_sizes.cumsum(0), (1, 0))

    @cached_property
    def transposed(self) -> tuple[SparsePattern, Tensor]:
        """The transpose's pattern, and the order in which it holds this one's entries."""
        return SparsePattern.sorting(self.columns, self.rows, (self.shape[1], self.shape[0]))

    @cached_property
    def keys(self) -> tuple[Tensor, Tensor]:
        """A fixed random 32-bit integer for each entry, in this order and in the transpose's."""
        generator = torch.Generator(self.rows.device).manual_seed(0)
        keys = torch.empty_like(self.rows, dtype=torch.int32)
        keys.random_(-(1 << 31), None, generator=generator)
        return keys, keys.index_select(0, self.transposed[1])

    def row_sum(self, values: Tensor) -> Tensor:
        """The sum of each row's values."""
        return values.new_zeros(self.shape[0]).scatter_add_(0, self.rows, values)

    def mean_matrix(self, dtype: torch.dtype) -> SparseMatrix:
        """D⁻¹A: the matrix that averages over each row's entries."""
        return SparseMatrix(self, self.row_sizes.to(dtype).reciprocal()[self.rows])


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A pattern with values. `matrix @ dense` has gradients for the values and for `dense`."""

    pattern: SparsePattern
    values: Tensor

    @classmethod
    def from_entries(
        cls, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]
    ) -> SparseMatrix:
        pattern, order = SparsePattern.sorting(rows, columns, shape)
        return cls(pattern, values[order])

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @cached_property
    def T(self) -> SparseMatrix:
        pattern, order = self.pattern.transposed
        return SparseMatrix(pattern, self.values.index_select(0, order))

    def __matmul__(self, dense: Tensor) -> Tensor:
        if dense.dim() == 1:
            return self.pattern.row_sum(self.values * dense.index_select(0, self.pattern.columns))
        return _Product.apply(self, self.values, dense)

    def to(self, device: torch.device, dtype: torch.dtype | None = None) -> SparseMatrix:
        rows, columns = self.pattern.rows.to(device), self.pattern.columns.to(device)
        return SparseMatrix(SparsePattern(rows, columns, self.shape), self.values.to(device, dtype))

    def to_dense(self) -> Tensor:
        positions = self.pattern.rows, self.pattern.columns
        return self.values.new_zeros(self.shape).index_put(positions, self.values, accumulate=True)


Features = Tensor | SparseMatrix


def edge_dot(pattern: SparsePattern, left: Tensor, right: Tensor) -> Tensor:
    """left[u] · right[v] for each entry (u, v) of the pattern."""
    return _EdgeDot.apply(pattern, left, right)


def _product(matrix: SparseMatrix, dense: Tensor) -> Tensor:
    # Detached, embedding_bag skips the bookkeeping for its own, slower, backward pass.
    return F.embedding_bag(
        matrix.pattern.columns,
        dense.detach().contiguous(),
        matrix.pattern.offsets,
        mode="sum",
        per_sample_weights=matrix.values.detach(),
        include_last_offset=True,
    )


def _edge_dot(pattern: SparsePattern, left: Tensor, right: Tensor) -> Tensor:
    entries = len(pattern.rows)
    if entries > len(left) * len(right):
        # Only repeated entries get here, and sampled_addmm has no room for them.
        return (left @ right.T)[pattern.rows, pattern.columns]
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR tensors "beta"
        mask = torch.sparse_csr_tensor(
            pattern.offsets,
            pattern.columns,
            left.new_zeros(entries),
            pattern.shape,
            check_invariants=False,
        )
    return torch.sparse.sampled_addmm(mask, left, right.T, beta=0, out=mask).values()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, values: Tensor, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(dense if values.requires_grad else None)
        return _product(matrix, dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        _, for_values, for_dense = ctx.needs_input_grad
        return (
            None,
            _edge_dot(ctx.matrix.pattern, grad, *ctx.saved_tensors) if for_values else None,
            _product(ctx.matrix.T, grad) if for_dense else None,
        )


class _EdgeDot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: SparsePattern, left: Tensor, right: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(left, right)
        return _edge_dot(pattern, left.detach(), right.detach()).clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        left, right = ctx.saved_tensors
        matrix = SparseMatrix(ctx.pattern, grad.contiguous())
        return None, _product(matrix, right), _product(matrix.T, left)
