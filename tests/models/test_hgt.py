import pytest
import torch
import torch.nn.functional as F
from torch_geometric.nn import HGTConv

from hetlab.models.hgt import HGT
from tests.support.dense import affine, projected, scrambled, small_graph


@torch.no_grad()
def as_pyg(layer, names, edge_types, heads):
    """What the layer leaves out, since it cannot reach the target, keeps PyG's random weights."""
    conv = HGTConv(6, 6, (names, edge_types), heads).double()

    def copy(theirs, ours, rows=slice(None)):
        theirs.weight[rows], theirs.bias[rows] = ours.weight.T, ours.bias

    for sender, (key, value) in zip(layer.senders, layer.maps, strict=True):
        copy(conv.kqv_lin.lins[names[sender]], key, slice(0, 6))
        copy(conv.kqv_lin.lins[names[sender]], value, slice(12, 18))
    for update in layer.updates:
        name = names[update.node_type]
        copy(conv.kqv_lin.lins[name], update.query, slice(6, 12))
        copy(conv.out_lin.lins[name], update.out)
        conv.skip[name].copy_(update.gate)
        incoming = [k for k, edge_type in enumerate(edge_types) if edge_type[2] == name]
        for k, maps in zip(incoming, update.relations, strict=True):
            conv.k_rel.weight[k :: len(edge_types)] = maps.attention
            conv.v_rel.weight[k :: len(edge_types)] = maps.message
            conv.p_rel["__".join(edge_types[k])].copy_(maps.prior.view(1, -1))
    return conv


@pytest.mark.parametrize(("heads", "norm"), [(1, False), (3, True)])
def test_it_matches_pyg(heads, norm):
    graph = small_graph()
    model = scrambled(HGT(graph.schema, layers=3, hidden=6, heads=heads, norm=norm))
    names = [each.name for each in graph.schema.node_types]
    edge_types = [(names[r.sender], r.name, names[r.receiver]) for r in graph.schema.relations]
    h = {names[a]: z.relu() for a, z in projected(graph, model.project.inputs).items()}
    for layer in model.layers:
        conv = as_pyg(layer, names, edge_types, heads)
        h = conv(h, dict(zip(edge_types, graph.edges, strict=True)))
        for update in layer.updates if norm else ():
            name = names[update.node_type]
            h[name] = F.layer_norm(h[name], [6], update.norm.weight, update.norm.bias)
    torch.testing.assert_close(model(graph), affine(model.classify, h["a"]))
