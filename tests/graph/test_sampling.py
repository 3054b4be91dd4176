from collections import Counter

import pytest
import torch
from scipy.stats import chisquare
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hetlab.data.loaders import Sampled, adjacency
from hetlab.data.prepare import prepare
from hetlab.graph import Inbox
from hetlab.graph.features import log_degrees
from hetlab.graph.sampling.chunked import Chunked
from hetlab.graph.sampling.sampler import Budget, sample
from hetlab.models.homogeneous import _normalised_adjacency
from hetlab.testing.graphs import make_data

DEGREES = {"few": 2, "some": 7, "many": 23}
RECEIVERS = 4000


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def draw(graph, seeds, fanouts, seed=0, budget=None):
    budget = budget and Budget(budget, budget)
    return sample(graph, graph.derived(adjacency), seeds, fanouts, seeded(seed), budget)


def node_indices(block):
    return [block.node_index(a) for a in range(len(block.schema.node_types))]


def original_edges(block, k):
    relation, (sender, receiver) = block.schema.relations[k], block.edges[k]
    ends = block.node_index(relation.sender)[sender], block.node_index(relation.receiver)[receiver]
    return list(zip(*(each.tolist() for each in ends), strict=True))


@pytest.fixture(scope="module")
def alike():
    """Every target has the same neighbours, so one batch is thousands of independent draws."""
    data = make_data({"a": (RECEIVERS, 1), "b": (23, 1)}, {})
    for name, degree in DEGREES.items():
        pairs = torch.cartesian_prod(torch.arange(degree), torch.arange(RECEIVERS))
        data["b", name, "a"].edge_index = pairs.T
    return prepare(data).graph


@pytest.fixture(scope="module")
def tangled():
    ends = ("ab", "ba", "aa", "ca", "bc")
    types = {"a": (12, 3), "b": (9, 8), "c": (4, 0)}
    return prepare(make_data(types, {(each[0], each, each[1]): 50 for each in ends})).graph


@pytest.mark.parametrize("fanout", [1, 3, 6])
def test_each_relation_draws_its_fanout_uniformly_and_without_repeats(alike, fanout):
    block = draw(alike, torch.arange(RECEIVERS), [fanout])
    for k, degree in enumerate(DEGREES.values()):
        edges, drawn = original_edges(block, k), min(fanout, degree)
        assert len(set(edges)) == len(edges)
        assert Counter(receiver for _, receiver in edges) == dict.fromkeys(range(RECEIVERS), drawn)
        assert block.edge_weights[k].tolist() == pytest.approx([degree / drawn] * len(edges))
        counts = Counter(sender for sender, _ in edges)
        assert len(counts) == degree
        if drawn < degree:
            # Without replacement, a count has 1 − k/d of the variance that the test expects.
            found = torch.tensor([*counts.values()], dtype=torch.float64)
            found = found.mean() + (found - found.mean()) / (1 - drawn / degree) ** 0.5
            assert chisquare(found).pvalue > 0.001


def test_relations_and_nodes_draw_independently(alike):
    block = draw(alike, torch.arange(RECEIVERS), [1])
    some, many = ([sender for sender, _ in original_edges(block, k)] for k in (1, 2))
    for first, second, cells in ((some, many, 7 * 23), (some[::2], some[1::2], 7 * 7)):
        pairs = Counter(zip(first, second, strict=True))
        assert len(pairs) == cells
        assert chisquare([*pairs.values()]).pvalue > 0.001


def test_a_sample_has_only_real_edges_and_the_whole_graphs_inputs(tangled):
    seeds = torch.tensor([5, 0, 9])
    block = draw(tangled, seeds, [2, 1, 2])
    assert block.node_index(0)[:3].equal(seeds)
    assert len(block.numbers.unique()) == len(block.numbers)
    for k, edges in enumerate(tangled.edges):
        assert Counter(original_edges(block, k)) <= Counter(map(tuple, edges.T.tolist()))
    for a, nodes in enumerate(node_indices(block)):
        found = block.per_node(a, log_degrees, a).to_dense()
        assert found.equal(log_degrees(tangled, a).to_dense()[nodes])
    assert block.features[1].to_dense().equal(tangled.features[1].to_dense()[block.node_index(1)])


