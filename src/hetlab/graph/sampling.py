"""Neighbour sampling per relation (Hamilton et al., "Inductive Representation Learning on Large
Graphs", 2017). Its cost follows the sample's size, whatever those of the graph and its hubs are.
"""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from hetlab.graph.adjacency import Adjacency, Edges, Slots, type_starts
from hetlab.graph.block import Block
from hetlab.graph.features import ranges
from hetlab.graph.graph import Graph


def sample(
    graph: Graph,
    adjacency: Adjacency,
    seeds: Tensor,
    fanouts: Sequence[int],
    generator: Generator,
    hop_edges: int | None = None,
) -> Block:
    """The distinct target nodes `seeds`, and a hop of neighbours for each fan-out.

    A node draws its neighbours once, when it is first met. Each of the k edges drawn from d gets
    the weight d / k, so a weighted sum over them is the whole sum in expectation. A hop that would
    have more than `hop_edges` edges lowers its fan-out.
    """
    nodes, none = seeds + type_starts(graph.schema)[graph.schema.target], seeds[:0]
    hops, sizes = [Edges(none, none, none, none.to(graph.dtype))], [(len(nodes), 0)]
    expanded = 0
    for fanout in fanouts:
        slots = adjacency.slots(nodes[expanded:])
        if hop_edges is not None:
            slots, fanout = _fitted(slots, fanout, hop_edges)
        drawn = slots.degree.clamp(max=fanout)
        slot, place = ranges(slots.start, drawn)
        crowded = (slots.degree > fanout).nonzero().squeeze(1)
        if len(crowded):
            chosen = _subsets(slots.degree[crowded], fanout, generator) + slots.start[crowded]
            place[drawn.cumsum(0)[crowded] - torch.arange(fanout, 0, -1)[:, None]] = chosen
        weight = (slots.degree.to(graph.dtype) / drawn).index_select(0, slot)
        edges = adjacency.edges(slots, slot, place, weight)
        receiver, expanded = edges.receiver + expanded, len(nodes)
        nodes, sender = adjacency.renumbered(nodes, edges.sender)
        hops.append(edges._replace(sender=sender, receiver=receiver))
        sizes.append((len(nodes), sizes[-1][1] + len(sender)))
    return Block(graph, nodes, Edges(*map(torch.cat, zip(*hops, strict=True))), sizes)


def _fitted(slots: Slots, fanout: int, edges: int) -> tuple[Slots, int]:
    """The largest fan-out that stays within `edges`. If even 1 is too much, the last slots go."""
    while fanout > 1 and slots.degree.clamp(max=fanout).sum() > edges:
        fanout -= 1
    return Slots(*(each[:edges] for each in slots)), fanout


def _subsets(sizes: Tensor, count: int, generator: Generator) -> Tensor:
    """A column for each size, with `count` distinct numbers below it, all subsets equally likely.

    Floyd's algorithm: step j draws from 0 to size − count + j, and takes that end upon a repeat.
    """
    ends = sizes - count + torch.arange(count)[:, None]
    chosen = torch.rand(ends.shape, dtype=torch.float64, generator=generator).mul_(ends + 1).long()
    for step in range(1, count):
        chosen[step] = ends[step].where((chosen[:step] == chosen[step]).any(0), chosen[step])
    return chosen
