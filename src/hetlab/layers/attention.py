"""The additive attention of Veličković et al., "Graph Attention Networks" (2018)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hetlab.errors import require
from hetlab.ops import SparsePattern, end_sums, linear


def head_width(hidden: int, heads: int) -> int:
    """The units of one head. Heads that do not divide `hidden` are refused."""
    require(hidden % heads == 0, "model.heads", f"a divisor of model.hidden ({hidden})", heads)
    return hidden // heads


class HeadScores(nn.Module):
    """a_k · x_k as heads × rows, where x_k is head k's slice of the columns of x."""

    def __init__(self, heads: int, width: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, width)))

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, torch.block_diag(*self.vectors).T).T


def entry_scores(
    pattern: SparsePattern,
    receiver: Tensor,
    sender: Tensor,
    slope: float,
    own: Tensor | None = None,
) -> Tensor:
    """LeakyReLU(receiver[k, u] + sender[k, v] + own[k, entry]), as heads × entries (u, v)."""
    scores = end_sums(pattern, receiver, sender)
    return F.leaky_relu(scores if own is None else scores.add_(own), slope, inplace=True)


def at_entries(table: Tensor, index: Tensor) -> Tensor:
    """table[:, index]. `gather` does it several times faster than indexing, both ways."""
    return table.gather(1, index.expand(len(table), -1))
