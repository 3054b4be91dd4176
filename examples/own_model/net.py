"""A model of stock PyG layers, which knows nothing of hetlab."""

from torch import nn
from torch_geometric.nn import GraphConv, HeteroConv


class Net(nn.Module):
    def __init__(self, metadata, hidden, layers=2):
        super().__init__()
        self.convs = nn.ModuleList(
            HeteroConv({k: GraphConv(hidden, hidden, aggr="mean") for k in metadata[1]})
            for _ in range(layers)
        )

    def forward(self, x_dict, edge_index_dict):
        for conv in self.convs:
            x_dict = {name: x.relu() for name, x in conv(x_dict, edge_index_dict).items()}
        return x_dict
