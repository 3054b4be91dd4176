import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from torch_geometric.data import HeteroData
from torch_geometric.nn import APPNP

from hetlab.config.compose import compose
from hetlab.data.prepare import prepare
from hetlab.data.synthetic import Synthetic
from hetlab.graph import Batch, Split
from hetlab.graph.structure.ensemble import RelationStack
from hetlab.layers.ensemble import EnsembleLayer, best_coefficients
from hetlab.models.emrgnn import EMRGNN
from hetlab.train import train
from tests.support.graphs import Given, awkward, make_data

GRAPH = prepare(
    make_data(
        {"a": (14, 3), "b": (9, 2)},
        {("a", "r", "a"): 30, ("b", "s", "a"): 12, ("a", "t", "b"): 20, ("b", "u", "b"): 3},
    )
).graph.to(torch.device("cpu"), torch.float64)
EYE = torch.eye(23, dtype=torch.float64)
H = torch.randn(23, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def adjacencies():
    """Dense A_r, with a row for each receiver."""
    start, matrices = [0, 14], torch.zeros(4, 23, 23, dtype=torch.float64)
    for matrix, relation, edges in zip(matrices, GRAPH.schema.relations, GRAPH.edges, strict=True):
        for sender, receiver in edges.T.tolist():
            matrix[start[relation.receiver] + receiver, start[relation.sender] + sender] += 1
    return matrices


def normalised(adjacency):
    a = adjacencies()
    if adjacency != "symmetric":
        return a / a.sum(2, keepdim=True).clamp(min=1)
    a = (a + a.mT).clamp(max=1) + EYE
    return a / (a.sum(1)[:, None] * a.sum(2)[..., None]).sqrt()


def mixed(adjacency, mu):
    if adjacency != "walk":
        return torch.einsum("r,ruv->uv", mu, normalised(adjacency))
    weights = mu[:, None] * adjacencies().sum(2).sqrt()
    walk = torch.einsum("ru,ruv->uv", weights, normalised("row"))
    walk += torch.diag(walk.sum(1) == 0)
    return walk / walk.sum(1, keepdim=True)


def rounds(count, adjacency, scaling, lambda1, lambda2):
    """Z and μ after each layer."""
    stack, z = RelationStack(GRAPH, (0, 1), adjacency), H
    layer = EnsembleLayer(4, lambda1, lambda2, scaling).double().eval()
    for _ in range(count):
        z = layer(z, H, stack)
        yield z, layer.mu.value.clone()


def simplex_projection(point):
    shift = brentq(lambda t: (point - t).clip(0).sum() - 1, point.max() - 2, point.max())
    return (point - shift).clip(0)


@pytest.mark.parametrize(
    ("adjacency", "scaling", "lambda2"),
    [("symmetric", "none", 200), ("row", "edges", 20), ("walk", "chance", 10)],
)
def test_the_iteration_converges_to_the_closed_form(adjacency, scaling, lambda2):
    *_, (z, mu) = rounds(150, adjacency, scaling, 3, lambda2)
    assert mu.max() - mu.min() > 0.01
    expected = torch.linalg.solve(EYE + 3 * (EYE - mixed(adjacency, mu)), H)
    torch.testing.assert_close(z, expected, atol=1e-5, rtol=0)


def test_with_the_papers_choices_each_layer_lowers_its_objective():
    laplacians = EYE - normalised("symmetric")
    objectives = [
        (z - H).square().sum() + 3 * mu @ (z * (laplacians @ z)).sum((1, 2)) + 200 * mu @ mu
        for z, mu in rounds(8, "symmetric", "none", 3, 200)
    ]
    assert (torch.stack(objectives).diff() < 0).all()


@pytest.mark.parametrize("adjacency", ["symmetric", "row"])
def test_roughness_follows_its_definitions(adjacency):
    stack, a = RelationStack(GRAPH, (0, 1), adjacency), normalised(adjacency)
    distances, counts = torch.cdist(H, H).square(), adjacencies()
    if adjacency == "symmetric":
        trace, counts = (H * ((EYE - a) @ H)).sum((1, 2)), (counts + counts.mT).clamp(max=1)
        a = a - torch.diag_embed(1 / (counts.sum(2) + 1))
    else:
        trace = (a * distances).sum((1, 2)) / 2
    chance = []
    for weights in a / a.sum((1, 2), keepdim=True):
        near, far = weights.sum(1), weights.sum(0)
        centred = torch.cdist(H - near @ H, H - far @ H).square()
        chance.append((weights * centred).sum() / (near @ centred @ far))
    expected = {"none": trace, "edges": trace / counts.sum((1, 2)), "chance": torch.stack(chance)}
    for scaling, s in expected.items():
        found = stack.roughness(H, stack.neighbours @ H, scaling)
        torch.testing.assert_close(found, s, atol=2e-3 if scaling == "chance" else 1e-9, rtol=0)


@given(
    st.integers(1, 250),
    st.sampled_from([1e-3, 1, 1e5]),
    st.sampled_from([1e-3, 0.3, 1, 50, 1e4, 1e9]),
    st.integers(0, 999),
)
def test_coefficients_lie_on_the_simplex_and_match_a_reference_solver(count, size, penalty, seed):
    s = size * np.random.default_rng(seed).random(count)
    mu = best_coefficients(torch.from_numpy(s), penalty).numpy()
    assert mu.min() >= 0 and mu.sum() == pytest.approx(1)
    np.testing.assert_allclose(mu, simplex_projection((s.min() - s) / (2 * penalty)), atol=1e-8)


def test_without_a_penalty_the_smoothest_relation_takes_all():
    assert best_coefficients(torch.tensor([3.0, 1, 2]), 0).tolist() == [0, 1, 0]


def test_a_very_large_lambda2_gives_appnp_on_the_averaged_graph():
    *_, (z, _) = rounds(6, "symmetric", "none", 4, 1e12)
    averaged = normalised("symmetric").mean(0)
    receiver, sender = averaged.nonzero().T
    appnp = APPNP(6, alpha=1 / (1 + 4), normalize=False)
    expected = appnp(H, torch.stack([sender, receiver]), averaged[receiver, sender])
    torch.testing.assert_close(z, expected)


@pytest.mark.parametrize("adjacency", ["symmetric", "row", "walk"])
@pytest.mark.parametrize("scaling", ["none", "edges", "chance"])
def test_an_empty_relation_never_gets_more_weight_than_another(adjacency, scaling):
    graph = prepare(awkward("an empty relation")).graph
    settings = {"adjacency": adjacency, "scaling": scaling, "lambda1": 1, "lambda2": 1}
    model = EMRGNN(graph.schema, layers=2, **settings).eval()
    assert model(graph).isfinite().all()
    for weights in model.relation_weights().values():
        assert weights["b -[empty]-> a"] == min(weights.values())


def test_a_batch_skips_rows_without_changing_those_that_it_reads():
    graph, examples = prepare(make_data({"a": (60, 3)}, {("a", "r", "a"): 90}))
    model, read = EMRGNN(graph.schema, layers=2, lambda1=1, lambda2=1), [54, 55, 57, 58]
    batch = Batch(graph, examples.nodes[read], examples.labels[read], examples.part(Split.TRAIN))
    torch.testing.assert_close(model.logits(batch), model(graph)[read])


def communities():
    """Nodes of three classes, four fifths of whose links stay within the class."""
    data, y = HeteroData(), torch.arange(450) % 3
    data["node"].x, data["node"].y = torch.randn(450, 8) + torch.eye(8)[y], y
    for part, key in enumerate(["train_mask", "val_mask", "test_mask"]):
        data["node"][key] = torch.arange(450) // 150 == part
    u = torch.randint(450, (1800,))
    v = 3 * torch.randint(150, (1800,)) + y[u].where(torch.rand(1800) < 0.8, (y[u] + 1) % 3)
    data["node", "knows", "node"].edge_index = torch.stack([u, v])
    data["node", "rev_knows", "node"].edge_index = torch.stack([v, u])
    return data, "node", "node"


def papers():
    return Synthetic(1000).read(), "author", "paper"


@pytest.mark.parametrize("make", [communities, papers])
@pytest.mark.parametrize("edges", [300, 4000])
def test_by_default_a_planted_noise_relation_gets_the_smallest_coefficient(make, edges, tmp_path):
    torch.manual_seed(0)
    data, sender, receiver = make()
    noise = torch.stack([torch.randint(data[t].num_nodes, (edges,)) for t in (sender, receiver)])
    data[sender, "noise", receiver].edge_index = noise
    data[receiver, "rev_noise", sender].edge_index = noise.flip(0)
    settings = compose(["model=emrgnn", "trainer.max_epochs=40"])
    train(settings, tmp_path, Given(data))

    (run,) = json.loads((tmp_path / "result.json").read_text())["runs"]
    weights = run["relation_weights"]["layer 8"]
    planted = [weight for name, weight in weights.items() if "noise" in name]
    others = [weight for name, weight in weights.items() if "noise" not in name]
    assert len(planted) == 2 and max(planted) < min(others)