@pytest.mark.parametrize("budget", [None, 50])
def test_normalised_adjacencies_are_the_whole_graphs_in_expectation(tangled, budget):
    seeds, types, draws = torch.arange(12), (0, 1, 2), 500

    def means(graph, nodes):
        inbox, one_hot = Inbox(graph, 0), torch.eye(25).split([12, 9, 4])
        states = {a: one_hot[a][nodes[a]] for a in types}
        messages = inbox.mean @ inbox.stack(states, states[0][:12])
        return inbox.combine(messages, torch.tensor([0.2, 0.3, 0.5]))

    found = []
    for seed in range(draws):
        block = draw(tangled, seeds, [2], seed, budget)
        symmetric = _normalised_adjacency(block, types, (0,)) @ torch.eye(25)[block.numbers]
        found.append(torch.stack([means(block, node_indices(block)), symmetric]))
    found = torch.stack(found)
    symmetric = _normalised_adjacency(tangled, types, (0,)).to_dense()
    expected = torch.stack([means(tangled, [slice(None)] * 3), symmetric])
    assert found.std(0).max() > 0.05
    assert ((found.mean(0) - expected).abs() <= 4.5 * found.std(0) / draws**0.5 + 1e-6).all()


def test_with_a_budget_a_hub_draws_for_each_edge_that_led_to_it():
    data = make_data({"a": (500, 1), "hub": (1, 1)}, {})
    edges = torch.stack([torch.arange(500), torch.zeros(500, dtype=torch.long)])
    data["a", "in", "hub"].edge_index, data["hub", "has", "a"].edge_index = edges, edges.flip(0)
    graph, seeds = prepare(data).graph, torch.arange(20)
    for budget, expected in ((None, 4), (1000, 80), (50, 50)):
        assert draw(graph, seeds, [1, 4], budget=budget).edges[0].shape[1] == expected


def test_the_default_fanout_bounds_a_batch_at_any_depth():
    relations = {("a", f"r{k}", "a"): 200_000 for k in range(8)}
    graph = prepare(make_data({"a": (200_000, 0)}, relations)).graph
    for hops in (2, 3, 5, 20):
        block = Sampled().sample(graph, torch.arange(512), hops, seeded())
        edges_in_all_layers = sum(edges for _, edges in block.sizes)
        assert 30_000 < edges_in_all_layers < 2_000_000


class Allocations(TorchDispatchMode):
    """The number of values in all the tensors that operations make."""

    values = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        made = operation(*arguments, **keywords or {})
        if not (operation._schema.is_mutable or operation.is_view):
            self.values += sum(x.numel() for x in tree_leaves(made) if torch.is_tensor(x))
        return made


def test_a_batch_costs_the_same_in_a_large_graph_with_large_hubs():
    def cost(nodes):
        data = make_data({"a": (nodes, 8), "hub": (2, 0)}, {})
        edges = torch.stack([torch.arange(nodes), torch.arange(nodes) % 2])
        data["a", "in", "hub"].edge_index, data["hub", "has", "a"].edge_index = edges, edges.flip(0)
        graph = prepare(data).graph
        for _ in range(2):  # The first builds what all batches share.
            with Allocations() as allocations:
                block = draw(graph, torch.arange(8), [3, 3], budget=100)
                Inbox(block, 0), block.features, block.per_node(0, log_degrees, 0)
        return allocations.values

    assert cost(100_000) < 1.1 * cost(1000)


@pytest.mark.parametrize("size", [1, 20, 45, 10_000])
def test_chunks_cover_each_edge_once_and_only_a_hub_passes_their_size(tangled, size):
    chunked, seen = Chunked(tangled, adjacency, size), [Counter() for _ in tangled.edges]
    for a in range(3):
        chunks = list(chunked.chunks(a))
        receivers = torch.cat([each.node_index(a)[: each.num_receivers] for each in chunks])
        assert receivers.equal(torch.arange(tangled.count(a)))
        for chunk in chunks:
            assert chunk.num_receivers == 1 or chunk.num_receivers + len(chunk.links.sender) <= size
            for k, counts in enumerate(seen):
                counts.update(original_edges(chunk, k))
    assert seen == [Counter(map(tuple, edges.T.tolist())) for edges in tangled.edges]
