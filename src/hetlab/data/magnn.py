"""The layout of Fu et al., "MAGNN" (2020): one adjacency matrix over the nodes of all types."""

import io
from collections.abc import Sequence
from itertools import product

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.data import HeteroData

from hetlab.data.layouts import Folder, sparse_tensor


def read_magnn(folder: Folder, node_types: Sequence[str]) -> HeteroData:
    """The graph in a folder or archive. The files do not name the types; the first has labels."""

    def opened(name: str) -> io.BytesIO:
        return io.BytesIO((folder / name).read_bytes())

    type_of = np.load(opened("node_types.npy"))
    members = {name: np.flatnonzero(type_of == index) for index, name in enumerate(node_types)}
    data = HeteroData()
    for index, name in enumerate(node_types):
        data[name].num_nodes = len(members[name])
        if (folder / f"features_{index}.npz").exists():
            data[name].x = sparse_tensor(sp.load_npz(opened(f"features_{index}.npz")))
        elif (folder / f"features_{index}.npy").exists():
            data[name].x = torch.from_numpy(np.load(opened(f"features_{index}.npy")))

    adjacency = sp.load_npz(opened("adjM.npz")).tocsr()
    for sender, receiver in product(node_types, repeat=2):
        edges = np.stack(adjacency[members[sender]][:, members[receiver]].nonzero())
        if edges.size:
            data[sender, f"{sender}-{receiver}", receiver].edge_index = torch.from_numpy(edges)

    data.target = node_types[0]
    data[data.target].y = torch.from_numpy(np.load(opened("labels.npy"))).long()
    return data
