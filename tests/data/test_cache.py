import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from hetlab.data.cache import cached_graph
from hetlab.data.prepare import prepare
from tests.support.graphs import AWKWARD, awkward


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HETLAB_CACHE", str(tmp_path))


def never():
    pytest.fail("the graph was built again")


def contents(graph):
    features = [None if x is None else x.to_dense().tolist() for x in graph.features]
    tensors = [each.tolist() for each in (*graph.edges, graph.labels, graph.split)]
    return graph.schema, features, tensors, graph.ids


@pytest.mark.parametrize("name", AWKWARD)
def test_a_graph_comes_back_whole(name):
    data = awkward(name)
    data[data.target].ids = {"né": [f"00{n}" for n in range(data[data.target].num_nodes)]}
    built = cached_graph("key", lambda: prepare(data))
    assert contents(cached_graph("key", never)) == contents(built)


def test_other_inputs_give_another_graph():
    cached_graph("one", lambda: prepare(awkward("one node type")))
    assert len(cached_graph("two", lambda: prepare(awkward("odd names"))).features) == 3


def test_a_damaged_file_is_built_again(tmp_path):
    graph = prepare(awkward("odd names"))
    cached_graph("key", lambda: graph)
    (path,) = tmp_path.rglob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-20])
    assert cached_graph("key", lambda: graph) is graph
    assert contents(cached_graph("key", never)) == contents(graph)


def test_of_jobs_that_start_together_one_builds():
    builds = []

    def build():
        builds.append(1)
        time.sleep(0.2)
        return prepare(awkward("odd names"))

    with ThreadPoolExecutor(4) as pool:
        graphs = list(pool.map(cached_graph, ["key"] * 4, [build] * 4))
    assert len(builds) == 1
    assert all(torch.equal(graph.labels, graphs[0].labels) for graph in graphs)
