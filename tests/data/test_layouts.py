import json

import numpy as np
import scipy.sparse as sp
import torch

from hetlab.data.hgb import read_hgb
from hetlab.data.layouts import average_features
from hetlab.data.magnn import read_magnn


def test_magnn_layout(tmp_path):
    adjacency = np.zeros((5, 5))
    adjacency[[0, 1, 2, 1], [2, 3, 0, 4]] = 1
    sp.save_npz(tmp_path / "adjM.npz", sp.csr_matrix(adjacency))
    sp.save_npz(tmp_path / "features_0.npz", sp.csr_matrix([[0, 2], [3, 0]]))
    np.save(tmp_path / "features_1.npy", [[5.0], [6.0]])
    np.save(tmp_path / "node_types.npy", [0, 0, 1, 1, 2])
    np.save(tmp_path / "labels.npy", [1, 0])

    data = read_magnn(tmp_path, ["film", "star", "studio"])
    assert {key[1]: edges.tolist() for key, edges in data.edge_index_dict.items()} == {
        "film-star": [[0, 1], [0, 1]],
        "film-studio": [[1], [0]],
        "star-film": [[0], [0]],
    }
    features = {name: x.to_dense().tolist() for name, x in data.x_dict.items()}
    assert features == {"film": [[0, 2], [3, 0]], "star": [[5], [6]]}
    assert (data.target, data["film"].y.tolist(), data["studio"].num_nodes) == ("film", [1, 0], 1)


def test_hgb_layout_and_averaged_features(tmp_path):
    info = {
        "node.dat": {"node type": {"0": "film", "1": "star"}},
        "link.dat": {"link type": {"0": {"meaning": "casts"}}},
        "label.dat": {"node type": {"0": {"0": "drama", "1": "farce"}}},
    }
    files = {
        "info.dat": json.dumps(info),
        "node.dat": "0\tA\t0\t1,0\n1\tB\t0\t0,3\n2\t\t0\t1,1\n3\tX\t1\n4\tY\t1\n",
        "link.dat": "0\t3\t0\t1.0\r\n1\t3\t0\t1.0\r\n",
        "label.dat": "1\tB\t0\t1\n",
        "label.dat.test": "0\tA\t0\t0\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())

    data = read_hgb(tmp_path)
    assert data["film", "casts", "star"].edge_index.tolist() == [[0, 1], [0, 0]]
    assert (data.classes, data["film"].y.tolist()) == (["drama", "farce"], [0, 1, -1])
    assert data["film"].train_mask.tolist() == [False, True, False]
    assert data["film"].test_mask.tolist() == [True, False, False]
    average_features(data, "star", "film")
    assert torch.equal(data["star"].x, torch.tensor([[0.5, 1.5], [0, 0]]))
