import pytest
import torch
import torch.nn.functional as F

from hetlab.graph.metapaths.neighbourhood import Neighbourhood
from hetlab.models.han import HAN
from tests.support.dense import (
    affine,
    assert_agree,
    path_counts,
    projected,
    scrambled,
    semantic_attention,
    small_graph,
    weighted_softmax,
)

SIZES = {"hidden": 6, "heads": 2, "semantic_hidden": 5}


def dense_han(model, graph):
    state = None
    for layer in model.layers:
        by_path = []
        for number, path in enumerate(layer.paths):
            h = projected(graph, layer.inputs[number].inputs)
            if state is not None:
                h[0] = affine(layer.transforms[number], state)
            joined = path_counts(graph, path) > 0
            if path.closed:
                joined |= torch.eye(len(joined), dtype=torch.bool)
            heads = []
            for k in range(2):
                own, others = (h[end].chunk(2, dim=1)[k] for end in (0, path.types[-1]))
                scores = torch.zeros(joined.shape)
                if path.steps:
                    attend = layer.attend[number]
                    scores = (own @ attend.receiver.vectors[k])[:, None]
                    scores = F.leaky_relu(scores + others @ attend.sender.vectors[k], 0.2)
                heads.append(weighted_softmax(scores.double(), joined) @ others)
            by_path.append(F.elu(torch.cat(heads, dim=1)))
        state = semantic_attention(layer.combine, by_path)
    return affine(model.classify, state)


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("metapaths", [None, [list("aba"), list("abcba")]])
def test_it_is_its_equations(metapaths, layers):
    graph = small_graph()
    model = scrambled(HAN(graph.schema, metapaths=metapaths, layers=layers, **SIZES))
    assert_agree(model, model(graph), dense_han(model, graph))


@pytest.fixture
def crowded():
    return small_graph({"a": (300, 3), "b": (5, 2)}, {("a", "ab", "b"): 400, ("b", "ba", "a"): 400})


def test_it_is_its_equations_on_a_crowded_metapath(crowded):
    model = scrambled(HAN(crowded.schema, metapaths=[list("aba")], **SIZES))
    assert crowded.derived(Neighbourhood, model.layers[0].paths[0], None).tiles
    assert_agree(model, model(crowded), dense_han(model, crowded))


@pytest.mark.parametrize("scale", [20, 100])  # Blocks in float64, and single entries.
def test_scores_far_apart_are_safe_on_a_crowded_metapath(crowded, scale):
    model = scrambled(HAN(crowded.schema, metapaths=[list("aba")], **SIZES))
    model.layers[0].attend[0].sender.vectors.data *= scale
    expected = dense_han(model, crowded).float()
    found = model.float()(crowded.to(crowded.device, torch.float32))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


def test_it_reports_the_weight_of_each_metapath():
    graph = small_graph()
    model = scrambled(HAN(graph.schema, metapaths=[["a", ["again", "b"]], list("aba")]))
    model(graph)
    weights = model.relation_weights()["layer 1"]
    assert list(weights) == ["a <-[again]- b", "a <- b <- a"]
    assert sum(weights.values()) == pytest.approx(1)
