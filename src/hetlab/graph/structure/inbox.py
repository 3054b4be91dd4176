"""All edges into one node type as one sparse matrix, however many relations they belong to."""

from collections.abc import Mapping
from itertools import accumulate

import torch
from torch import Tensor

from hetlab.graph.graph import Graph
from hetlab.ops import Features, SparseMatrix, SparsePattern
from hetlab.ops.caching import cached_property
from hetlab.ops.precision import full_precision

_FEW_RELATIONS = 8
"""Up to this many, a dense rows × relations matrix is smaller and faster than a sparse one."""


class Inbox:
    """The adjacency matrices of all relations k into one node type, with self-loops, stacked.

    A row of `pattern` gives one message h_{u,k}: it has an entry for each neighbour of u, and one
    for u itself. Every relation in which a node has no neighbour would bring it the same message,
    its own state, so these share one idle row. Work therefore grows with edges + nodes, and not
    with nodes × relations. In a sample, an entry counts for the `entry_weights` edges that it
    stands for, so that the node keeps the share that it has in the whole graph.

    Args:
        graph: A whole graph or a block. Use `graph.derived(Inbox, receiver)` to build it once.
        receiver: The node type.
        pooled: Give each node one row, with all its edges and a self-loop for each relation.

    Shapes:
        `stack` gives (senders + receivers) × hidden, `mean @` that gives messages × hidden, and
        `combine` takes those and a weight for each relation, and gives receivers × hidden.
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
        sizes = node.new_tensor([part.shape[1] for part in edges])
        relation = torch.repeat_interleave(sizes, output_size=len(node))
        start = node.new_tensor([start_of[graph.schema.relations[k].sender] for k in incoming])
        column += start[relation]

        if pooled:
            self._row_node = torch.arange(self.nodes, device=graph.device)
            pairs = torch.arange(self.nodes * self.relations, device=graph.device)
            own_node, own_relation = pairs // self.relations, pairs % self.relations
            row, own_row = node, own_node
        else:
            row = self._assign_rows(node, relation)
            own_row = torch.arange(len(self._row_node), device=graph.device)
            # An idle row's single entry gets all the attention, under any relation's scores.
            own_node, own_relation = self._row_node, self._row_relation.clamp(min=0)

        self.pattern, order = SparsePattern.sorting(
            torch.cat([row, own_row]),
            torch.cat([column, self._own_start + own_node]),
            (len(self._row_node), self._own_start + self.nodes),
        )
        self._entry_relation = torch.cat([relation, own_relation])[order]
        self.entry_weights = None
        if weights := graph.edge_weights:
            own = torch.ones_like(own_row, dtype=self.dtype)
            self.entry_weights = torch.cat([*(weights[k] for k in incoming), own])[order]

    def _assign_rows(self, node: Tensor, relation: Tensor) -> Tensor:
        """Number the rows by node, each node's idle one (relation -1) first."""
        stride = self.relations + 1
        busy, row = (node * stride + relation + 1).unique(return_inverse=True)
        has_idle = torch.bincount(busy // stride, minlength=self.nodes) < self.relations
        keys = torch.cat([busy, has_idle.nonzero().squeeze(1) * stride]).sort().values
        self._row_node, self._row_relation = keys // stride, keys % stride - 1
        return row + has_idle.cumsum(0)[node]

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
        receiver = self._own_start + self._row_node[self.pattern.rows]
        return (
            2 * receiver * self.relations + self._entry_relation,
            (2 * self.pattern.columns + 1) * self.relations + self._entry_relation,
        )

    @full_precision
    def combine(self, messages: Tensor, weights: Tensor) -> Tensor:
        """Σ_k weights[k] h_{u,k} for each node, where the weights sum to 1."""
        row_weights = self._membership @ weights + self._idle
        return SparseMatrix(self._rows_of_nodes, row_weights) @ messages

    @full_precision
    def relation_means(self, scores: Tensor) -> Tensor:
        """Each relation's mean score over all nodes, up to a constant that they all share."""
        return self._membership.T @ scores / max(self.nodes, 1)

    @cached_property
    def _idle(self) -> Tensor:
        return (self._row_relation < 0).to(self.dtype)

    @cached_property
    def _rows_of_nodes(self) -> SparsePattern:
        rows = torch.arange(len(self._row_node), device=self._row_node.device)
        return SparsePattern(self._row_node, rows, (self.nodes, len(rows)))

    @cached_property
    def _membership(self) -> Features:
        """Rows × relations. A busy row counts for its relation in place of the idle row."""
        busy = (self._row_relation >= 0).nonzero().squeeze(1)
        first = self._rows_of_nodes.offsets[self._row_node[busy]]
        has_idle = self._row_relation[first] < 0
        relation = self._row_relation[busy]
        rows = torch.cat([busy, first[has_idle]])
        matrix = SparseMatrix.from_entries(
            rows,
            torch.cat([relation, relation[has_idle]]),
            1 - 2 * self._idle[rows],
            (len(self._row_node), self.relations),
        )
        return matrix.T.to_dense().T if self.relations <= _FEW_RELATIONS else matrix
