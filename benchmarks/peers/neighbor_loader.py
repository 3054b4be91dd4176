"""Sampled HetGTAN on PyG's NeighborLoader. It needs pyg-lib, and nothing of hetlab's.

benchmarks/sampled.py runs this with a file of the graph and settings, and reads the JSON printed.
"""

import json
import statistics
import sys
import time
from itertools import islice, pairwise

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.data import HeteroData
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import WITH_PYG_LIB
from torch_geometric.utils import softmax, trim_to_layer


class Attention(MessagePassing):
    """Eq. 11 and 12 for one relation, on each batch's own edges."""

    def __init__(self, hidden):
        super().__init__(aggr="sum")
        self.left, self.right = (nn.Parameter(torch.zeros(hidden)) for _ in range(2))

    def forward(self, h, own, edges):
        (sender, receiver), left = edges, own @ self.left
        scores = torch.cat([left[receiver] + (h @ self.right)[sender], left + own @ self.right])
        groups = torch.cat([receiver, torch.arange(len(own))])
        alpha = softmax(F.leaky_relu(scores, 0.2), groups, num_nodes=len(own))[:, None]
        edge, loop = alpha.split([len(sender), len(own)])
        return F.elu(self.propagate(edges, x=(h, own), alpha=edge) + loop * own)

    def message(self, x_j, alpha):
        return alpha * x_j


class Layer(nn.Module):
    def __init__(self, data, hidden, wide):
        super().__init__()
        self.attend = nn.ModuleDict({name: Attention(hidden) for _, name, _ in data.edge_types})
        self.score = nn.ModuleDict(
            (a, nn.Sequential(nn.Linear(hidden, wide), nn.Tanh(), nn.Linear(wide, 1, bias=False)))
            for a in data.node_types
        )

    def forward(self, h, z, edges):
        out = {}
        for a in h:
            own = z[a][: len(h[a])]
            into = ((s, name, index) for (s, name, r), index in edges.items() if r == a)
            messages = [self.attend[name](h[s], own, index) for s, name, index in into]
            if len(messages) > 1:
                beta = torch.stack([self.score[a](each).mean() for each in messages]).softmax(0)
                messages = [sum(b * each for b, each in zip(beta, messages, strict=True))]
            out[a] = messages[0]
        return out


class HetGTAN(nn.Module):
    """With `trim`, each layer leaves out the hop that it no longer needs, as PyG advises."""

    def __init__(self, data, target, classes, settings, trim):
        super().__init__()
        hidden, self.target, self.trim = settings["hidden"], target, trim
        self.inputs = nn.ModuleDict(
            {a: nn.Linear(x.shape[1], hidden) for a, x in data.x_dict.items()}
        )
        self.layers = nn.ModuleList(
            Layer(data, hidden, settings["semantic_hidden"]) for _ in range(settings["layers"])
        )
        self.drop, self.output = nn.Dropout(settings["dropout"]), nn.Linear(hidden, classes)

    def forward(self, batch):
        z = h = {a: self.inputs[a](x).relu() for a, x in batch.x_dict.items()}
        edges = batch.edge_index_dict
        for number, layer in enumerate(self.layers):
            if self.trim:
                sizes = batch.num_sampled_nodes_dict, batch.num_sampled_edges_dict
                h, edges, _ = trim_to_layer(number, *sizes, h, edges)
            h = {a: self.drop(x) for a, x in layer(h, z, edges).items()}
        return self.output(h[self.target][: batch[self.target].batch_size])


def main():
    assert WITH_PYG_LIB, "NeighborLoader needs pyg-lib."
    given = torch.load(sys.argv[1], mmap=True)
    data, target = HeteroData(), given["target"]
    for a, x in given["x"].items():
        data[a].x = x
    for relation, edges in given["edges"].items():
        data[relation].edge_index = edges
    data[target].y = given["labels"]
    loader = NeighborLoader(
        data,
        given["fanout"],
        input_nodes=(target, given["train"]),
        batch_size=given["batch_size"],
        shuffle=True,
    )
    found = {}
    for name, trim in (("plain", False), ("trimmed", True)):
        model = HetGTAN(data, target, given["classes"], given["model"], trim)
        optimiser = torch.optim.Adam(model.parameters(), given["model"]["lr"], fused=True)
        marks = []
        for batch in islice(loader, given["steps"] + 1):
            optimiser.zero_grad()
            logits = model(batch)
            F.cross_entropy(logits, batch[target].y[: len(logits)]).backward()
            optimiser.step()
            marks.append(getattr(time, given["clock"])())
        found[name] = statistics.median(b - a for a, b in pairwise(marks)), batch.num_edges
    print(json.dumps(found))


if __name__ == "__main__":
    main()
