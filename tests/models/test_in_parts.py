"""Every model that takes samples and chunks must give on them what it gives on the whole graph."""

import pytest
import torch
from omegaconf import OmegaConf

from hetlab.config.compose import CONF
from hetlab.data.loaders import Sampled, adjacency
from hetlab.data.prepare import prepare
from hetlab.graph import Batch, Split
from hetlab.graph.sampling.chunked import Chunked
from hetlab.models.base import NodeModel
from hetlab.targets import locate
from hetlab.testing.graphs import AWKWARD, awkward, make_data

MODELS = ["hetgtan", "hetgtcn", "hetgcn", "hetgat", "rgcn", "ergcn", "hgt", "simplehgn"]
MODELS += ["gcn", "gat", "sehgnn", "mlp"]
VARIANTS = [
    ("hetgtan", {"aggregator": "none", "heads": 2, "layers": 4}),
    ("hetgtcn", {"aggregator": "weighted", "embeddings": True}),
    ("hetgat", {"aggregator": "mean", "layers": 3}),
    ("simplehgn", {"layers": 3, "beta": 0.4, "features": "target"}),
    ("gcn", {"layers": 3}),
    ("rgcn", {"layers": 3, "bases": 2}),
    ("sehgnn", {"hops": 3, "degrees": True}),
    ("sehgnn", {"embeddings": True, "degrees": True}),
]
CPU = torch.device("cpu")


def build(name, data, **settings):
    """A model in double precision with no parameter at zero, its graph, and the known labels."""
    graph, examples = prepare(data)
    graph = graph.to(CPU, torch.float64)
    config = OmegaConf.to_container(OmegaConf.load(CONF / f"model/{name}.yaml"), resolve=True)
    target, _ = config.pop("_target_"), config.pop("name")
    torch.manual_seed(0)
    model = locate(target, NodeModel).from_settings(graph.schema, config | {"hidden": 8} | settings)
    for parameter in model.double().parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return model.eval(), graph, examples.part(Split.TRAIN)


def logits(model, graph, known, rows=None):
    """Of the first target nodes, or of all."""
    nodes = torch.arange(rows or graph.count(graph.schema.target))
    return model.logits(Batch(graph, nodes, torch.full_like(nodes, -1), known))


def rich(widths=(3, 8, 0)):
    types = dict(zip("abc", zip((14, 9, 5), widths, strict=True), strict=True))
    ends = ("ab", "ba", "ac", "ca", "aa", "bc", "cb")
    return make_data(types, {(each[0], each, each[1]): 30 for each in ends})


@torch.no_grad()
def assert_same_in_parts(model, graph, known, sizes):
    # The chunks go first, so that they cannot profit from the weights that a whole pass leaves.
    found = []
    for size in sizes:
        found.append(
            (logits(model, Chunked(graph, adjacency, size), known), model.relation_weights())
        )
    expected = logits(model, graph, known)
    for outputs, weights in found:
        torch.testing.assert_close(outputs, expected)
        torch.testing.assert_close(weights, model.relation_weights())
    model.freeze_statistics()
    torch.testing.assert_close(logits(model, Chunked(graph, adjacency, sizes[-1]), known), expected)
    seeds = torch.tensor([7, 2, 5])
    everything = Sampled(fanout=1000).sample(graph, seeds, model.hops, torch.Generator())
    torch.testing.assert_close(logits(model, everything, known, 3), expected[seeds])


@pytest.mark.parametrize(("name", "settings"), [*((name, {}) for name in MODELS), *VARIANTS])
def test_chunks_of_any_size_and_complete_samples_are_exact(name, settings):
    assert_same_in_parts(*build(name, rich(), **settings), sizes=(1, 25, 1000))


@pytest.mark.parametrize("bases", [None, 2])
def test_one_hot_inputs_are_exact(bases):
    model, graph, known = build("rgcn", rich((0, 0, 0)), bases=bases, degrees=False)
    assert model.project is None
    assert_same_in_parts(model, graph, known, sizes=(25,))


@pytest.mark.parametrize("graph", AWKWARD)
@pytest.mark.parametrize("name", MODELS)
def test_awkward_graphs_are_exact(name, graph):
    assert_same_in_parts(*build(name, awkward(graph)), sizes=(20,))


@pytest.mark.parametrize(("name", "settings"), [*((name, {}) for name in MODELS), *VARIANTS])
def test_a_sample_of_equal_neighbours_stands_for_all_of_them(name, settings):
    """Sampling adds no noise here, so a wrong share for a relation or for the node itself shows."""
    data = make_data({"a": (9, 3), "b": (12, 2), "c": (5, 2)}, {})
    for sender in "bc":
        data[sender].x = data[sender].x[:1].expand_as(data[sender].x)
        pairs = torch.cartesian_prod(torch.arange(data[sender].num_nodes), torch.arange(9))
        data[sender, "to", "a"].edge_index = pairs.T
    model, graph, known = build(name, data, **settings)
    with torch.no_grad():
        expected = logits(model, graph, known)
        model.freeze_statistics()
        block = Sampled(fanout=2).sample(graph, torch.arange(4), model.hops, torch.Generator())
        assert len(block.links.sender) == (16 if model.hops else 0)
        torch.testing.assert_close(logits(model, block, known, 4), expected[:4])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("hetgtan", {"embeddings": True, "aggregator": "weighted"}),
        ("rgcn", {"degrees": False, "bases": None}),
        ("rgcn", {"degrees": False, "bases": 2}),
        ("simplehgn", {"embeddings": True}),
        ("sehgnn", {"embeddings": True, "degrees": True}),
    ],
)
def test_a_sample_gives_node_tables_their_gradient_as_a_sparse_one(name, settings):
    model, graph, known = build(name, rich((0, 0, 0)), **settings)
    seeds, parameters = torch.tensor([7, 2]), list(model.parameters())
    block = Sampled(fanout=1000).sample(graph, seeds, model.hops, torch.Generator())
    found = torch.autograd.grad(logits(model, block, known, 2)[:, 0].sum(), parameters)
    expected = torch.autograd.grad(logits(model, graph, known)[seeds, 0].sum(), parameters)
    assert any(each.is_sparse for each in found)
    torch.testing.assert_close([each.to_dense() for each in found], list(expected))


def test_semantic_weights_are_exact_where_those_of_a_chunk_underflow():
    model, graph, known = build("hetgtan", rich())
    for update in model.layers[0]:
        update.aggregator.query.data *= 5000
    assert_same_in_parts(model, graph, known, sizes=(1,))
