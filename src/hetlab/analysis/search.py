"""Finding the few causes that matter among many, when each trial costs a forward pass."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

Cause = TypeVar("Cause")

EXHAUSTIVE = 100
_GROUPS = 32


def strongest(
    causes: Sequence[Cause], effect: Callable[[Sequence[Cause]], float], top: int
) -> list[tuple[Cause, float]]:
    """The `top` causes by the size of their effect, each measured alone.

    Up to `EXHAUSTIVE` causes are all tried. More are tried in groups, and the strongest group is
    halved down to one cause, `top` times: about 32 + 2 top log₂(causes / 32) trials. That can miss
    a cause whose effect others in its group cancel.
    """
    count = len(causes)
    parts = count if count <= EXHAUSTIVE else _GROUPS
    groups = [range(count * k // parts, count * (k + 1) // parts) for k in range(parts)]
    measured = cache(lambda group: effect(causes[group.start : group.stop]))

    def strength(group: range) -> float:
        return abs(measured(group))

    for _ in range(top):
        group = max((each for each in groups if len(each) > 1), key=strength, default=range(0))
        while len(group) > 1:
            halves = [group[: len(group) // 2], group[len(group) // 2 :]]
            groups.remove(group)
            groups += halves
            group = max(halves, key=strength)
    singles = sorted((each for each in groups if len(each) == 1), key=strength, reverse=True)
    return [(causes[each.start], measured(each)) for each in singles[:top] if measured(each)]
