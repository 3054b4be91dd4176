import pytest
import torch

from hetlab.models.gtn import GTN
from tests.support.dense import (
    affine,
    assert_agree,
    projected,
    scrambled,
    small_graph,
    whole_adjacency,
)


@pytest.mark.parametrize("layers", [1, 3])
def test_it_equals_building_the_matrices(layers):
    graph = small_graph()
    model = scrambled(GTN(graph.schema, layers=layers, channels=3, hidden=5))
    xw = torch.cat(list(projected(graph, model.project.inputs).values()))
    identity = torch.eye(len(xw))
    candidates = torch.stack([*(whole_adjacency(graph, k) for k in range(6)), identity])
    channels = []
    for theta in model.theta:
        a, *later = torch.einsum("lr,ruv->luv", theta.softmax(1), candidates)
        for q in later:
            a = q @ a
            a = a / a.sum(1, keepdim=True)
        looped = a + identity
        channels.append((looped / looped.sum(1, keepdim=True) @ xw).relu())
    z = affine(model.mix, torch.cat(channels, dim=1)).relu()
    assert_agree(model, model(graph), affine(model.classify, z[:9]))
