"""GAT, HGT and HAN on PyG's layers, at hetlab's sizes. Prints the milliseconds of an epoch.

usage: python benchmarks/pyg_layers.py model=hgt dataset=acm
"""

import resource
import statistics
import sys
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import GATConv, HANConv, HGTConv
from torch_geometric.utils import add_self_loops

from hetlab.config.build import instantiate
from hetlab.config.compose import compose
from hetlab.graph import Split
from hetlab.graph.metapaths import resolve_metapaths
from hetlab.graph.walks import neighbours
from hetlab.ops.memory import reusing_memory

MEMORY_GIB = 12
EPOCHS, SECONDS = 12, 20
"""It stops at whichever comes first, after two epochs at least. The first is not counted."""


class Peer(nn.Module):
    def __init__(self, graph, settings):
        super().__init__()
        self.settings, self.target = settings, str(graph.schema.target)
        self.x = {str(a): x.to_dense() for a, x in enumerate(graph.features)}
        self.edges = {
            (str(relation.sender), str(k), str(relation.receiver)): graph.edges[k]
            for k, relation in enumerate(graph.schema.relations)
        }
        self.hidden, self.heads = settings["hidden"], settings["heads"]
        self.inputs = nn.ModuleDict(
            {a: nn.Linear(x.shape[1], self.hidden) for a, x in self.x.items()}
        )
        self.output = nn.Linear(self.hidden, len(graph.schema.classes))

    def drop(self, x):
        return F.dropout(x, self.settings["dropout"], self.training)

    def projected(self):
        return {a: self.inputs[a](x).relu() for a, x in self.x.items()}


class GAT(Peer):
    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        sizes = torch.tensor([len(x) for x in self.x.values()])
        start = dict(zip(self.x, (sizes.cumsum(0) - sizes).tolist(), strict=True))
        shifted = [
            e + torch.tensor([[start[s]], [start[r]]]) for (s, _, r), e in self.edges.items()
        ]
        self.edge_index, _ = add_self_loops(torch.cat(shifted, 1), num_nodes=int(sizes.sum()))
        self.rows = slice(start[self.target], start[self.target] + len(self.x[self.target]))
        options = {"dropout": settings["attention_dropout"], "add_self_loops": False}
        self.layers = nn.ModuleList(
            GATConv(self.hidden, self.hidden // self.heads, self.heads, **options)
            for _ in range(settings["layers"])
        )

    def forward(self):
        h = torch.cat(list(self.projected().values()))
        for number, layer in enumerate(self.layers):
            h = layer(self.drop(F.elu(h) if number else h), self.edge_index)
        return self.output(h[self.rows])


class HGT(Peer):
    """HGTConv has neither dropout nor normalisation, and none is added."""

    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        self.layers = nn.ModuleList(
            HGTConv(self.hidden, self.hidden, (list(self.x), list(self.edges)), self.heads)
            for _ in range(settings["layers"])
        )

    def forward(self):
        h = self.projected()
        for layer in self.layers:
            h = layer(h, self.edges)
        return self.output(h[self.target])


class HAN(Peer):
    """HANConv has one projection for all meta-paths and a narrower semantic attention."""

    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        self.edges = {}
        for number, path in enumerate(resolve_metapaths(graph.schema, settings["metapaths"])):
            pattern = neighbours(graph, path, settings["walks"])
            edges = torch.stack([pattern.columns, pattern.rows])
            self.edges[self.target, str(number), self.target] = edges
        self.layer = HANConv(
            self.x[self.target].shape[1],
            self.hidden,
            ([self.target], list(self.edges)),
            self.heads,
            dropout=settings["attention_dropout"],
        )

    def forward(self):
        h = self.layer({self.target: self.drop(self.x[self.target])}, self.edges)
        return self.output(h[self.target])


def epoch_milliseconds(overrides):
    settings = compose(overrides)
    graph = instantiate("dataset", settings["dataset"]).graph
    peer = {"gat": GAT, "hgt": HGT, "han": HAN}[settings["model"]["name"]](graph, settings["model"])
    optimiser = torch.optim.Adam(peer.parameters(), settings["model"]["lr"], fused=True)
    train, seconds = graph.nodes(Split.TRAIN), []
    while len(seconds) < 2 or (len(seconds) < EPOCHS and sum(seconds) < SECONDS):
        start = time.perf_counter()
        optimiser.zero_grad()
        F.cross_entropy(peer.train()()[train], graph.labels[train]).backward()
        optimiser.step()
        with torch.no_grad():
            peer.eval()().argmax(1)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds[1:])


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_GIB << 30, MEMORY_GIB << 30))
    try:
        with reusing_memory():  # hetlab's allocator settings help PyG too
            print(f"{epoch_milliseconds(sys.argv[1:]):.0f}")
    except RuntimeError as error:
        if "allocate memory" not in str(error):
            raise
        print(f"over {MEMORY_GIB} GiB")
