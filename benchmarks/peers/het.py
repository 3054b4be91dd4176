"""HetGTAN, HetGTCN, HetGAT and HetGCN on PyG's message passing."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import degree, softmax

from peers.base import Peer


class Attention(MessagePassing):
    """Eq. 11 and 12, or 16 and 17, for one relation."""

    def __init__(self, edges, shape, hidden):
        super().__init__(aggr="sum")
        self.edges, self.groups = edges, torch.cat([edges[1], torch.arange(shape[0])])
        self.left, self.right = (nn.Parameter(torch.zeros(hidden)) for _ in range(2))

    def forward(self, h, own):
        (sender, receiver), left = self.edges, own @ self.left
        scores = torch.cat([left[receiver] + (h @ self.right)[sender], left + own @ self.right])
        alpha = softmax(F.leaky_relu(scores, 0.2), self.groups, num_nodes=len(own))[:, None]
        edge, loop = alpha.split([len(sender), len(own)])
        return F.elu(self.propagate(self.edges, x=(h, own), alpha=edge) + loop * own)

    def message(self, x_j, alpha):
        return alpha * x_j


class Mean(nn.Module):
    """Eq. 7 or 14 for one relation."""

    def __init__(self, edges, shape, hidden):
        super().__init__()
        self.share = 1 / (degree(edges[1], shape[0])[:, None] + 1)
        self.matrix = torch.sparse_coo_tensor(
            edges.flip(0), self.share[edges[1], 0], shape, check_invariants=False
        ).coalesce()

    def forward(self, h, own):
        return self.matrix @ h + self.share * own


class Layer(nn.Module):
    def __init__(self, x, edges, settings):
        super().__init__()
        hidden, wide = settings["hidden"], settings["semantic_hidden"]
        kind = Attention if "heads" in settings else Mean
        self.keys = list(edges)
        self.convolutions = nn.ModuleList(
            kind(index, (len(x[r]), len(x[s])), hidden) for (s, _, r), index in edges.items()
        )
        self.scorers = nn.ModuleList(
            nn.Sequential(nn.Linear(hidden, wide), nn.Tanh(), nn.Linear(wide, 1, bias=False))
            for _ in x
        )

    def forward(self, h, own):
        inbox = {a: [] for a in own}
        for (sender, _, receiver), convolve in zip(self.keys, self.convolutions, strict=True):
            inbox[receiver].append(convolve(h[sender], own[receiver]))
        return {a: _aggregate(inbox[a] or [own[a]], self.scorers[int(a)]) for a in own}


def _aggregate(messages, score):
    if len(messages) == 1:
        return messages[0]
    beta = torch.stack([score(message).mean() for message in messages]).softmax(0)
    return sum(weight * message for weight, message in zip(beta, messages, strict=True))


class HetNetwork(Peer):
    def __init__(self, data, settings):
        super().__init__(data, settings)
        self.tree = settings["name"] in ("hetgtan", "hetgtcn")
        self.layers = nn.ModuleList(Layer(self.x, self.edges, settings) for _ in range(self.depth))
        self.transforms = nn.ModuleList(nn.Linear(self.hidden, self.hidden) for _ in self.layers)

    def forward(self):
        z = h = {a: self.drop(x, "projection_dropout") for a, x in self.projected().items()}
        for layer, transform in zip(self.layers, self.transforms, strict=True):
            if self.tree:
                h = {a: self.drop(x) for a, x in layer(h, z).items()}
            else:
                h = {a: transform(x) for a, x in h.items()}
                h = {a: self.drop(x.relu()) for a, x in layer(h, h).items()}
        return self.output(h[self.target])
