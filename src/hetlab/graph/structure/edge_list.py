"""The edges of all relations in one list, over one numbering of the nodes of several types."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from hetlab.graph.schema import Schema, Types
from hetlab.ops import SparsePattern
from hetlab.ops.caching import cached_property


@dataclass(frozen=True, eq=False)
class EdgeList:
    """PyG's `edge_index`, `edge_type` and `edge_weight`, with the number of values of each."""

    sender: Tensor
    relation: Tensor
    receiver: Tensor
    weight: Tensor | None = None
    num_senders: int = 0
    num_relations: int = 0
    num_receivers: int = 0

    @classmethod
    def among(
        cls, schema: Schema, edges: Sequence[Tensor], node_types: Types, device: torch.device
    ) -> EdgeList:
        *starts, nodes = schema.starts(node_types)
        start, relations = (
            dict(zip(node_types, starts, strict=True)),
            schema.relations_among(node_types),
        )
        parts = [torch.zeros(3, 0, dtype=torch.long, device=device)]
        for position, k in enumerate(relations):
            relation, (sender, receiver) = schema.relations[k], edges[k]
            ends = sender + start[relation.sender], receiver + start[relation.receiver]
            parts.append(torch.stack([ends[0], torch.full_like(sender, position), ends[1]]))
        sender, relation_of_edge, receiver = torch.cat(parts, dim=1)
        return cls(sender, relation_of_edge, receiver, None, nodes, len(relations), nodes)

    def apply(self, change: Callable[[Tensor], Tensor]) -> EdgeList:
        """The list with each of its columns changed in the same way."""
        columns = {name: x for name, x in vars(self).items() if isinstance(x, Tensor)}
        return replace(self, **{name: change(x) for name, x in columns.items()})  # type: ignore[arg-type]

    def with_self_loops(self, nodes: Tensor) -> EdgeList:
        """The loops form a relation of their own, the last, and have the weight 1."""
        return replace(
            self,
            sender=torch.cat([self.sender, nodes]),
            relation=F.pad(self.relation, (0, len(nodes)), value=self.num_relations),
            receiver=torch.cat([self.receiver, nodes]),
            weight=None if self.weight is None else F.pad(self.weight, (0, len(nodes)), value=1),
            num_relations=self.num_relations + 1,
        )

    @cached_property
    def pattern(self) -> SparsePattern:
        """Receivers × senders, for a list that is sorted by receiver."""
        return SparsePattern(self.receiver, self.sender, (self.num_receivers, self.num_senders))


def distinct_pairs(major: Tensor, minor: Tensor, minors: int) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct pairs in sorted order, as two columns, and which of them each given pair is."""
    stride = max(minors, 1)
    keys, which = (major * stride + minor).unique(return_inverse=True)
    return keys // stride, keys % stride, which
