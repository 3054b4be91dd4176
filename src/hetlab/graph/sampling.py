"""Neighbour sampling per relation (Hamilton et al., "Inductive Representation Learning on Large
Graphs", 2017). Its cost follows the sample's size, whatever those of the graph and its hubs are.
"""

from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from hetlab.graph.adjacency import Adjacency, Edges, Slots, type_starts
from hetlab.graph.block import Block
from hetlab.graph.features import ranges
from hetlab.graph.graph import Graph

_STEPS = 8
"""A fan-out that must be lowered is a multiple of one over this."""


class Budget(NamedTuple):
    """What one hop may hold."""

    edges: int
    """The fan-out is lowered to keep within this, but not below 1."""
    slots: int
    """Nodes whose slots come after this many get no neighbours, unless they are seed nodes."""


def sample(
    graph: Graph,
    adjacency: Adjacency,
    seeds: Tensor,
    fanouts: Sequence[int],
    generator: Generator,
    budget: Budget | None = None,
) -> Block:
    """The distinct target nodes `seeds`, and a hop of neighbours for each fan-out.

    A node draws its neighbours once, when it is first met. Each of the k edges drawn from d gets
    the weight d / k, so a weighted sum over them is the whole sum in expectation.

    With a `budget`, a node draws a fan-out for each edge that led to it: the error of a hub that
    many nodes share would not average out.
    """
    nodes, none = seeds + type_starts(graph.schema)[graph.schema.target], seeds[:0]
    hops, sizes = [Edges(none, none, none, none.to(graph.dtype))], [(len(nodes), 0)]
    expanded, visits = 0, torch.ones_like(nodes)
    for fanout in fanouts:
        slots = adjacency.slots(nodes[expanded:])
        if budget is None:
            drawn = slots.degree.clamp(max=fanout)
        else:
            slots = Slots(*(each[: budget.slots] for each in slots)) if expanded else slots
            drawn = _shares(slots.degree, visits[slots.receiver], fanout, budget.edges)
        slot, place = _draw(slots, drawn, generator)
        weight = (slots.degree.to(graph.dtype) / drawn).index_select(0, slot)
        edges = adjacency.edges(slots, slot, place, weight)
        receiver, expanded = edges.receiver + expanded, len(nodes)
        nodes, sender = adjacency.renumbered(nodes, edges.sender)
        visits = torch.bincount(sender, minlength=len(nodes))[expanded:]
        hops.append(edges._replace(sender=sender, receiver=receiver))
        sizes.append((len(nodes), sizes[-1][1] + len(sender)))
    return Block(graph, nodes, Edges(*map(torch.cat, zip(*hops, strict=True))), sizes)


def _shares(degrees: Tensor, visits: Tensor, fanout: int, budget: int) -> Tensor:
    """How many edges each slot draws, at the largest fan-out that keeps within the budget."""

    def drawn(steps: int) -> Tensor:
        return (visits * (steps / _STEPS)).long().clamp_(min=1).minimum(degrees)

    tried = range(fanout * _STEPS + 1)
    return drawn(bisect(tried, budget, key=lambda steps: int(drawn(steps).sum())) - 1)


def _draw(slots: Slots, drawn: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
    """For each edge that is drawn, its slot and its place among the senders.

    A slot's d edges are laid in a ring, which is cut into k near-equal arcs from a random start,
    and each arc gives one. So no edge comes twice, and every edge has the chance k / d.
    """

    def below(ends: Tensor) -> Tensor:
        return torch.rand(len(ends), dtype=torch.float64, generator=generator).mul_(ends).long()

    slot, arc = ranges(torch.zeros_like(drawn), drawn)
    per_slot = slots.degree, drawn, slots.start, below(slots.degree)
    d, k, start, turn = (each.index_select(0, slot) for each in per_slot)
    first = arc * d // k
    return slot, (turn + first + below((arc + 1) * d // k - first)) % d + start
