"""Recognising the relations that hold each other's edges the other way round."""

import hashlib
from collections.abc import Hashable, Mapping
from typing import TypeVar

from torch import Tensor

Node = TypeVar("Node", bound=Hashable)
Key = tuple[Node, str, Node]
"""Sender, name, receiver."""


def reverse_of(relation: Key[Node]) -> Key[Node]:
    sender, name, receiver = relation
    return receiver, f"rev_{name}", sender


def reverses(edges: Mapping[Key[Node], Tensor]) -> dict[Key[Node], Key[Node]]:
    """For each relation that has one, its reverse: by its name, or else by its edges.

    A symmetric relation is its own reverse.
    """
    found = {key: reverse_of(key) for key in edges if reverse_of(key) in edges}
    found |= {backward: forward for forward, backward in found.items()}
    waiting: dict[tuple[Node, Node, bytes], list[Key[Node]]] = {}
    for key in (key for key in edges if key not in found):
        sender, _, receiver = key
        forward = sender, receiver, _digest(edges[key])
        backward = receiver, sender, _digest(edges[key].flip(0))
        if forward == backward:
            found[key] = key
        elif waiting.get(backward):
            found[key] = waiting[backward].pop(0)
            found[found[key]] = key
        else:
            waiting.setdefault(forward, []).append(key)
    return found


def _digest(edges: Tensor) -> bytes:
    pairs = (edges[0].long() << 32 | edges[1].long()).unique()
    return hashlib.sha256(pairs.cpu().numpy().data).digest()
