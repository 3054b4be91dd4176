"""Tables with parameters for each node, of which a batch reads and trains only its own rows."""

from typing import Any

import torch
from torch import Tensor

from hetlab.ops import SparseMatrix, SparsePattern


def lookup(table: Tensor, rows: Tensor | None, dim: int = 0) -> Tensor:
    """The table at these positions of a dimension, with a sparse gradient; all of it for None."""
    return table if rows is None else _Lookup.apply(table, rows, dim)


def mixed_rows(shares: SparseMatrix, table: Tensor) -> Tensor:
    """shares @ table, with a sparse gradient."""
    rows, columns = shares.pattern.columns.unique(return_inverse=True)
    pattern = SparsePattern(shares.pattern.rows, columns, (shares.shape[0], len(rows)))
    return SparseMatrix(pattern, shares.values) @ lookup(table, rows)


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, dim: int) -> Tensor:
        ctx.rows, ctx.dim, ctx.shape = rows, dim, table.shape
        return table.index_select(dim, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        before = (torch.arange(size, device=grad.device) for size in ctx.shape[: ctx.dim])
        index = torch.stack(torch.meshgrid(*before, ctx.rows, indexing="ij")).flatten(1)
        values = grad.flatten(0, ctx.dim)
        return torch.sparse_coo_tensor(index, values, ctx.shape, check_invariants=False), None, None
