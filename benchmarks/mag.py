"""A generated graph with the types, sizes and skew of ogbn-mag. It is made once, and cached.

    PYTHONPATH=benchmarks hetlab train --config-dir benchmarks/conf dataset=mag_like depth=2

`dataset.scale=0.1` gives a tenth of the nodes and edges. Run by itself, this prints the degrees.
"""

import argparse
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from hetlab.data.cache import file_digest
from hetlab.data.module import Reader
from hetlab.data.prepare import add_reverse
from hetlab.settings import Positive

NODES = {"paper": 736_389, "author": 1_134_649, "institution": 8_740, "field_of_study": 59_965}
RELATIONS = {
    # Edges, and the spread of the log degrees of senders and of receivers. The spreads are chosen
    # to give heavy tails, not fitted to the real graph.
    ("author", "affiliated_with", "institution"): (1_043_998, 0.3, 1.8),
    ("author", "writes", "paper"): (7_145_660, 1.2, 1.3),
    ("paper", "cites", "paper"): (5_416_271, 0.9, 1.4),
    ("paper", "has_topic", "field_of_study"): (7_505_078, 0.1, 2.6),
}
PARTS = {"train_mask": 629_571, "val_mask": 64_879, "test_mask": 41_939}
FEATURES, CLASSES = 128, 349
LOYALTY = 0.5
"""The share of edges that are drawn among the receivers of the sender's class."""


class MagLike(Reader):
    """Every node has a class. It shows weakly in a paper's features, and in half of the edges."""

    def __init__(self, scale: Positive = 1, split: Literal["default", "random"] = "default"):
        super().__init__(split)
        self.scale = float(scale)

    def inputs(self):
        return [self.scale, file_digest(Path(__file__))]

    def read(self):
        from torch_geometric.data import HeteroData

        random, data = np.random.default_rng(0), HeteroData()
        shares = 1 / (np.arange(CLASSES) + 10)
        classes = {}
        for name, count in NODES.items():
            data[name].num_nodes = count = max(round(count * self.scale), 1)
            classes[name] = random.choice(CLASSES, count, p=shares / shares.sum())
        for relation, (size, *spreads) in RELATIONS.items():
            ends = classes[relation[0]], classes[relation[2]]
            data[relation].edge_index = _edges(*ends, round(size * self.scale), *spreads, random)
            add_reverse(data, relation)

        papers, labels = data["paper"], torch.from_numpy(classes["paper"])
        centres = torch.from_numpy(0.25 * random.standard_normal((CLASSES, FEATURES), np.float32))
        noise = torch.from_numpy(random.standard_normal((len(labels), FEATURES), np.float32))
        papers.x, papers.y = noise.add_(centres[labels]), labels
        data.classes = [str(number) for number in range(CLASSES)]
        ends = np.cumsum(list(PARTS.values())) * len(labels) // NODES["paper"]
        parts = np.searchsorted(ends, random.permutation(len(labels)), side="right")
        for part, key in enumerate(PARTS):
            papers[key] = torch.from_numpy(parts == part)
        return data


def _edges(senders, receivers, size, sender_spread, receiver_spread, random):
    """Edges in the order of their senders, between two types given by their nodes' classes."""
    sender = np.repeat(np.arange(len(senders)), _degrees(len(senders), size, sender_spread, random))
    # A place for each edge that a receiver is to get, with those of one class side by side.
    by_class = np.argsort(receivers, kind="stable")
    places = np.repeat(by_class, _degrees(len(receivers), size, receiver_spread, random))
    bounds = np.searchsorted(receivers[places], np.arange(CLASSES + 1))
    start, length = bounds[senders][sender], np.diff(bounds)[senders][sender]
    strays = (random.random(size) > LOYALTY) | (length == 0)
    start[strays], length[strays] = 0, size
    receiver = places[start + (random.random(size) * length).astype(np.int64)]
    return torch.from_numpy(np.stack([sender, receiver]))


def _degrees(nodes, edges, spread, random):
    weights = random.lognormal(0, spread, nodes)
    return random.multinomial(edges, weights / weights.sum())


def main():
    from measuring import print_header, print_row

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    graph = MagLike(parser.parse_args().scale).graph
    print_header("relation", "edges", "median in-degree", "largest")
    for k, (relation, edges) in enumerate(zip(graph.schema.relations, graph.edges, strict=True)):
        degrees = edges[1].bincount(minlength=graph.count(relation.receiver))
        figures = edges.shape[1], int(degrees.median()), int(degrees.max())
        print_row(graph.schema.relation_label(k), *(f"{each:,}" for each in figures))


if __name__ == "__main__":
    main()
