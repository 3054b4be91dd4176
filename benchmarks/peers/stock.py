"""The baselines on PyG's own layers."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import FastRGCNConv, GATConv, GCNConv, HANConv, HGTConv, RGCNConv
from torch_geometric.utils import add_self_loops, k_hop_subgraph

from hetlab.graph import Split
from hetlab.graph.metapaths import choose_metapaths
from hetlab.graph.walks import neighbours
from peers.base import Peer


class Flat(Peer):
    """A stack of layers over the nodes of all types in one sequence."""

    activation = staticmethod(F.relu)

    def __init__(self, data, settings):
        super().__init__(data, settings)
        schema = data.graph.schema
        self.flat = data.graph.edge_list(tuple(range(len(self.x))))
        self.target_rows = slice(*schema.starts()[schema.target : schema.target + 2])
        self.index = torch.stack([self.flat.sender, self.flat.receiver])

    def forward(self):
        h = torch.cat(list(self.projected().values()))
        for number, layer in enumerate(self.layers):
            h = layer(self.drop(self.activation(h) if number else h), *self.structure)
        return self.output(h[self.target_rows])


class GCN(Flat):
    """As in hetlab, the last layer is the output layer."""

    def __init__(self, data, settings):
        super().__init__(data, settings)
        widths = [self.hidden] * (self.depth - 1) + [len(data.graph.schema.classes)]
        self.layers = nn.ModuleList(GCNConv(self.hidden, width, cached=True) for width in widths)
        self.structure, self.output = [self.index], nn.Identity()


class GAT(Flat):
    activation = staticmethod(F.elu)

    def __init__(self, data, settings):
        super().__init__(data, settings)
        self.structure = add_self_loops(self.index, num_nodes=self.flat.num_senders)[:1]
        heads, options = settings["heads"], {"dropout": settings["attention_dropout"]}
        self.layers = nn.ModuleList(
            GATConv(self.hidden, self.hidden // heads, heads, add_self_loops=False, **options)
            for _ in range(self.depth)
        )


class RGCN(Flat):
    """A featureless graph has one-hot inputs, and is cut down to what reaches a labelled node."""

    layer = RGCNConv

    def __init__(self, data, settings):
        super().__init__(data, settings)
        self.structure, self.one_hot = (
            [self.index, self.flat.relation],
            data.graph.schema.featureless,
        )
        widths = [self.hidden] * (self.depth + 1)
        if self.one_hot:
            self.used = torch.cat([data.examples.part(k).nodes for k in (Split.TRAIN, Split.VAL)])
            nodes, index, self.rows, kept = k_hop_subgraph(
                self.used + self.target_rows.start, self.depth, self.index, relabel_nodes=True
            )
            self.structure = [index, self.flat.relation[kept]]
            widths[0], widths[-1] = len(nodes), len(data.graph.schema.classes)
        self.layers = nn.ModuleList(
            self.layer(*widths[k : k + 2], len(self.edges), num_bases=settings["bases"])
            for k in range(self.depth)
        )

    def forward(self):
        if not self.one_hot:
            return super().forward()
        h = None
        for layer in self.layers:
            h = layer(h if h is None else self.drop(h.relu()), *self.structure)
        logits = h.new_zeros(len(self.x[self.target]), h.shape[1])
        return logits.index_copy(0, self.used, h[self.rows])


class FastRGCN(RGCN):
    layer = FastRGCNConv


class HGT(Peer):
    """HGTConv has neither dropout nor normalisation, and none is added."""

    def __init__(self, data, settings):
        super().__init__(data, settings)
        self.layers = nn.ModuleList(
            HGTConv(self.hidden, self.hidden, (list(self.x), list(self.edges)), settings["heads"])
            for _ in range(self.depth)
        )

    def forward(self):
        h = self.projected()
        for layer in self.layers:
            h = layer(h, self.edges)
        return self.output(h[self.target])


class HAN(Peer):
    """HANConv has one projection for all meta-paths and a narrower semantic attention."""

    def __init__(self, data, settings):
        super().__init__(data, settings)
        named = (settings[key] for key in ("metapaths", "hops", "max_metapaths"))
        self.edges = {}
        for number, path in enumerate(choose_metapaths(data.graph.schema, *named)):
            if path.steps:
                pattern = neighbours(data.graph, path, settings["walks"])
                edges = torch.stack([pattern.columns, pattern.rows])
            else:
                edges = torch.arange(len(self.x[self.target])).expand(2, -1)
            self.edges[str(path.types[-1]), str(number), self.target] = edges
        self.x = {a: self.x[a] for a in {self.target, *(key[0] for key in self.edges)}}
        widths = {a: x.shape[1] for a, x in self.x.items()}
        self.layers = nn.ModuleList(
            HANConv(
                widths | ({self.target: self.hidden} if number else {}),
                self.hidden,
                (list(self.x), list(self.edges)),
                settings["heads"],
                dropout=settings["attention_dropout"],
            )
            for number in range(self.depth)
        )

    def forward(self):
        h = dict(self.x)
        for layer in self.layers:
            h[self.target] = layer({a: self.drop(x) for a, x in h.items()}, self.edges)[self.target]
        return self.output(h[self.target])
