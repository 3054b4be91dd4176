"""The paths of R-GCN's messages: few products with a relation's weights, and none in a loop."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hetlab.graph.structure.edge_list import EdgeList, distinct_pairs
from hetlab.ops import SparseMatrix, SparsePattern

_TILES_PER_RELATION = 8
"""More tiles mean less padding, and more copies of the weights."""


def receptive_field(
    edges: EdgeList, wanted: Tensor, layers: int, dtype: torch.dtype
) -> list[EdgeList]:
    """For each layer, the `mean_edges` that can reach the `wanted` nodes."""
    needed = wanted.new_zeros(edges.num_senders, dtype=torch.bool).index_fill_(0, wanted, True)
    field: list[EdgeList] = []
    for layer in reversed(range(layers)):
        read = needed.index_fill(0, edges.sender[needed[edges.receiver]], True)
        if layer == 0:
            read.fill_(True)  # The input has a row for every node.
        # Once the field has stopped growing, deeper layers share one list.
        repeats = field and field[0].num_senders == field[0].num_receivers == read.sum()
        field.insert(0, field[0] if repeats else mean_edges(edges, read, needed, dtype))
        needed = read
    return field


def mean_edges(edges: EdgeList, read: Tensor, written: Tensor, dtype: torch.dtype) -> EdgeList:
    """What one layer sums: the edges into the `written` nodes and their self-loops, each with the
    weight 1 / |N_r(u)|. Senders are numbered among the `read` nodes, and receivers among those.

    In a sample, a mean over the neighbours that were drawn is the full one in expectation.
    """
    kept, own = written[edges.receiver], written.nonzero().squeeze(1)
    edges = replace(edges, weight=None).apply(lambda x: x[kept]).with_self_loops(own)
    sender, receiver = (read.cumsum(0) - 1)[edges.sender], (written.cumsum(0) - 1)[edges.receiver]
    group = distinct_pairs(edges.relation, receiver, len(own))[2]
    weight = torch.bincount(group).to(dtype).reciprocal()[group]
    sizes = int(read.sum()), edges.num_relations, len(own)
    return EdgeList(sender, edges.relation, receiver, weight, *sizes)


class RelationTiles:
    """Messages as `scatter @ (each tile of (gather @ h) times its relation's weights)`.

    A relation with fewer receivers than senders averages before its weights, and any other after
    them. The rows to multiply are cut into tiles of equal size, each of one relation, so that a
    single batched product serves all relations.
    """

    def __init__(self, edges: EdgeList) -> None:
        weights: Any = edges.weight
        nodes = max(edges.num_senders, edges.num_receivers)
        receivers, senders = (
            torch.bincount(
                distinct_pairs(edges.relation, end, nodes)[0], minlength=edges.num_relations
            )
            for end in (edges.receiver, edges.sender)
        )
        averages_first, sizes = receivers <= senders, receivers.minimum(senders)
        early = averages_first[edges.relation]
        relation, node, pair = distinct_pairs(
            edges.relation, edges.receiver.where(early, edges.sender), nodes
        )

        self.size = max(len(node) // (_TILES_PER_RELATION * edges.num_relations), 16)
        tiles = -(-sizes // self.size)
        self.relation = torch.repeat_interleave(tiles)
        padding = tiles * self.size - sizes
        row = torch.arange(len(node), device=node.device) + (padding.cumsum(0) - padding)[relation]
        rows = len(self.relation) * self.size

        def side(end: Tensor, per_edge: Tensor, per_pair: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            return (
                torch.cat([row[pair[per_edge]], row[per_pair]]),
                torch.cat([end[per_edge], node[per_pair]]),
                torch.cat([weights[per_edge], weights.new_ones(int(per_pair.sum()))]),
            )

        gathered = side(edges.sender, early, ~averages_first[relation])
        self.gather = SparseMatrix.from_entries(*gathered, (rows, edges.num_senders))
        source, receiver, weight = side(edges.receiver, ~early, averages_first[relation])
        self.scatter = SparseMatrix.from_entries(
            receiver, source, weight, (edges.num_receivers, rows)
        )


def table_layout(edges: EdgeList) -> SparseMatrix:
    """The matrix that sums messages from a table with a row for each relation and sender."""
    assert edges.weight is not None
    shape = edges.num_receivers, edges.num_relations * edges.num_senders
    return SparseMatrix.from_entries(
        edges.receiver, edges.relation * edges.num_senders + edges.sender, edges.weight, shape
    )


class BasisRoute(NamedTuple):
    """Mixes the bases once for each pair of a sender and one of its relations."""

    mixing: SparsePattern
    """Pairs × (senders · bases): where the bases of each pair's sender are."""
    relation: Tensor
    summing: SparseMatrix
    """Receivers × pairs."""
    own: Tensor
    """Each receiver's number as a sender."""


@dataclass(frozen=True)
class BasisLayout:
    """Routes messages from a table with a row for each sender and basis."""

    bases: int

    def __call__(self, edges: EdgeList) -> BasisRoute:
        assert edges.weight is not None
        own = edges.relation == edges.num_relations - 1
        sender, relation, pair = distinct_pairs(
            edges.sender[~own], edges.relation[~own], edges.num_relations
        )
        pairs, bases = (torch.arange(n, device=own.device) for n in (len(sender), self.bases))
        mixing = SparsePattern(
            pairs.repeat_interleave(self.bases),
            (sender[:, None] * self.bases + bases).flatten(),
            (len(pairs), edges.num_senders * self.bases),
        )
        shape = edges.num_receivers, len(pairs)
        summing = SparseMatrix.from_entries(edges.receiver[~own], pair, edges.weight[~own], shape)
        return BasisRoute(mixing, relation, summing, edges.sender[own])
