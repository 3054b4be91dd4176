from collections import Counter
from dataclasses import replace

import pytest
import torch
from hypothesis import given

from hetlab.config import build
from hetlab.config.compose import compose
from hetlab.errors import HetlabError
from hetlab.graph.metapaths import derive_metapaths, resolve_metapaths
from hetlab.graph.walks import instances, neighbours, pair_estimate
from tests.support.dense import in_float64, listed_instances, path_counts, small_graph
from tests.support.graphs import random_data


def walked(graph, path, walks):
    return [tuple(each) for each in instances(graph, path, walks).T.tolist()]


def through_hubs(nodes, names="aba"):
    edges = {("a", "ab", "b"): nodes, ("b", "ba", "a"): nodes}
    graph = small_graph({"a": (nodes, 1), "b": (2, 1)}, edges)
    return graph, *resolve_metapaths(graph.schema, [list(names)])


@given(random_data())
def test_instances_are_all_of_a_nodes_or_a_sample_without_repeats(data):
    graph = in_float64(data).graph
    for path in derive_metapaths(graph.schema, hops=2, most=6):
        listed, sample = listed_instances(graph, path), walked(graph, path, 3)
        assert sorted(walked(graph, path, 10_000)) == listed
        assert Counter(sample) <= Counter(listed)
        totals = Counter(walk[0] for walk in listed)
        assert Counter(walk[0] for walk in sample) == {u: min(n, 3) for u, n in totals.items()}


@given(random_data())
def test_neighbours_are_the_distinct_ends_and_within_the_estimate(data):
    graph = in_float64(data).graph
    for path in derive_metapaths(graph.schema, hops=4, most=12):
        joined = path_counts(graph, path) > 0
        assert (joined.sum(1) <= pair_estimate(graph, path)).all()
        if path.closed:
            joined.fill_diagonal_(True)
        for walks in (None, 10**9) if len(path.steps) < 3 else (None,):
            pattern = neighbours(graph, path, walks)
            assert pattern.rows.diff().ge(0).all()
            found = torch.stack([pattern.rows, pattern.columns], dim=1)
            assert sorted(found.tolist()) == joined.nonzero().tolist()


def test_a_sample_follows_the_share_of_instances_through_each_node():
    graph, path = through_hubs(300)
    listed, sample = listed_instances(graph, path), walked(graph, path, 20)
    totals, through = Counter(w[0] for w in listed), Counter(w[:2] for w in listed)
    taken = Counter(w[:2] for w in sample)
    assert all(abs(taken[key] - 20 * n / totals[key[0]]) <= 1 for key, n in through.items())


def test_a_sample_does_not_depend_on_the_order_of_the_edges():
    graph, path = through_hubs(300)
    flipped = replace(graph, edges=tuple(edges.flip(1) for edges in graph.edges))
    assert walked(graph, path, 5) == walked(flipped, path, 5)


def test_a_huge_metapath_is_refused_unbuilt_and_can_be_sampled():
    graph, path = through_hubs(100_000)
    with pytest.raises(HetlabError, match=r"a <- b <- a .* limit is 30,000,000. Set model.walks"):
        neighbours(graph, path, None)
    with pytest.raises(HetlabError, match=r"Lower model\.walks"):
        instances(graph, path, 1000)
    assert 100_000 < len(neighbours(graph, path, 2).rows) <= 300_000


def test_instances_past_numbering_are_refused():
    with pytest.raises(HetlabError, match="too many to number"):
        instances(*through_hubs(1000, "ab" * 8), 2)


@pytest.mark.parametrize(
    ("dataset", "pairs"),
    [
        ("acm", [57_853, 4_338_213]),
        ("imdb", [17_446, 85_358]),
        ("dblp", [11_113, 5_000_495, 7_043_571]),
    ],
)
def test_the_benchmarks_metapaths_have_the_sizes_in_the_papers_table(real_data, dataset, pairs):
    settings = compose(["model=han", f"dataset={dataset}"])
    graph = build.data(settings["dataset"]).graph
    paths = resolve_metapaths(graph.schema, settings["model"]["metapaths"])
    assert [len(neighbours(graph, path, None).rows) for path in paths] == pairs
