"""Random graphs of extreme shapes. Nothing in hetlab is tuned to them."""

import torch
from torch_geometric.data import HeteroData

from hetlab.data.module import Reader
from hetlab.data.prepare import add_reverse


def _ordinary(width=32, scale=1):
    counts = [4000 * scale, 5000 * scale, 1000 * scale]
    return counts, width, [(1, 0, 20_000 * scale), (2, 0, 10_000 * scale), (2, 1, 20_000 * scale)]


SHAPES = {
    # Nodes per type, features, and (sender, receiver, edges) of relations that also get a reverse.
    "ordinary": _ordinary(),
    "ordinary-x10": _ordinary(scale=10),
    "768-features": _ordinary(width=768),
    "200-relations": ([3000, 3000], 32, [(k % 2, 0, 500) for k in range(100)]),
    "30-types": (
        [1000] * 30,
        32,
        [(a, (a - 1) // 5, 2000) for a in range(1, 30)]
        + [(a, (7 * a + 3) % 30, 2000) for a in range(30)],
    ),
    # Half a million edges go into one node, and as many come out of it.
    "hub": ([2000, 1, 100_000], 32, [(2, 1, 500_000), (1, 0, 2000), (2, 0, 10_000)]),
}
CASES = {name: (name, []) for name in SHAPES if name != "ordinary-x10"} | {
    "hidden-16": ("ordinary", ["model.hidden=16"]),
    "hidden-256": ("ordinary", ["model.hidden=256"]),
    "depth-20": ("ordinary", ["depth=20"]),
}


class Shape(Reader):
    def __init__(self, name):
        super().__init__()
        self.counts, self.width, self.relations = SHAPES[name]

    def read(self):
        torch.manual_seed(0)
        data = HeteroData()
        for node_type, count in enumerate(self.counts):
            data[f"t{node_type}"].x = torch.randn(count, self.width)
        for k, (sender, receiver, size) in enumerate(self.relations):
            skewed = (torch.rand(size) ** 2 * self.counts[sender]).long()
            edges = torch.stack([skewed, torch.randint(self.counts[receiver], (size,))])
            relation = f"t{sender}", f"r{k}", f"t{receiver}"
            data[relation].edge_index = edges
            add_reverse(data, relation)
        target = data["t0"]
        target.y = torch.randint(4, (self.counts[0],))
        for part, key in enumerate(["train_mask", "val_mask", "test_mask"]):
            target[key] = torch.arange(self.counts[0]) % 3 == part
        return data
