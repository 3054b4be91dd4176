"""The paths of R-GCN's messages: few products with a relation's weights, and none in a loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from hetlab.graph.block import Block
from hetlab.graph.graph import Graph, Split
from hetlab.graph.typed_edges import TypedEdges, distinct_pairs
from hetlab.ops import SparseMatrix, SparsePattern

_TILES_PER_RELATION = 8
"""More tiles mean less padding, and more copies of the weights."""


@dataclass(frozen=True, eq=False)
class Messages:
    """What one layer sums: an entry per edge, and per receiver one more for its own state.

    The own state travels in a relation of its own, the last. Senders are rows of the layer's
    input, and receivers rows of its output.
    """

    sender: Tensor
    relation: Tensor
    receiver: Tensor
    weight: Tensor
    """1 / |N_r(u)|."""
    senders: int
    relations: int
    receivers: int


def fitting_nodes(graph: Graph) -> Tensor:
    """The target nodes whose outputs are read while a model is fitted."""
    return ((graph.split == Split.TRAIN) | (graph.split == Split.VAL)).nonzero().squeeze(1)


def receptive_field(
    graph: Graph, node_types: Sequence[int], layers: int, fitting: bool
) -> tuple[list[Messages], Tensor]:
    """Each layer's messages that can reach the output, and the target nodes of its rows.

    Those are all target nodes or, when `fitting`, the training and validation nodes.
    """
    edges = TypedEdges.among(graph, node_types)
    wanted = (
        fitting_nodes(graph) if fitting else torch.arange(len(graph.split), device=graph.device)
    )
    needed = torch.zeros(edges.nodes, dtype=torch.bool, device=graph.device)
    needed[edges.target.start + wanted] = True
    field: list[Messages] = []
    for layer in reversed(range(layers)):
        read = needed.index_fill(0, edges.sender[needed[edges.receiver]], True)
        if layer == 0:
            read.fill_(True)  # The input has a row for every node.
        # Once the field has stopped growing, deeper layers share one set of messages.
        repeats = field and field[0].senders == field[0].receivers == read.sum()
        field.insert(0, field[0] if repeats else _messages(edges, read, needed, graph.dtype))
        needed = read
    return field, wanted


def block_messages(block: Block, node_types: Sequence[int]) -> Messages:
    """In a sample, a mean over the neighbours that were drawn is the full one in expectation."""
    edges = TypedEdges.among(block, node_types)
    nodes = torch.arange(edges.nodes, device=block.device)
    return _messages(edges, nodes >= 0, nodes < block.receiving, block.dtype)


def _messages(edges: TypedEdges, read: Tensor, written: Tensor, dtype: torch.dtype) -> Messages:
    kept, own = written[edges.receiver], written.nonzero().squeeze(1)
    relations = len(edges.relations) + 1
    sender = (read.cumsum(0) - 1)[torch.cat([edges.sender[kept], own])]
    receiver = (written.cumsum(0) - 1)[torch.cat([edges.receiver[kept], own])]
    relation = torch.cat([edges.relation[kept], torch.full_like(own, relations - 1)])
    group = distinct_pairs(relation, receiver, len(own))[2]
    weight = torch.bincount(group).to(dtype).reciprocal()[group]
    return Messages(sender, relation, receiver, weight, int(read.sum()), relations, len(own))


class RelationTiles:
    """Messages as `scatter @ (each tile of (gather @ h) times its relation's weights)`.

    A relation with fewer receivers than senders averages before its weights, and any other after
    them. The rows to multiply are cut into tiles of equal size, each of one relation, so that a
    single batched product serves all relations.
    """

    def __init__(self, messages: Messages) -> None:
        m, nodes = messages, max(messages.senders, messages.receivers)
        receivers, senders = (
            torch.bincount(distinct_pairs(m.relation, end, nodes)[0], minlength=m.relations)
            for end in (m.receiver, m.sender)
        )
        averages_first, sizes = receivers <= senders, receivers.minimum(senders)
        early = averages_first[m.relation]
        relation, node, slot = distinct_pairs(m.relation, m.receiver.where(early, m.sender), nodes)

        self.size = max(len(node) // (_TILES_PER_RELATION * m.relations), 16)
        tiles = -(-sizes // self.size)
        self.relation = torch.repeat_interleave(tiles)
        padding = tiles * self.size - sizes
        row = torch.arange(len(node), device=node.device) + (padding.cumsum(0) - padding)[relation]
        rows = len(self.relation) * self.size

        def side(end: Tensor, per_edge: Tensor, per_slot: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            return (
                torch.cat([row[slot[per_edge]], row[per_slot]]),
                torch.cat([end[per_edge], node[per_slot]]),
                torch.cat([m.weight[per_edge], m.weight.new_ones(int(per_slot.sum()))]),
            )

        gathered = side(m.sender, early, ~averages_first[relation])
        self.gather = SparseMatrix.from_entries(*gathered, (rows, m.senders))
        source, receiver, weight = side(m.receiver, ~early, averages_first[relation])
        self.scatter = SparseMatrix.from_entries(receiver, source, weight, (m.receivers, rows))


def table_layout(m: Messages) -> SparseMatrix:
    """The matrix that sums messages from a table with a row for each relation and sender."""
    shape = m.receivers, m.relations * m.senders
    return SparseMatrix.from_entries(m.receiver, m.relation * m.senders + m.sender, m.weight, shape)


class BasisRoute(NamedTuple):
    """A slot is a sender together with one of its relations."""

    mixing: SparsePattern
    """Slots × (senders · bases): where the bases of each slot's sender are."""
    relation: Tensor
    summing: SparseMatrix
    """Receivers × slots."""
    own: Tensor
    """Each receiver's number as a sender."""


@dataclass(frozen=True)
class BasisLayout:
    """Routes messages from a table with a row for each sender and basis."""

    bases: int

    def __call__(self, m: Messages) -> BasisRoute:
        own = m.relation == m.relations - 1
        sender, relation, slot = distinct_pairs(m.sender[~own], m.relation[~own], m.relations)
        slots, bases = (torch.arange(n, device=own.device) for n in (len(sender), self.bases))
        mixing = SparsePattern(
            slots.repeat_interleave(self.bases),
            (sender[:, None] * self.bases + bases).flatten(),
            (len(slots), m.senders * self.bases),
        )
        shape = m.receivers, len(slots)
        summing = SparseMatrix.from_entries(m.receiver[~own], slot, m.weight[~own], shape)
        return BasisRoute(mixing, relation, summing, m.sender[own])
