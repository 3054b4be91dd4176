from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given

from hetlab.errors import HetlabError
from hetlab.graph import Split
from hetlab.graph.metapaths import derive_metapaths, graded_metapaths, resolve_metapaths
from hetlab.graph.metapaths.propagation import (
    path_means,
    propagated_labels,
    summed_path_means,
    walk_ends,
)
from hetlab.tasks import TASKS
from tests.support.dense import in_float64, mean_matrix, small_graph, small_labelled_graph
from tests.support.graphs import random_data


def propagated(graph, path, examples):
    known, schema = examples.part(Split.TRAIN), graph.schema
    rows = TASKS[schema.task].label_matrix(known.labels, len(schema.classes))
    return propagated_labels(graph, path, known.nodes, rows)


@given(random_data())
def test_labels_come_from_other_training_nodes_only(data):
    graph, examples = in_float64(data)
    y = F.one_hot(examples.labels, 3).double() * (examples.split == Split.TRAIN)[:, None]
    for path in derive_metapaths(graph.schema, hops=5, most=20):
        if path.closed and path.steps:
            expected = mean_matrix(graph, path).fill_diagonal_(0) @ y
            torch.testing.assert_close(propagated(graph, path, examples), expected)


def test_a_regression_label_never_returns_to_its_node():
    graph, examples = small_labelled_graph()
    graph = replace(graph, schema=replace(graph.schema, task="regression", classes=()))
    (path,) = resolve_metapaths(graph.schema, [list("ababa")])
    values = torch.arange(9.0)
    before = propagated(graph, path, replace(examples, labels=values))
    moved = 0
    for node in examples.part(Split.TRAIN).nodes:
        after = propagated(graph, path, replace(examples, labels=values.where(values != node, 77)))
        assert torch.equal(before[node], after[node])
        moved += not torch.equal(before, after)
    assert moved


def test_a_path_whose_diagonal_would_be_huge_is_refused():
    edges = {("a", "ab", "b"): 50_000, ("b", "ba", "a"): 50_000}
    graph, examples = small_labelled_graph({"a": (50_000, 1), "b": (2, 1)}, edges)
    short, long = resolve_metapaths(graph.schema, [list("aba"), list("ababa")])
    assert propagated(graph, short, examples).any()
    with pytest.raises(HetlabError, match=r"Lower model\.label_hops"):
        propagated(graph, long, examples)


@given(random_data())
def test_shared_passes_give_each_paths_own_means(data):
    graph = in_float64(data).graph
    paths = graded_metapaths(graph.schema, hops=4, most=8)
    values = [torch.randn(each.count, 2, dtype=torch.float64) for each in graph.schema.node_types]
    expected = {path: mean_matrix(graph, path) @ values[path.types[-1]] for path in paths}
    found = summed_path_means(graph, [(path, values[path.types[-1]]) for path in paths])
    torch.testing.assert_close(found, sum(expected.values()))
    for end, at_end in enumerate(values):
        ending = [path for path in paths if path.types[-1] == end]
        found = list(path_means(graph, ending, at_end))
        torch.testing.assert_close(found, [expected[path] for path in ending])
    for path in paths:
        torch.testing.assert_close(walk_ends(graph, path), mean_matrix(graph, path).mean(0))


def test_short_paths_keep_apart_the_relations_that_long_ones_merge():
    schema = small_graph(relations={("a", f"r{k}", "a"): 5 for k in range(3)}).schema
    steps = [path.steps for path in graded_metapaths(schema, hops=3, most=10)]
    every = tuple(range(len(schema.relations)))
    assert {((k,),) for k in every} | {(every,) * 3} <= set(steps)
