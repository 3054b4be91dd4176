import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hetlab.data.prepare import prepare
from hetlab.errors import HetlabError
from hetlab.models.het import HetGAT, HetGCN, HetGTAN, HetGTCN
from tests.support.graphs import AWKWARD, awkward, make_data, random_data
from tests.support.het_reference import reference_logits

MODELS = {"hetgtan": HetGTAN, "hetgtcn": HetGTCN, "hetgat": HetGAT, "hetgcn": HetGCN}
VARIANTS = [
    (name, aggregator)
    for name, model in MODELS.items()
    for aggregator in ["semantic", "mean", "weighted", *(["none"] if model.attention else [])]
]


def assert_matches_reference(data, name, aggregator, layers, heads=1, hidden=6, exact=True):
    torch.manual_seed(0)
    graph = prepare(data).graph
    heads = heads if MODELS[name].attention else 1
    shape = {"layers": layers, "hidden": hidden, "semantic_hidden": 5, "heads": heads}
    model = MODELS[name](graph.schema, aggregator=aggregator, **shape)
    parameters = list(model.parameters())
    for parameter in parameters:
        torch.nn.init.normal_(parameter, std=1.5 * hidden**-0.5)
    direction = torch.randn(graph.count(graph.schema.target), 3)

    def with_gradients(logits):
        gradients = torch.autograd.grad(
            (logits * direction).sum(), parameters, materialize_grads=True
        )
        return [each.double() for each in (logits, *gradients)]

    dtype = torch.float64 if exact else torch.float32
    actual = with_gradients(model.to(dtype)(graph.to(graph.device, dtype)))
    expected = with_gradients(reference_logits(data, model.double(), name, aggregator))
    tolerance = 1e-6 if exact else 1e-3
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("name", "aggregator"), VARIANTS)
@settings(max_examples=12)
@given(data=random_data(), layers=st.integers(1, 4), heads=st.sampled_from([1, 2]))
def test_equals_the_equations_on_random_graphs(name, aggregator, data, layers, heads):
    assert_matches_reference(data, name, aggregator, layers, heads)


@pytest.mark.parametrize("graph", AWKWARD)
def test_equals_the_equations_on_awkward_graphs(graph):
    for name, aggregator in VARIANTS:
        assert_matches_reference(awkward(graph), name, aggregator, layers=3)


@pytest.mark.parametrize("name", MODELS)
def test_float32_is_within_rounding_on_a_graph_large_enough_for_the_fast_kernels(name):
    relations = {("a", "r", "b"): 2000, ("b", "r", "a"): 2000, ("a", "s", "a"): 500}
    data = make_data({"a": (1100, 40), "b": (700, 4)}, relations)
    assert_matches_reference(data, name, "semantic", layers=2, hidden=64, exact=False)


def test_types_that_cannot_reach_the_target_are_left_out():
    types = {"a": (6, 2), "b": (6, 2), "c": (6, 2), "sink": (6, 2)}
    links = [("a", "b"), ("b", "a"), ("b", "c"), ("c", "b"), ("a", "sink")]
    schema = prepare(make_data(types, {(s, "r", r): 5 for s, r in links})).graph.schema

    def updated(model):
        return ["".join("abcs"[update.node_type] for update in layer) for layer in model.layers]

    assert updated(HetGTAN(schema, layers=3)) == ["ac", "b", "a"]
    assert updated(HetGAT(schema, layers=3)) == ["abc", "ab", "a"]
    assert [part.node_type for part in HetGTAN(schema, layers=1).project.inputs] == [0, 1]


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **(keywords or {}))
        for each in tree_leaves(result):
            if isinstance(each, torch.Tensor) and each.layout == torch.strided:
                self.size = max(self.size, each.numel())
        return result


@pytest.mark.parametrize("name", MODELS)
def test_nothing_grows_with_edges_times_hidden_or_relations_times_hidden(name):
    nodes, hidden, edges = 400, 64, 20_000
    relations = {("a", "dense", "a"): edges} | {("a", f"r{k}", "a"): 2 for k in range(20)}
    graph = prepare(make_data({"a": (nodes, 3)}, relations)).graph
    model = MODELS[name](graph.schema, layers=2, hidden=hidden, semantic_hidden=hidden)
    with LargestTensor() as largest:
        model(graph).sum().backward()
    assert nodes * hidden <= largest.size < 3 * nodes * hidden


def test_frozen_weights_make_a_prediction_independent_of_unconnected_nodes():
    torch.manual_seed(0)
    data = awkward("self-relations")
    graph = prepare(data).graph
    model = HetGTAN(graph.schema, layers=2).eval()
    before = model(graph)
    data["b"].x, data["b"].num_nodes = torch.cat([data["b"].x, 50 * torch.randn(90, 8)]), 96
    grown = prepare(data).graph
    model.freeze_statistics()
    torch.testing.assert_close(model(grown), before)
    thawed = HetGTAN(graph.schema, layers=2).eval()
    thawed.load_state_dict(model.state_dict())
    assert not torch.allclose(thawed(grown), before, atol=1e-6)


def test_only_attention_models_can_do_without_an_aggregator():
    with pytest.raises(HetlabError, match="semantic, mean or weighted"):
        HetGTCN(prepare(awkward("one node type")).graph.schema, layers=1, aggregator="none")
