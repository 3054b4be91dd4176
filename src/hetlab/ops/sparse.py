"""Sparse matrices in CSR order, and their products with dense ones.

Values are one per entry, or heads × entries. Each head meets its own slice of a dense matrix's
columns, and all heads go through one kernel call.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hetlab.ops.caching import cached_property
from hetlab.ops.precision import full_precision, widened

_VECTOR = 8
"""Torch takes a shorter dot product more slowly than one padded to this length."""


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
        if self.rows.is_cpu:
            return torch.bincount(self.rows, minlength=self.shape[0])
        # A bincount would wait for the device, to learn the size of its result.
        every_row = torch.arange(self.shape[0] + 1, device=self.rows.device)
        return torch.searchsorted(self.rows.contiguous(), every_row).diff()

    @cached_property
    def offsets(self) -> Tensor:
        return F.pad(self.row_sizes.cumsum(0), (1, 0))

    @cached_property
    def transposed(self) -> tuple[SparsePattern, Tensor]:
        """The transpose's pattern, and the order in which it holds this one's entries."""
        return SparsePattern.sorting(self.columns, self.rows, (self.shape[1], self.shape[0]))

    @cached_property
    def coalesced(self) -> tuple[SparsePattern, Tensor]:
        """With sorted columns and no repeats, and which of its entries each of these is."""
        keys, entry = (self.rows * self.shape[1] + self.columns).unique(return_inverse=True)
        return SparsePattern(keys // self.shape[1], keys % self.shape[1], self.shape), entry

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
        return SparseMatrix(pattern, select(self.values, order))

    @full_precision
    def __matmul__(self, dense: Tensor) -> Tensor:
        if (values := widened(self.values)) is not self.values:
            return SparseMatrix(self.pattern, values) @ dense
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


@full_precision
def edge_dot(
    pattern: SparsePattern, left: Tensor, right: Tensor, heads: int | None = None
) -> Tensor:
    """left[u] · right[v] for each entry (u, v) of the pattern, and for each of the `heads`."""
    return _EdgeDot.apply(pattern, left, right, (heads,) if heads else ())


def select(values: Tensor, index: Tensor) -> Tensor:
    """values[..., index]. The heads of an entry come to lie side by side, and are copied as one."""
    if values.dim() == 1:
        return values.index_select(0, index)
    if len(values) == 1:
        return values[0].index_select(0, index)[None]
    return values.T.contiguous().index_select(0, index).T


def _stacked(pattern: SparsePattern, heads: int) -> tuple[Tensor, Tensor]:
    """Columns and offsets of a copy of the pattern per head: (head, row) × (head, column)."""
    if heads == 1:
        return pattern.columns, pattern.offsets
    entries = len(pattern.rows)
    dtype = torch.int32 if heads * max(entries, *pattern.shape) < 2**31 else torch.int64
    head = torch.arange(heads, dtype=dtype, device=pattern.rows.device)[:, None]
    columns = torch.add(pattern.columns.to(dtype), head, alpha=pattern.shape[1])
    ends = torch.add(pattern.offsets[1:].to(dtype), head, alpha=entries)
    return columns.flatten(), F.pad(ends.flatten(), (1, 0))


def _by_head(dense: Tensor, heads: int) -> Tensor:
    """Each head's slice of the columns, one on top of the other."""
    if heads > 1:
        dense = dense.unflatten(1, (heads, -1)).transpose(0, 1).flatten(0, 1)
    return dense.detach().contiguous()


def _product(matrix: SparseMatrix, dense: Tensor) -> Tensor:
    heads = math.prod(matrix.values.shape[:-1])
    width = dense.shape[1] // heads
    columns, offsets = _stacked(matrix.pattern, heads)
    # Detached, embedding_bag skips the bookkeeping for its own, slower, backward pass.
    out = F.embedding_bag(
        columns,
        _by_head(dense, heads),
        offsets,
        mode="sum",
        per_sample_weights=matrix.values.detach().contiguous().view(-1),
        include_last_offset=True,
    )
    if heads == 1:
        return out
    return torch.cat(out.view(heads, matrix.shape[0], width).unbind(), dim=1)


def _edge_dot(pattern: SparsePattern, left: Tensor, right: Tensor, shape: Sequence[int]) -> Tensor:
    """`shape` is that of one entry's result: () or (heads,)."""
    if not len(pattern.rows):
        return left.new_zeros(*shape, 0)
    # cuSPARSE promises nothing for repeated entries, and the CPU has no room for very many.
    if not left.is_cpu or len(pattern.rows) > math.prod(pattern.shape):
        distinct, entry = pattern.coalesced
        return _sampled_product(distinct, left, right, shape).index_select(-1, entry)
    return _sampled_product(pattern, left, right, shape)


def _sampled_product(pattern: SparsePattern, left: Tensor, right: Tensor, shape: Any) -> Tensor:
    heads, entries = math.prod(shape), len(pattern.rows)
    left, right = _by_head(left, heads), _by_head(right, heads)
    if (missing := _VECTOR - left.shape[1]) > 0:
        left, right = F.pad(left, (0, missing)), F.pad(right, (0, missing))
    columns, offsets = _stacked(pattern, heads)
    dots = left.new_zeros(*shape, entries)
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR tensors "beta"
        mask = torch.sparse_csr_tensor(
            offsets, columns, dots.view(-1), (len(left), len(right)), check_invariants=False
        )
    found = torch.sparse.sampled_addmm(mask, left, right.T, beta=0, out=mask).values()
    return found.view_as(dots).detach()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, values: Tensor, dense: Tensor) -> Tensor:
        ctx.pattern, ctx.shape = matrix.pattern, values.shape[:-1]
        # A constant matrix keeps its transpose. Values that are learned are freed after use.
        ctx.constant = None if values.requires_grad else matrix
        ctx.save_for_backward(values, dense if values.requires_grad else None)
        return _product(matrix, dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        _, for_values, for_dense = ctx.needs_input_grad
        values, dense = ctx.saved_tensors
        matrix = ctx.constant or SparseMatrix(ctx.pattern, values)
        return (
            None,
            _edge_dot(ctx.pattern, grad, dense, ctx.shape) if for_values else None,
            _product(matrix.T, grad) if for_dense else None,
        )


class _EdgeDot(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, pattern: SparsePattern, left: Tensor, right: Tensor, shape: Sequence[int]
    ) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(left, right)
        return _edge_dot(pattern, left, right, shape)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor, None]:
        left, right = ctx.saved_tensors
        matrix = SparseMatrix(ctx.pattern, grad)
        return None, _product(matrix, right), _product(matrix.T, left), None
