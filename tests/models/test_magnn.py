import pytest
import torch
import torch.nn.functional as F

from hetlab.errors import HetlabError
from hetlab.models.magnn import MAGNN
from tests.support.dense import (
    affine,
    assert_agree,
    listed_instances,
    projected,
    scrambled,
    semantic_attention,
    small_graph,
)


def encode(layer, path, walk, h):
    """Relational rotation as the paper has it: step by step, from the far end."""
    o = torch.complex(*h[path.types[-1]][walk[-1]].chunk(2))
    for position in reversed(range(len(path.steps))):
        r = (1j * layer.rotate.angles[layer.rotate.steps.index(path.steps[position])]).exp()
        o = torch.complex(*h[path.types[position]][walk[position]].chunk(2)) + o * r
    return torch.cat([o.real, o.imag]) / len(walk)


def within_path(graph, layer, path, h):
    attend, walks = layer.attend[layer.paths.index(path)], listed_instances(graph, path)
    rows = []
    for node, own in enumerate(h[path.types[0]]):
        encoded = [encode(layer, path, walk, h) for walk in walks if walk[0] == node]
        if not encoded:
            rows.append(own.new_zeros(8))
            continue
        encoded = torch.stack(encoded)
        pairs = torch.cat([own.expand_as(encoded), encoded], dim=1)
        alpha = F.leaky_relu(torch.cat([attend.own, attend.instance], 1) @ pairs.T).softmax(1)
        rows.append(F.elu(alpha @ encoded).flatten())
    return torch.stack(rows)


@pytest.mark.parametrize("layers", [1, 2])
def test_it_is_its_equations(layers):
    graph = small_graph()
    metapaths = [list("aa"), list("aba"), list("abc"), list("bcb")]
    settings = {"hidden": 8, "heads": 2, "semantic_hidden": 5, "walks": 1000}
    model = scrambled(MAGNN(graph.schema, metapaths=metapaths, layers=layers, **settings))
    h = projected(graph, model.project.inputs)
    for number, layer in enumerate(model.layers):
        wide = {
            combine.paths[0].types[0]: semantic_attention(
                combine, [within_path(graph, layer, path, h) for path in combine.paths]
            )
            for combine in layer.combine
        }
        if number < layers - 1:
            assert wide.keys() == {0, 1}
            h = h | {a: F.elu(affine(model.narrow[number], z)) for a, z in wide.items()}
    assert_agree(model, model(graph), affine(model.classify, wide[0]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden": 24, "heads": 8}, "must be even, for the rotations, not 3"),
        ({"metapaths": [list("bab")]}, "one starts at 'a'"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(HetlabError, match=message):
        MAGNN(small_graph().schema, **settings)
