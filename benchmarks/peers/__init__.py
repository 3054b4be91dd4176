"""The models as a PyG user would write them, at hetlab's sizes and with its settings.

Features are dense, every node type is updated in every layer, and there is no trainer.
"""

import torch
import torch.nn.functional as F
from measuring import Stopwatch

from hetlab.graph import Split
from peers.het import HetNetwork
from peers.stock import GAT, GCN, HAN, HGT, RGCN, FastRGCN

PEERS = {name: [HetNetwork] for name in ("hetgtan", "hetgtcn", "hetgat", "hetgcn")}
PEERS |= {"gcn": [GCN], "gat": [GAT], "han": [HAN], "hgt": [HGT], "rgcn": [RGCN, FastRGCN]}


def peer_milliseconds(peer, data, settings):
    """The median time of a training step and an evaluation pass."""
    network, train = peer(data, settings), data.examples.part(Split.TRAIN)
    optimizer = torch.optim.Adam(
        network.parameters(), settings["lr"], weight_decay=settings["weight_decay"], fused=True
    )
    stopwatch = Stopwatch()
    while True:
        optimizer.zero_grad()
        F.cross_entropy(network.train()()[train.nodes], train.labels).backward()
        optimizer.step()
        with torch.no_grad():
            network.eval()().argmax(1)
        if not stopwatch.lap():
            return stopwatch.milliseconds()[1]
