"""The convolution of Schlichtkrull et al., "Modeling Relational Data with Graph Convolutional
Networks" (2018):

    h'_u = Σ_r Σ_{v ∈ N_r(u)} h_v W_r / |N_r(u)| + h_u W_0 + b.

Each convolution has a `layout`, which turns a layer's edges into its route, once per graph.
One-hot inputs are given as the numbers of their `nodes`, or as None for all nodes.
"""

import torch
from torch import Tensor, nn

from hetlab.graph.structure.routes import BasisLayout, BasisRoute, RelationTiles, table_layout
from hetlab.layers.lookup import lookup
from hetlab.ops import SparseMatrix
from hetlab.ops.precision import full_precision


def _glorot(*shape: int) -> nn.Parameter:
    bound = (6 / max(shape[-2] + shape[-1], 1)) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class RelationalConvolution(nn.Module):
    """W_r is free, or Σ_b a_rb V_b with `bases`, or block-diagonal with `blocks`."""

    layout = RelationTiles

    def __init__(self, relations: int, hidden: int, bases: int | None, blocks: int | None) -> None:
        super().__init__()
        size = hidden // (blocks or 1)
        self.weight = _glorot(bases or relations, blocks or 1, size, size) if relations else None
        self.mixture = _glorot(relations, bases) if bases and relations else None
        self.root = _glorot(hidden, hidden)
        self.bias = nn.Parameter(torch.zeros(hidden))

    @full_precision
    def matrices(self) -> Tensor:
        """Every W_r, then W_0."""
        if self.weight is None:
            return self.root[None]
        # Each block goes to its place on the diagonal.
        full = self.weight.permute(0, 2, 3, 1).diag_embed(dim1=1, dim2=3).flatten(1)
        full = full if self.mixture is None else self.mixture @ full
        return torch.cat([full.view(-1, *self.root.shape), self.root[None]])

    def forward(self, h: Tensor, tiles: RelationTiles) -> Tensor:
        rows = (tiles.gather @ h).unflatten(0, (len(tiles.relation), tiles.size))
        messages = rows.bmm(self.matrices().index_select(0, tiles.relation))
        return tiles.scatter @ messages.flatten(0, 1) + self.bias


class DiagonalConvolution(nn.Module):
    """W_r = diag(w_r): the first layer of e-RGCN (Thanapalasingam et al., 2022)."""

    layout = RelationTiles

    def __init__(self, relations: int, hidden: int) -> None:
        super().__init__()
        self.weight = _glorot(relations + 1, hidden)
        self.bias = nn.Parameter(torch.zeros(hidden))

    def forward(self, h: Tensor, tiles: RelationTiles) -> Tensor:
        rows = (tiles.gather @ h).unflatten(0, (len(tiles.relation), tiles.size))
        messages = rows * self.weight.index_select(0, tiles.relation)[:, None]
        return tiles.scatter @ messages.flatten(0, 1) + self.bias


class OneHotConvolution(nn.Module):
    """For one-hot inputs, where h_v W_r is just row v of W_r. W_0 is the last relation's matrix."""

    layout = staticmethod(table_layout)

    def __init__(self, relations: int, nodes: int, hidden: int) -> None:
        super().__init__()
        self.weight = _glorot(relations + 1, nodes, hidden)
        self.bias = nn.Parameter(torch.zeros(hidden))

    def forward(self, nodes: Tensor | None, route: SparseMatrix) -> Tensor:
        return route @ lookup(self.weight, nodes, dim=1).flatten(0, 1) + self.bias


class OneHotBasisConvolution(nn.Module):
    """For one-hot inputs and bases. Only those rows of W_r are mixed that a message reads."""

    def __init__(self, relations: int, nodes: int, hidden: int, bases: int) -> None:
        super().__init__()
        # Nodes × bases × hidden: a node's bases lie together, as they are read together.
        self.weight = nn.Parameter(_glorot(bases, nodes, hidden).data.transpose(0, 1).contiguous())
        self.mixture = _glorot(relations, bases)
        self.root = _glorot(nodes, hidden)
        self.bias = nn.Parameter(torch.zeros(hidden))
        self.layout = BasisLayout(bases)

    def forward(self, nodes: Tensor | None, route: BasisRoute) -> Tensor:
        mixing, relation, summing, own = route
        shares = self.mixture.index_select(0, relation).flatten()
        rows = SparseMatrix(mixing, shares) @ lookup(self.weight, nodes).flatten(0, 1)
        return summing @ rows + lookup(self.root, nodes).index_select(0, own) + self.bias
