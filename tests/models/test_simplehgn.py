import pytest
import torch
import torch.nn.functional as F

from hetlab.models.simplehgn import SimpleHGN
from tests.support.dense import assert_agree, projected, scrambled, small_graph, whole_adjacency


def dense_layer(layer, h, counts, previous):
    """`counts` is edge types × receivers × senders. Also returns the attention of each pair."""
    heads = len(layer.edge.vectors)
    wh = (h @ layer.transform.weight).view(len(h), heads, -1)
    wr = (layer.edge_embeddings @ layer.edge_transform.weight).view(len(counts), heads, -1)
    scores = (
        torch.einsum("ukd,kd->ku", wh, layer.receiver.vectors)[:, None, :, None]
        + torch.einsum("vkd,kd->kv", wh, layer.sender.vectors)[:, None, None, :]
        + torch.einsum("rkd,kd->kr", wr, layer.edge.vectors)[:, :, None, None]
    )
    weights = (F.leaky_relu(scores, 0.1).exp() * counts).sum(1)
    alpha = weights / weights.sum(2, keepdim=True)
    if previous is not None:
        alpha = 0.7 * alpha + 0.3 * previous.detach()
    out = torch.einsum("kuv,vkd->ukd", alpha, wh).flatten(1)
    return out if layer.residual is None else out + h @ layer.residual.weight, alpha


@pytest.mark.parametrize("layers", [1, 3])
def test_it_is_its_equations(layers):
    graph = small_graph()
    settings = {"hidden": 6, "heads": 2, "edge_hidden": 4, "slope": 0.1, "beta": 0.3}
    model = scrambled(SimpleHGN(graph.schema, layers=layers, **settings))
    h, alpha = torch.cat(list(projected(graph, model.project.inputs).values())), None
    counts = torch.stack([*(whole_adjacency(graph, k) for k in range(6)), torch.eye(len(h))])
    for layer in model.layers[:-1]:
        h, alpha = dense_layer(layer, h, counts, alpha)
        h = F.elu(h)
    logits = dense_layer(model.layers[-1], h, counts, None)[0][:9]
    assert_agree(model, model(graph), logits / logits.norm(dim=1, keepdim=True))


def test_other_types_can_go_by_their_identity_in_place_of_their_features():
    graph = small_graph()
    model = scrambled(SimpleHGN(graph.schema, features="target", embeddings=True))
    before = model(graph)
    graph.features[2].add_(1)
    assert torch.equal(model(graph), before)
    assert model.knows_nodes
