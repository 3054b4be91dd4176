import pytest
import torch

from hetlab.data.prepare import add_reverse, prepare
from hetlab.data.storage import load_graph, save_graph
from tests.support.graphs import make_data
from tests.support.tables import item_spec, items, read


@pytest.fixture
def data():
    """Relations 0 and 3 are declared reverses, 1 and 4 undeclared ones, and 5 is symmetric."""
    relations = {("b", "r", "a"): 12, ("b", "s", "a"): 12, ("a", "alone", "a"): 12}
    data = make_data({"a": (9, 3), "b": (6, 2)}, relations)
    add_reverse(data, ("b", "r", "a"))
    data["a", "back", "b"].edge_index = data["b", "s", "a"].edge_index.flip(0, 1)
    data["a", "mutual", "a"].edge_index = torch.tensor([[0, 1, 2, 5], [1, 0, 5, 2]])
    return data


def test_declared_unnamed_and_symmetric_reverses_are_paired(data):
    assert prepare(data).graph.reverses == (3, 4, None, 0, 1, 5)


def test_a_declared_reverse_comes_before_a_relation_with_the_same_edges(data):
    data["b", "r", "a"].edge_index = data["b", "s", "a"].edge_index
    del data["a", "rev_r", "b"]
    add_reverse(data, ("b", "r", "a"))
    assert prepare(data).graph.reverses == (5, 3, None, 1, 4, 0)


def test_reverses_follow_the_relations_that_are_kept(data):
    assert prepare(data).graph.with_relations([5, 3, 1, 0]).reverses == (0, 3, None, 1)


def test_reverses_are_saved(data, tmp_path):
    # Only the declaration pairs these two, so loading cannot find them again from the edges.
    data["a", "rev_r", "b"].edge_index = data["a", "rev_r", "b"].edge_index[:, :3]
    save_graph(prepare(data), tmp_path / "graph")
    assert load_graph(tmp_path / "graph").graph.reverses == (3, 4, None, 0, 1, 5)


def test_a_name_alone_makes_no_reverse(tmp_path):
    ends = "from: item, to: item, from_id: a, to_id: b"
    edges = f"""edges:
  - {{name: x, file: x.csv, {ends}, reverse: false}}
  - {{name: rev_x, file: y.csv, {ends}, reverse: false}}
  - {{name: z, file: z.csv, {ends}}}"""
    files = {"x": "a,b\nn0,n1\n", "y": "a,b\nn2,n3\n", "z": "a,b\nn4,n5\n"}
    graph = prepare(read(tmp_path, graph=item_spec(rest=edges), items=items(), **files)).graph
    names = [relation.name for relation in graph.schema.relations]
    found = [None if k is None else names[k] for k in graph.reverses]
    expected = {"x": None, "rev_x": None, "z": "rev_z", "rev_z": "z"}
    assert dict(zip(names, found, strict=True)) == expected
