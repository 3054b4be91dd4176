"""All edges into one node type as one sparse matrix, however many relations they belong to."""

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor

from hetlab.graph.graph import Graph
from hetlab.ops import Features, SparseMatrix, SparsePattern

_FEW_RELATIONS = 8
"""Up to this many, a dense slots × relations matrix is smaller and faster than a sparse one."""


class Inbox:
    """The messages h_{u,k} that the nodes u of one type receive through their relations k.

    A row of `pattern` is a *slot*, which holds one message: an entry for each neighbour, and one
    for the node itself. Columns are the rows of `stack`. Every relation in which a node has no
    neighbour would bring it the same message, its own state, so these share one *idle* slot. Work
    therefore grows with edges + nodes, and not with nodes × relations.

    A `pooled` inbox has one slot per node, with all its edges and a self entry per relation.

    In a sample, an edge's entry counts for the `entry_weights` edges that it stands for, and the
    node's own entry for one, so that the node keeps the share that it has in the whole graph.
    """

    def __init__(self, graph: Graph, receiver: int, pooled: bool = False) -> None:
        incoming = graph.schema.incoming(receiver)
        self.senders = graph.schema.senders(receiver)
        self.nodes, self.relations = graph.receivers(receiver), len(incoming)
        self.dtype = graph.dtype
        *starts, self._own_start = accumulate(map(graph.count, self.senders), initial=0)
        start_of = dict(zip(self.senders, starts, strict=True))

        edges = [graph.edges[k] for k in incoming]
        column, node = torch.cat(edges, dim=1)
        relation = torch.repeat_interleave(node.new_tensor([part.shape[1] for part in edges]))
        start = node.new_tensor([start_of[graph.schema.relations[k].sender] for k in incoming])
        column += start[relation]

        if pooled:
            self._slot_node = torch.arange(self.nodes, device=graph.device)
            pairs = torch.arange(self.nodes * self.relations, device=graph.device)
            own_node, own_relation = pairs // self.relations, pairs % self.relations
            slot, own_slot = node, own_node
        else:
            slot = self._assign_slots(node, relation)
            own_slot = torch.arange(len(self._slot_node), device=graph.device)
            # An idle slot's single entry gets all the attention, under any relation's scores.
            own_node, own_relation = self._slot_node, self._slot_relation.clamp(min=0)

        self.pattern, order = SparsePattern.sorting(
            torch.cat([slot, own_slot]),
            torch.cat([column, self._own_start + own_node]),
            (len(self._slot_node), self._own_start + self.nodes),
        )
        self._entry_relation = torch.cat([relation, own_relation])[order]
        self.entry_weights = None
        if weights := graph.edge_weights:
            own = torch.ones_like(own_slot, dtype=self.dtype)
            self.entry_weights = torch.cat([*(weights[k] for k in incoming), own])[order]

    def _assign_slots(self, node: Tensor, relation: Tensor) -> Tensor:
        """Number the slots by node, each node's idle one (relation -1) first."""
        stride = self.relations + 1
        busy, slot = (node * stride + relation + 1).unique(return_inverse=True)
        has_idle = torch.bincount(busy // stride, minlength=self.nodes) < self.relations
        keys = torch.cat([busy, has_idle.nonzero().squeeze(1) * stride]).sort().values
        self._slot_node, self._slot_relation = keys // stride, keys % stride - 1
        return slot + has_idle.cumsum(0)[node]

    def stack(self, states: Mapping[int, Tensor], own: Tensor) -> Tensor:
        """The senders' states, by node type, on top of the receivers' own."""
        return torch.cat([*(states[sender] for sender in self.senders), own])

    @cached_property
    def mean(self) -> SparseMatrix:
        """Â_k = D̃_k⁻¹ (A_k + I), for all relations at once."""
        if (weights := self.entry_weights) is None:
            return self.pattern.mean_matrix(self.dtype)
        totals = self.pattern.row_sum(weights).index_select(0, self.pattern.rows)
        return SparseMatrix(self.pattern, weights / totals)

    @cached_property
    def end_positions(self) -> tuple[Tensor, Tensor]:
        """Where each entry's receiver and sender lie in a flat table of columns × 2 × relations."""
        receiver = self._own_start + self._slot_node[self.pattern.rows]
        return (
            2 * receiver * self.relations + self._entry_relation,
            (2 * self.pattern.columns + 1) * self.relations + self._entry_relation,
        )

    def combine(self, messages: Tensor, weights: Tensor) -> Tensor:
        """Σ_k weights[k] h_{u,k} for each node, where the weights sum to 1."""
        slot_weights = self._membership @ weights + self._idle
        return SparseMatrix(self._slots_of_nodes, slot_weights) @ messages

    def relation_means(self, scores: Tensor) -> Tensor:
        """Each relation's mean score over all nodes, up to a constant that they all share."""
        return self._membership.T @ scores / max(self.nodes, 1)

    @cached_property
    def _idle(self) -> Tensor:
        return (self._slot_relation < 0).to(self.dtype)

    @cached_property
    def _slots_of_nodes(self) -> SparsePattern:
        slots = torch.arange(len(self._slot_node), device=self._slot_node.device)
        return SparsePattern(self._slot_node, slots, (self.nodes, len(slots)))

    @cached_property
    def _membership(self) -> Features:
        """Slots × relations. A busy slot counts for its relation in place of the idle slot."""
        busy = (self._slot_relation >= 0).nonzero().squeeze(1)
        first = self._slots_of_nodes.offsets[self._slot_node[busy]]
        has_idle = self._slot_relation[first] < 0
        relation = self._slot_relation[busy]
        rows = torch.cat([busy, first[has_idle]])
        matrix = SparseMatrix.from_entries(
            rows,
            torch.cat([relation, relation[has_idle]]),
            1 - 2 * self._idle[rows],
            (len(self._slot_node), self.relations),
        )
        return matrix.T.to_dense().T if self.relations <= _FEW_RELATIONS else matrix
