"""What a model needs to know of a graph before it sees one."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from typing import Any, Literal

TaskName = Literal["multiclass", "multilabel", "regression"]
Types = tuple[int, ...]
"""Positions in `Schema.node_types`."""


@dataclass(frozen=True)
class NodeType:
    name: str
    count: int
    width: int
    """The number of feature columns; 0 for a featureless type."""
    feature_columns: tuple[str, ...] = ()
    """For each feature, the user's column that it came from. Empty where there are no names."""
    context: int = 0
    """How many of its last nodes are only there as neighbours, and get no row of predictions."""


@dataclass(frozen=True)
class Relation:
    """Messages flow from sender to receiver. Both are positions in `Schema.node_types`."""

    sender: int
    name: str
    receiver: int


@dataclass(frozen=True)
class Schema:
    """Types and relations are known by position, since their names are the user's text."""

    node_types: tuple[NodeType, ...]
    relations: tuple[Relation, ...]
    target: int
    task: TaskName
    classes: tuple[str, ...]
    encoding: dict[str, Any] = field(default_factory=dict)
    """What the reader fitted, as JSON values, so that new files can be read in the same way."""
    extra_outputs: Types = ()
    """Node types beside the target whose states are asked of the encoder."""

    @property
    def output_types(self) -> Types:
        return tuple(sorted({self.target, *self.extra_outputs}))

    def starts(self, node_types: Sequence[int] | None = None) -> list[int]:
        """With the nodes of these types, or of all, in a row: where each starts, then the end."""
        chosen = range(len(self.node_types)) if node_types is None else node_types
        return list(accumulate((self.node_types[each].count for each in chosen), initial=0))

    @property
    def featureless(self) -> bool:
        return not any(node_type.width for node_type in self.node_types)

    def relations_among(self, node_types: Collection[int]) -> list[int]:
        """The relations that have both ends in these node types."""
        ends = ({relation.sender, relation.receiver} for relation in self.relations)
        return [k for k, both in enumerate(ends) if both.issubset(node_types)]

    def incoming(self, receiver: int) -> list[int]:
        """The relations that bring messages to a node type."""
        return [k for k, relation in enumerate(self.relations) if relation.receiver == receiver]

    def senders(self, receiver: int) -> list[int]:
        """The node types that send messages to a node type."""
        return sorted({self.relations[k].sender for k in self.incoming(receiver)})

    def reach(self, layers: int, *, cumulative: bool) -> list[list[int]]:
        """For the input and each layer, the node types whose state there can affect the output.

        With `cumulative`, a layer also reads the previous state of the types that it updates.
        """
        needed = [list(self.output_types)]
        for _ in range(layers):
            senders = {sender for receiver in needed[0] for sender in self.senders(receiver)}
            needed.insert(0, sorted(senders.union(needed[0]) if cumulative else senders))
        return needed

    @property
    def radius(self) -> int:
        """How many steps a message takes to the target from the farthest type that can send one."""
        heard = self.reach(len(self.node_types), cumulative=True)
        return len({len(node_types) for node_types in heard}) - 1

    def relation_label(self, index: int) -> str:
        relation = self.relations[index]
        sender, receiver = self.node_types[relation.sender], self.node_types[relation.receiver]
        return f"{sender.name} -[{relation.name}]-> {receiver.name}"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Schema:
        node_types = (
            NodeType(**entry | {"feature_columns": tuple(entry["feature_columns"])})
            for entry in stored["node_types"]
        )
        relations = tuple(Relation(**entry) for entry in stored["relations"])
        task = stored["target"], stored["task"], tuple(stored["classes"])
        outputs = tuple(stored["extra_outputs"])
        return cls(tuple(node_types), relations, *task, stored["encoding"], outputs)
