import pytest
import torch
import torch.nn.functional as F
from torch_geometric.nn import GATConv

from hetlab.errors import HetlabError
from hetlab.models.homogeneous import GAT, GCN
from tests.support.dense import (
    affine,
    assert_agree,
    projected,
    scrambled,
    small_graph,
    whole_adjacency,
)


def as_one_graph(graph, model):
    """The projected features of all nodes, and A + I."""
    h = torch.cat(list(projected(graph, model.project.inputs).values())).relu()
    return h, sum(whole_adjacency(graph, k) for k in range(len(graph.edges))) + torch.eye(len(h))


@pytest.mark.parametrize("layers", [2, 4])
def test_gcn_is_its_equation(layers):
    graph = small_graph()
    model = scrambled(GCN(graph.schema, layers=layers, hidden=6))
    h, a = as_one_graph(graph, model)
    d = a.sum(1).rsqrt().diag()
    for layer in model.layers:
        h = affine(layer, d @ a @ d @ h).relu()
    assert_agree(model, model(graph), affine(model.classify, d @ a @ d @ h)[:9])


@pytest.mark.parametrize("heads", [1, 3])
def test_gat_matches_pyg(heads):
    graph = small_graph()
    model = scrambled(GAT(graph.schema, layers=3, hidden=6, heads=heads))
    h, a = as_one_graph(graph, model)
    edges = a.nonzero().repeat_interleave(a[a > 0].long(), dim=0).T.flip(0)
    for number, layer in enumerate(model.layers):
        weights = {
            "lin.weight": layer.transform.weight.T,
            "att_src": layer.sender.vectors[None],
            "att_dst": layer.receiver.vectors[None],
            "bias": layer.bias,
        }
        conv = GATConv(6, 6 // heads, heads, add_self_loops=False)
        h = torch.func.functional_call(conv, weights, (F.elu(h) if number else h, edges))
    assert_agree(model, model(graph), affine(model.classify, h[:9]))


def test_heads_must_divide_the_hidden_units():
    with pytest.raises(HetlabError, match=r"model.heads must be a divisor of model.hidden \(64\)"):
        GAT(small_graph().schema, heads=5)
