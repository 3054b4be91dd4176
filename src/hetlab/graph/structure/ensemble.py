"""The normalised adjacencies Â_r of all relations, which EMR-GNN mixes."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from hetlab.graph.graph import Graph
from hetlab.graph.schema import Types
from hetlab.graph.structure.edge_list import EdgeList, distinct_pairs
from hetlab.ops import SparseMatrix, SparsePattern, edge_dot
from hetlab.ops.caching import cached_property

Normalisation = Literal["symmetric", "row", "walk"]
Scaling = Literal["none", "edges", "chance"]


class RelationStack:
    """The Â_r, stacked: a row for each node u and relation r in which it has neighbours.

    `neighbours @ z` holds Σ_v Â_{r,uv} z_v in each such row. Both steps of a layer are sums
    over that one product, so nothing grows with nodes × relations.

    symmetric: D̃⁻½ (A + I) D̃⁻½ of the undirected relation, as in the paper.
    row: D⁻¹A, as in its authors' code. A node's row is zero in a relation that it lacks.
    walk: D⁻¹A, which a node with d neighbours in relation r weighs by μ_r √d, rescaled to sum to
        1 over its relations. Without the √d, a lone neighbour makes a node so like itself that
        even a random relation, if sparse, measures as smooth.
    """

    def __init__(self, graph: Graph, node_types: Types, adjacency: Normalisation) -> None:
        edges = graph.edge_list(node_types)
        if adjacency == "symmetric":
            edges = _undirected(edges)
        self.adjacency = adjacency
        self.nodes, self.relations = edges.num_senders, edges.num_relations
        self.edge_counts = torch.bincount(edges.relation, minlength=self.relations)
        node, self._relation, row = distinct_pairs(edges.receiver, edges.relation, self.relations)
        rows = torch.arange(len(node), device=graph.device)
        self._rows_of_nodes = SparsePattern(node, rows, (self.nodes, len(rows)))

        degree = torch.bincount(row, minlength=len(rows)).to(graph.dtype)
        if adjacency == "symmetric":
            far = distinct_pairs(edges.sender, edges.relation, self.relations)[2]
            weights = ((degree[row] + 1) * (degree[far] + 1)).rsqrt()
            self._laplacian_diagonal = degree / (degree + 1)
        else:
            weights, self._evidence = degree[row].reciprocal(), degree.sqrt()
        self.neighbours = SparseMatrix.from_entries(
            row, edges.sender, weights, (len(rows), self.nodes)
        )

    def mix(self, z: Tensor, messages: Tensor, mu: Tensor) -> Tensor:
        """Σ_r μ_r Â_r Z, given `messages = neighbours @ z`."""
        by_node, weights = self._rows_of_nodes, mu.index_select(0, self._relation)
        if self.adjacency == "row":
            return SparseMatrix(by_node, weights) @ messages
        if self.adjacency == "symmetric":
            own = 1 - by_node.row_sum(weights * self._laplacian_diagonal)
            return (SparseMatrix(by_node, weights) @ messages).addcmul(own[:, None], z)
        # A node still hears its neighbours when all of its relations have a coefficient of 0.
        weights = weights.clamp(min=1e-4 / self.relations) * self._evidence
        weights /= by_node.row_sum(weights).index_select(0, by_node.rows)
        mixed = SparseMatrix(by_node, weights) @ messages
        return mixed if self._isolated is None else mixed.addcmul(self._isolated, z)

    def roughness(self, z: Tensor, messages: Tensor, scaling: Scaling) -> Tensor:
        """s_r = tr(Zᵀ L_r Z), which for D⁻¹A is taken to be ½ Σ_uv Â_{r,uv} ‖z_u − z_v‖².

        edges: divided by the relation's number of edges.
        chance: with each end of the relation centred, and divided by its expected value if the
        edges were rewired at random. Noise then scores 1, and perfect agreement 0.
        """
        squares = torch.linalg.vector_norm(z, dim=1).square()
        products = self._by_relation(edge_dot(self._rows_of_nodes, z, messages))
        if self.adjacency == "symmetric" and scaling != "chance":
            own = squares.index_select(0, self._rows_of_nodes.rows) * self._laplacian_diagonal
            energy = self._by_relation(own)
        else:
            energy = self._by_end(squares).mean(0)
        if scaling == "chance":
            mass = self._mass
            totals = (self._ends @ z).double().unflatten(0, (2, -1))
            spread = energy - totals.square().sum(2).mean(0) / mass
            covariance = products - totals.prod(0).sum(1) / mass
            # Ends that hardly vary say nothing about each other, and rounding must not decide.
            s = 1 - covariance / (spread + 1e-3 * energy + 1e-30)
        else:
            s = (energy - products) / (self.edge_counts.clamp(min=1) if scaling == "edges" else 1)
        # Nothing is smoother than a relation without edges, which would take all the weight.
        return s.where(self.edge_counts > 0, s.max())

    def _by_relation(self, values: Tensor) -> Tensor:
        """Sums over rows, in double precision since they are long and then subtracted."""
        totals = values.new_zeros(self.relations, dtype=torch.float64)
        return totals.scatter_add_(0, self._relation, values.double())

    def _by_end(self, values: Tensor) -> Tensor:
        ends = self._ends
        weighted = ends.values * values.index_select(0, ends.pattern.columns)
        return ends.pattern.row_sum(weighted.double()).view(2, -1)

    @cached_property
    def _isolated(self) -> Tensor | None:
        """Nodes × 1: whether a walk stays where it is, for lack of neighbours. None if never."""
        isolated = self._rows_of_nodes.row_sizes == 0
        return isolated[:, None].to(self._evidence) if isolated.any() else None

    @cached_property
    def _mass(self) -> Tensor:
        """Σ_uv Â_{r,uv}, kept above zero."""
        return self._by_relation(self.neighbours.pattern.row_sum(self.neighbours.values)) + 1e-30

    @cached_property
    def _ends(self) -> SparseMatrix:
        """2·relations × nodes: each node's total weight in Â_r as a receiver, then as a sender."""
        row, sender = self.neighbours.pattern.rows, self.neighbours.pattern.columns
        relation, weights = self._relation[row], self.neighbours.values
        rows, columns, entry = distinct_pairs(
            torch.cat([relation, self.relations + relation]),
            torch.cat([self._rows_of_nodes.rows[row], sender]),
            self.nodes,
        )
        totals = weights.new_zeros(len(rows)).scatter_add_(0, entry, weights.repeat(2))
        return SparseMatrix(SparsePattern(rows, columns, (2 * self.relations, self.nodes)), totals)


def _undirected(edges: EdgeList) -> EdgeList:
    """A_{r,uv} = 1 if relation r links u and v, in either direction and however often."""
    nodes = edges.num_senders
    rows = torch.cat([edges.receiver, edges.sender]) + edges.relation.repeat(2) * nodes
    rows, sender, _ = distinct_pairs(rows, torch.cat([edges.sender, edges.receiver]), nodes)
    return replace(edges, sender=sender, relation=rows // nodes, receiver=rows % nodes)
