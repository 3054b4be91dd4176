import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from hetlab.data.cache import cached_graph, persisted
from hetlab.data.prepare import prepare
from hetlab.graph import LabelledGraph
from tests.support.graphs import AWKWARD, awkward
from tests.support.memory import linux_only, pages_of


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HETLAB_CACHE", str(tmp_path))


def never():
    pytest.fail("the graph was built again")


def contents(data):
    graph, examples = data
    features = [None if x is None else x.to_dense().tolist() for x in graph.features]
    tensors = [each.tolist() for each in (*graph.edges, examples.labels, examples.split)]
    return graph.schema, features, tensors, graph.ids, graph.reverses


@pytest.mark.parametrize("name", AWKWARD)
def test_a_graph_comes_back_whole(name):
    data = awkward(name)
    data[data.target].ids = {"né": [f"00{n}" for n in range(data[data.target].num_nodes)]}
    built = prepare(data)
    assert contents(cached_graph("key", lambda: built)) == contents(built)
    assert contents(cached_graph("key", never)) == contents(built)


def test_other_inputs_give_another_graph():
    cached_graph("one", lambda: prepare(awkward("one node type")))
    assert len(cached_graph("two", lambda: prepare(awkward("odd names"))).graph.features) == 3


def test_a_damaged_file_is_built_again(tmp_path):
    graph = prepare(awkward("odd names"))
    cached_graph("key", lambda: graph)
    (path,) = tmp_path.rglob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-20])
    assert contents(cached_graph("key", lambda: graph)) == contents(graph)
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
    assert all(torch.equal(each.examples.labels, graphs[0].examples.labels) for each in graphs)


def large():
    graph, examples = prepare(awkward("one node type"))
    edges = torch.arange(1 << 20).reshape(2, -1) % 7
    return LabelledGraph(replace(graph, edges=(edges, *graph.edges[1:])), examples)


BUILDS = []


def degrees(edges, end):
    BUILDS.append(end)
    return {"degrees": edges[end].bincount(), "sorted": edges[end].sort().values}


HOLD_OPEN = """
import mmap, sys
files = [open(path) for path in sys.argv[1:]]
maps = [mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) for file in files]
print(sum(sum(each[::4096]) for each in maps), flush=True)
input()
"""


@linux_only
def test_the_process_that_builds_shares_its_pages_too(tmp_path):
    edges = cached_graph("key", large).graph.edges[0]
    tensors = edges, persisted(degrees, edges, 0)["sorted"]
    for tensor in tensors:
        tensor.sum()
        assert pages_of(tensor)[1] >= tensor.nbytes
    command = [sys.executable, "-c", HOLD_OPEN, *tmp_path.rglob("*.safetensors")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        pages = [pages_of(tensor) for tensor in tensors]
        other.communicate(b"\n")
    for tensor, (resident, private) in zip(tensors, pages, strict=True):
        assert resident >= tensor.nbytes
        assert private == 0


def test_writing_in_place_leaves_the_cache_as_it_was():
    edges, expected = cached_graph("key", large).graph.edges[0], degrees(large().graph.edges[0], 0)
    edges.numpy()[:] = 0
    persisted(degrees, edges, 0)["degrees"].zero_()
    again = cached_graph("key", never).graph.edges[0]
    assert torch.equal(again, large().graph.edges[0])
    torch.testing.assert_close(persisted(degrees, again, 0), expected)


def test_derived_tensors_serve_each_view_that_keeps_their_inputs():
    BUILDS.clear()
    persisted(degrees, cached_graph("key", large).graph.edges[0], 0)
    view = cached_graph("key", never).graph.with_relations([0])
    found = [persisted(degrees, view.edges[0], end) for end in (0, 1)]
    assert BUILDS == [0, 1]
    torch.testing.assert_close(found, [degrees(view.edges[0], end) for end in (0, 1)])


def test_a_write_in_place_stores_nothing_that_derives_from_it():
    edges = cached_graph("key", large).graph.edges[0]
    persisted(degrees, edges.add_(1), 0)
    again = cached_graph("key", never).graph.edges[0]
    assert torch.equal(again, large().graph.edges[0])
    torch.testing.assert_close(persisted(degrees, again, 0), degrees(again, 0))


@pytest.mark.parametrize("change", [lambda x: x[:, :-9], lambda x: x.flip(0), lambda x: x * 2])
def test_changed_inputs_neither_find_nor_store(tmp_path, change):
    edges = cached_graph("key", large).graph.edges[0]
    persisted(degrees, edges, 0)
    files, changed = set(tmp_path.rglob("*")), change(edges)
    torch.testing.assert_close(persisted(degrees, changed, 0), degrees(changed, 0))
    assert set(tmp_path.rglob("*")) == files


def test_the_cache_can_be_deleted_under_a_run(tmp_path):
    edges = cached_graph("key", large).graph.edges[0]
    shutil.rmtree(tmp_path / "graphs")
    torch.testing.assert_close(persisted(degrees, edges, 0), degrees(large().graph.edges[0], 0))
