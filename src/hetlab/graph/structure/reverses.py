"""Recognising the relations that hold each other's edges the other way round."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence

from torch import Tensor


def pair_reverses(
    ends: Sequence[tuple[Hashable, Hashable]], edges: Sequence[Tensor], declared: Mapping[int, int]
) -> tuple[int | None, ...]:
    """Each relation's reverse: the `declared` one, or else one that has the same pairs of nodes.

    `ends` has each relation's sending and receiving type.
    """
    found = {**declared, **{backward: forward for forward, backward in declared.items()}}
    unpaired = {k: each for k, each in enumerate(ends) if k not in found}
    directions = set(unpaired.values())
    waiting: dict[tuple[Hashable, Hashable, bytes], list[int]] = {}
    for k, (sender, receiver) in unpaired.items():
        if (receiver, sender) not in directions:
            continue
        forward = sender, receiver, _digest(edges[k])
        backward = receiver, sender, _digest(edges[k].flip(0))
        if forward == backward:
            found[k] = k
        elif waiting.get(backward):
            found[k] = waiting[backward].pop(0)
            found[found[k]] = k
        else:
            waiting.setdefault(forward, []).append(k)
    return tuple(map(found.get, range(len(ends))))


def _digest(edges: Tensor) -> bytes:
    pairs = (edges[0].long() << 32 | edges[1].long()).unique()
    return hashlib.sha256(pairs.cpu().numpy().data).digest()
