import gzip
import zipfile

import numpy as np
import pytest
import torch

from benchmarks.mag import MagLike
from hetlab.config import build
from hetlab.config.compose import compose
from hetlab.errors import HetlabError
from hetlab.graph import Split

COUNTS = {"author": 9, "field_of_study": 4, "institution": 3, "paper": 12}
RELATIONS = [
    ("author", "affiliated_with", "institution"),
    ("author", "writes", "paper"),
    ("paper", "cites", "paper"),
    ("paper", "has_topic", "field_of_study"),
]
PARTS = {"train": [0, 2, 3, 5, 7, 8, 11], "valid": [1, 4, 10], "test": [6, 9]}


@pytest.fixture
def tables(tmp_path, monkeypatch):
    """The tables of OGB's archive, by their paths in it."""
    monkeypatch.setenv("HETLAB_MIRROR", str(tmp_path / "mirror"))
    monkeypatch.setenv("HETLAB_CACHE", str(tmp_path / "cache"))
    random = np.random.default_rng(0)
    tables = {
        "raw/num-node-dict": [list(COUNTS), list(COUNTS.values())],
        "raw/node-feat/paper/node-feat": (random.integers(1, 99, (12, 128)) / 64).tolist(),
        "raw/node-feat/paper/node_year": [[2010 + paper % 10] for paper in range(12)],
        "raw/node-label/paper/node-label": [[paper % 3] for paper in range(12)],
    }
    for relation in RELATIONS:
        ends = [random.integers(COUNTS[end], size=20) for end in relation[::2]]
        tables[f"raw/relations/{'___'.join(relation)}/edge"] = np.stack(ends, 1).tolist()
    return tables | {f"split/time/paper/{part}": [[n] for n in PARTS[part]] for part in PARTS}


def publish(tables, tmp_path):
    path = tmp_path / "mirror/ogb/mag.zip"
    path.parent.mkdir(parents=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mag/processed/data.pt", "not to be unpickled")
        for name, rows in tables.items():
            text = "".join(",".join(map(str, row)) + "\n" for row in rows)
            archive.writestr(f"mag/{name}.csv.gz", gzip.compress(text.encode()))
    return path


def read():
    return build.data(compose(["dataset=ogbn_mag"])["dataset"]).labelled_graph


def test_the_archive_is_read_with_its_split_and_reverses(tables, tmp_path):
    publish(tables, tmp_path)
    graph, examples = read()
    schema = graph.schema
    assert {each.name: each.count for each in schema.node_types} == COUNTS
    assert graph.features[schema.target].tolist() == tables["raw/node-feat/paper/node-feat"]
    assert examples.labels.tolist() == [paper % 3 for paper in range(12)]
    assert [examples.part(part).nodes.tolist() for part in list(Split)[1:]] == list(PARTS.values())
    expected = {}
    for sender, name, receiver in RELATIONS:
        rows = tables[f"raw/relations/{sender}___{name}___{receiver}/edge"]
        expected[f"{sender} -[{name}]-> {receiver}"] = rows
        expected[f"{receiver} -[rev_{name}]-> {sender}"] = [row[::-1] for row in rows]
    assert {schema.relation_label(k): x.T.tolist() for k, x in enumerate(graph.edges)} == expected
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["graphs"]


def test_the_command_trains_on_it(tables, tmp_path, hetlab_command):
    publish(tables, tmp_path)
    quick = "trainer.max_epochs=1", "report=false", "hydra.run.dir=run"
    hetlab_command("train", "dataset=ogbn_mag", *quick)
    assert len((tmp_path / "run/predictions.csv").read_text().splitlines()) == 1 + 12


@pytest.mark.parametrize("missing", ["raw/num-node-dict", "split/time/paper/test", "the end"])
def test_a_partial_archive_is_refused(tables, tmp_path, missing):
    path = publish({name: rows for name, rows in tables.items() if name != missing}, tmp_path)
    if missing == "the end":
        path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(HetlabError, match=r"mag\.zip is not a whole copy"):
        read()


def test_the_generated_stand_in_keeps_the_proportions():
    graph, examples = MagLike(0.01).labelled_graph
    assert [each.count for each in graph.schema.node_types] == [7364, 11346, 87, 600]
    assert sum(edges.shape[1] for edges in graph.edges) == pytest.approx(2 * 211_110, abs=4)
    assert examples.split.bincount().tolist() == [0, 6295, 649, 420]
    cites = examples.labels[graph.edges[4]]
    assert torch.eq(*cites).float().mean() == pytest.approx(0.5, abs=0.05)
