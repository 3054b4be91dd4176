"""What the readers of benchmark layouts share."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hetlab.data.prepare import PygGraph

Folder = Path | zipfile.Path


def sparse_tensor(matrix: sp.spmatrix) -> Tensor:
    entries = matrix.tocoo()
    positions = torch.from_numpy(np.stack([entries.row, entries.col]))
    return torch.sparse_coo_tensor(positions, entries.data, entries.shape, check_invariants=True)


def set_split(data: PygGraph, parts: Sequence[np.ndarray]) -> None:
    """Mark the target's training, validation and test nodes, given by their numbers."""
    store = data[data.target]
    for key, nodes in zip(("train_mask", "val_mask", "test_mask"), parts, strict=True):
        store[key] = torch.from_numpy(np.isin(np.arange(store.num_nodes), nodes))


def average_features(data: PygGraph, receiver: str, sender: str) -> None:
    """Give each node of one type the mean features of its neighbours of another."""
    links = [
        index for (s, _, r), index in data.edge_index_dict.items() if (s, r) == (sender, receiver)
    ]
    senders, receivers = torch.cat(links, dim=1).numpy()
    shape = data[receiver].num_nodes, data[sender].num_nodes
    adjacency = sp.csr_array((np.ones(len(senders)), (receivers, senders)), shape)
    totals = adjacency @ data[sender].x.to_dense().numpy()
    data[receiver].x = torch.from_numpy(totals / adjacency.sum(1).clip(min=1)[:, None]).float()
