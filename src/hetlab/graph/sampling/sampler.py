"""Neighbour sampling per relation (Hamilton et al., "Inductive Representation Learning on Large
Graphs", 2017). Its cost follows the sample's size, whatever those of the graph and its hubs are.
"""

from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from hetlab.graph.features import ranges
from hetlab.graph.graph import FullGraph
from hetlab.graph.sampling.adjacency import Adjacency, Segments
from hetlab.graph.sampling.block import Block
from hetlab.graph.structure.edge_list import EdgeList

_STEPS = 8
"""A fan-out that must be lowered is a multiple of one over this."""


class Budget(NamedTuple):
    """What one hop may hold."""

    edges: int
    """The fan-out is lowered to keep within this, but not below 1."""
    segments: int
    """Nodes whose segments come after this many get no neighbours, unless they are seed nodes."""


def sample(
    graph: FullGraph,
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
    nodes, none = seeds + graph.schema.starts()[graph.schema.target], seeds[:0]
    hops, sizes = [(none, none, none, none.to(graph.dtype))], [(len(nodes), 0)]
    expanded, visits = 0, torch.ones_like(nodes)
    for fanout in fanouts:
        segments = adjacency.segments(nodes[expanded:])
        if budget is None:
            drawn = segments.degree.clamp(max=fanout)
        else:
            segments = (
                Segments(*(each[: budget.segments] for each in segments)) if expanded else segments
            )
            drawn = _shares(segments.degree, visits[segments.receiver], fanout, budget.edges)
        segment, index = _draw(segments, drawn, generator)
        weight = (segments.degree.to(graph.dtype) / drawn).index_select(0, segment)
        edges = adjacency.edges(segments, segment, index, weight)
        receiver, expanded = edges.receiver + expanded, len(nodes)
        nodes, sender = adjacency.renumbered(nodes, edges.sender)
        visits = torch.bincount(sender, minlength=len(nodes))[expanded:]
        hops.append((sender, edges.relation, receiver, weight))
        sizes.append((len(nodes), sizes[-1][1] + len(sender)))
    sender, relation, receiver, weight = map(torch.cat, zip(*hops, strict=True))
    return Block(graph, nodes, EdgeList(sender, relation, receiver, weight), sizes)


def _shares(degrees: Tensor, visits: Tensor, fanout: int, budget: int) -> Tensor:
    """How many edges each segment draws, at the largest fan-out that keeps within the budget."""

    def drawn(steps: int) -> Tensor:
        return (visits * (steps / _STEPS)).long().clamp_(min=1).minimum(degrees)

    tried = range(fanout * _STEPS + 1)
    return drawn(bisect(tried, budget, key=lambda steps: int(drawn(steps).sum())) - 1)


def _draw(segments: Segments, drawn: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
    """For each edge that is drawn, its segment and its position among the senders.

    A segment's d edges are laid in a ring, which is cut into k near-equal arcs from a random start,
    and each arc gives one. So no edge comes twice, and every edge has the chance k / d.
    """

    def below(ends: Tensor) -> Tensor:
        return torch.rand(len(ends), dtype=torch.float64, generator=generator).mul_(ends).long()

    segment, arc = ranges(torch.zeros_like(drawn), drawn)
    per_segment = segments.degree, drawn, segments.start, below(segments.degree)
    d, k, start, turn = (each.index_select(0, segment) for each in per_segment)
    first = arc * d // k
    return segment, (turn + first + below((arc + 1) * d // k - first)) % d + start
