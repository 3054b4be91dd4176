import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from torch_geometric.utils import scatter

from hetlab.data.synthetic import Synthetic


def test_it_follows_its_seed_and_has_hubs():
    first, again, other = (Synthetic(3000, graph_seed=seed).read() for seed in (0, 0, 1))
    assert first.num_nodes == 3000
    assert torch.equal(first["paper"].x, again["paper"].x)
    assert torch.equal(first["writes"].edge_index, again["writes"].edge_index)
    assert not torch.equal(first["paper"].y, other["paper"].y)
    degrees = first["writes"].edge_index[0].bincount()
    assert degrees.max() > 30 * degrees.median()


def test_labels_need_both_features_and_structure():
    data = Synthetic(2000).read()
    author, paper = data["writes"].edge_index
    own, neighbours = data["paper"].x, scatter(data["author"].x[author], paper, reduce="mean")

    def accuracy(*parts):
        return cross_val_score(LogisticRegression(), torch.cat(parts, 1), data["paper"].y).mean()

    assert max(accuracy(own), accuracy(neighbours)) < 0.56
    assert accuracy(own, neighbours) > 0.85
