"""HetGTAN and HetGTCN on PyG's message passing, as the baseline for speed.

    python benchmarks/plain.py model=hetgtan dataset=dblp

Features are dense, every node type is updated in every layer, and there is no trainer. The last
line printed is the median time of an epoch (training step and evaluation pass) in milliseconds.
"""

import statistics
import sys
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import degree, softmax

from hetlab.config.build import instantiate
from hetlab.config.compose import compose
from hetlab.graph import Split

EPOCHS, WARM_UP = 8, 2


class TreeAttention(MessagePassing):
    """Eq. 11 and 12 for one relation."""

    def __init__(self, edges, senders, receivers, hidden):
        super().__init__(aggr="sum")
        self.edges = edges
        self.groups = torch.cat([edges[1], torch.arange(receivers)])
        self.left, self.right = (nn.Parameter(torch.zeros(hidden)) for _ in range(2))

    def forward(self, h, z):
        own = z @ self.left
        scores = torch.cat(
            [own[self.edges[1]] + (h @ self.right)[self.edges[0]], own + z @ self.right]
        )
        alpha = softmax(F.leaky_relu(scores, 0.2), self.groups, num_nodes=len(z))[:, None]
        edge, loop = alpha.split([self.edges.shape[1], len(z)])
        return F.elu(self.propagate(self.edges, x=(h, z), alpha=edge) + loop * z)

    def message(self, x_j, alpha):
        return alpha * x_j


class TreeConvolution(nn.Module):
    """Eq. 7 for one relation."""

    def __init__(self, edges, senders, receivers, hidden):
        super().__init__()
        self.share = 1 / (degree(edges[1], receivers)[:, None] + 1)
        self.matrix = torch.sparse_coo_tensor(
            edges.flip(0), self.share[edges[1], 0], (receivers, senders), check_invariants=False
        ).coalesce()

    def forward(self, h, z):
        return self.matrix @ h + self.share * z


class Layer(nn.Module):
    def __init__(self, graph, settings):
        super().__init__()
        self.schema, hidden = graph.schema, settings["hidden"]
        kind = {"hetgtan": TreeAttention, "hetgtcn": TreeConvolution}[settings["name"]]
        self.convolutions = nn.ModuleList(
            kind(edges, graph.count(relation.sender), graph.count(relation.receiver), hidden)
            for relation, edges in zip(graph.schema.relations, graph.edges, strict=True)
        )
        wide = settings["semantic_hidden"]
        self.scorers = nn.ModuleList(
            nn.Sequential(nn.Linear(hidden, wide), nn.Tanh(), nn.Linear(wide, 1, bias=False))
            for _ in graph.features
        )

    def forward(self, h, z):
        inboxes = [[] for _ in z]
        for relation, convolve in zip(self.schema.relations, self.convolutions, strict=True):
            inboxes[relation.receiver].append(convolve(h[relation.sender], z[relation.receiver]))
        return list(map(self.aggregate, inboxes, z, self.scorers))

    @staticmethod
    def aggregate(messages, own, score):
        if len(messages) < 2:
            return messages[0] if messages else own
        beta = torch.stack([score(message).mean() for message in messages]).softmax(0)
        return sum(weight * message for weight, message in zip(beta, messages, strict=True))


class Network(nn.Module):
    def __init__(self, graph, settings):
        super().__init__()
        self.settings, self.target = settings, graph.schema.target
        self.features = [
            torch.ones(graph.count(index), 1) if x is None else x.to_dense()
            for index, x in enumerate(graph.features)
        ]
        hidden = settings["hidden"]
        self.inputs = nn.ModuleList(nn.Linear(x.shape[1], hidden) for x in self.features)
        self.layers = nn.ModuleList(Layer(graph, settings) for _ in range(settings["layers"]))
        self.output = nn.Linear(hidden, len(graph.schema.classes))

    def drop(self, x, setting):
        return F.dropout(x, self.settings[setting], self.training)

    def forward(self):
        z = h = [
            self.drop(project(self.drop(x, "feature_dropout")).relu(), "projection_dropout")
            for project, x in zip(self.inputs, self.features, strict=True)
        ]
        for layer in self.layers:
            h = [self.drop(state, "dropout") for state in layer(h, z)]
        return self.output(h[self.target])


def epoch_milliseconds(overrides):
    settings = compose(overrides)
    graph = instantiate("dataset", settings["dataset"]).graph
    network = Network(graph, settings["model"])
    optimizer = torch.optim.Adam(
        network.parameters(),
        settings["model"]["lr"],
        weight_decay=settings["model"]["weight_decay"],
    )
    train, seconds = graph.nodes(Split.TRAIN), []
    for _ in range(WARM_UP + EPOCHS):
        start = time.perf_counter()
        optimizer.zero_grad()
        F.cross_entropy(network.train()()[train], graph.labels[train]).backward()
        optimizer.step()
        with torch.no_grad():
            network.eval()().argmax(1)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds[WARM_UP:])


if __name__ == "__main__":
    print(f"{epoch_milliseconds(sys.argv[1:]):.1f}")
