import pytest
import torch

from hetlab.config import build
from hetlab.config.compose import compose
from hetlab.data.hgb_folder import HgbFolder
from hetlab.errors import HetlabError
from hetlab.graph import Split

FILES = {
    "node.dat": "".join(f"{n}\tname\t0\t{n},1\n" for n in range(30)) + "30\thub\t1\n",
    "link.dat": "".join(f"30\t{n}\t0\t1.0\n" for n in range(30)),
    "label.dat": "".join(f"{n}\tname\t0\t{n % 2}\n" for n in range(20)),
    "label.dat.test": "".join(f"{n}\tname\t0\t{n % 2}\n" for n in range(20, 28)),
}


def read(folder, changes=()):
    for name, text in (FILES | dict(changes)).items():
        if text is not None:
            (folder / name).write_text(text)
    return HgbFolder(str(folder)).labelled_graph


def benchmark(*overrides):
    return build.data(compose(overrides)["dataset"])


def test_a_stratified_fifth_of_the_training_nodes_is_for_validation(tmp_path):
    examples = read(tmp_path).examples
    assert examples.split.bincount().tolist() == [2, 16, 4, 8]
    assert examples.part(Split.VAL).labels.bincount().tolist() == [2, 2]
    assert examples.part(Split.TEST).nodes.tolist() == list(range(20, 28))


def test_lists_that_a_spreadsheet_has_quoted(tmp_path):
    nodes = "".join(f'{n}\tname\t0\t"{n},1"\n' for n in range(30)) + "30\thub\t1\t\n"
    labels = FILES["label.dat"] + '29\tname\t0\t"0,1"\n'
    graph, examples = read(tmp_path, {"node.dat": nodes, "label.dat": labels})
    assert graph.features[0][7].tolist() == [7, 1]
    assert (graph.schema.task, examples.labels[29].tolist()) == ("multilabel", [1, 1])


def test_ids_written_as_floats(tmp_path):
    graph, _ = read(tmp_path, {"link.dat": "30.0\t2E+01\t0.0\t1.0\n"})
    assert graph.edges[0].tolist() == [[0], [20]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("link.dat", None, "dataset.path must be a folder with link.dat"),
        ("link.dat", "30\t99\t0\t1\n", "link.dat, line 1: node 99 is not in node.dat"),
        ("label.dat", "0 name 0 1\n", "line 1: expected 4 fields separated by tabs"),
        ("label.dat", "0\tname\t0\t-1\n", "line 1: classes are numbered 0 to"),
        ("label.dat", "0\ta\t0\t0\n0\ta\t0\t1\n", "line 2: node 0 has other classes"),
        ("link.dat", "30\t1.5\t0\t1\n", "line 1: expected a whole number, not '1.5'"),
        ("link.dat", "\n", "link.dat holds no links"),
        ("info.dat", "[]", "info.dat: it must hold a JSON object"),
    ],
)
def test_mistakes_are_named(tmp_path, name, text, message):
    with pytest.raises(HetlabError, match=message):
        read(tmp_path, {name: text})


def test_the_emr_split_is_refused_where_the_paper_has_none():
    with pytest.raises(HetlabError, match="EMR-GNN paper does not use, not 'emr'"):
        benchmark("dataset=imdb", "dataset.split=emr")


@pytest.mark.parametrize(
    ("name", "split", "nodes", "edges", "sizes"),
    [
        ("hgb_acm", "default", 10942, 547872, [726, 181, 2118]),
        ("hgb_acm", "emr", 10942, 547872, [600, 300, 2125]),
        ("hgb_dblp", "default", 26128, 239566, [974, 243, 2840]),
        ("dblp", "emr", 26128, 239566, [400, 400, 3257]),
        ("hgb_imdb", "default", 21420, 86642, [1097, 274, 3202]),
    ],
)
def test_counts_of_the_benchmarks(name, split, nodes, edges, sizes, real_data):
    data = benchmark(f"dataset={name}", f"dataset.split={split}")
    graph, examples = data.labelled_graph
    assert sum(each.count for each in graph.schema.node_types) == nodes
    assert sum(each.shape[1] for each in graph.edges) == edges
    assert examples.split.bincount().tolist()[1:] == sizes
    assert graph.schema.task == ("multilabel" if name == "hgb_imdb" else "multiclass")
    data.reseed(1)
    assert torch.equal(data.examples.split, examples.split)
