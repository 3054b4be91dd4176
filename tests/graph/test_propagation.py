from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given

from hetlab.errors import HetlabError
from hetlab.graph import Split
from hetlab.graph.metapaths import derive_metapaths, resolve_metapaths
from hetlab.graph.propagation import propagated_labels
from tests.support.dense import adjacency, in_float64, small_graph
from tests.support.graphs import random_data


@given(random_data())
def test_labels_come_from_other_training_nodes_only(data):
    graph = in_float64(data)
    y = F.one_hot(graph.labels, 3).double() * (graph.split == Split.TRAIN)[:, None]
    for path in derive_metapaths(graph.schema, hops=5, most=20):
        if path.closed and path.steps:
            matrix = torch.eye(len(y), dtype=torch.float64)
            for step in path.steps:
                matrix = matrix @ F.normalize(adjacency(graph, *step), p=1)
            expected = matrix.fill_diagonal_(0) @ y
            torch.testing.assert_close(propagated_labels(graph, path), expected)


def test_a_regression_label_never_returns_to_its_node():
    graph = small_graph()
    graph = replace(graph, schema=replace(graph.schema, task="regression", classes=()))
    (path,) = resolve_metapaths(graph.schema, [list("ababa")])
    values = torch.arange(9.0)
    before = propagated_labels(replace(graph, labels=values), path)
    moved = 0
    for node in graph.nodes(Split.TRAIN):
        after = propagated_labels(replace(graph, labels=values.where(values != node, 77)), path)
        assert torch.equal(before[node], after[node])
        moved += not torch.equal(before, after)
    assert moved


def test_a_path_whose_diagonal_would_be_huge_is_refused():
    edges = {("a", "ab", "b"): 50_000, ("b", "ba", "a"): 50_000}
    graph = small_graph({"a": (50_000, 1), "b": (2, 1)}, edges)
    short, long = resolve_metapaths(graph.schema, [list("aba"), list("ababa")])
    assert propagated_labels(graph, short).any()
    with pytest.raises(HetlabError, match=r"Lower model\.label_hops"):
        propagated_labels(graph, long)
