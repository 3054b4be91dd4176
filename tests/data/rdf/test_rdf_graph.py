import csv
import gzip
import io
import json
import tarfile
from pathlib import Path

import pytest
import torch

from hetlab.config import build
from hetlab.config.compose import compose
from hetlab.data.cache import file_digest
from hetlab.data.download import sources
from hetlab.data.rdf.module import Rdf
from hetlab.errors import HetlabError
from hetlab.graph import Split

EX = "http://example.org/"
TEAMS = ["red", "blue"]


def people(count=40, labelled=30, teams=TEAMS):
    """A person's team shows in the club that they visit."""
    lines = [f"@prefix : <{EX}> .", "@prefix owl: <http://www.w3.org/2002/07/owl#> ."]
    lines.append(":member owl:inverseOf :team .")
    for n in range(count):
        lines.append(f":p{n} a :Person ; :visits :club{n % 2} ; :home [ :number {n % 7} ] .")
        if n < labelled:
            lines.append(f":p{n} :team :{teams[n % 2]} . :{teams[n % 2]} :member :p{n} .")
    return "\n".join(lines)


def label_table(rows=30):
    return "person,team\n" + "".join(f"{EX}p{n},{TEAMS[n % 2]}\n" for n in range(rows))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text=None, table=None, **settings):
    Path("g.ttl").write_text(text or people(), "utf-8")
    if table:
        Path("labels.csv").write_text(table, "utf-8")
    settings = {"label_predicate": "team", "labels": table and "labels.csv"} | settings
    return Rdf("g.ttl", **settings).labelled_graph


def labels_of(graph, examples):
    rows = zip(graph.ids[0]["id"], examples.labels.tolist(), strict=True)
    return {node: graph.schema.classes[label] for node, label in rows if label >= 0}


def predicates_of(graph):
    return {relation.name.rpartition("/")[2] for relation in graph.schema.relations}


def rows_of(path):
    with Path(path).open(encoding="utf-8") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


@pytest.mark.parametrize("name", ["team", ":team", f"{EX}team", f"<{EX}team>"])
def test_a_label_predicate_gives_the_labels_and_leaves_the_graph_with_its_inverse(name):
    graph, examples = read(label_predicate=name, drop="number")
    assert labels_of(graph, examples) == {f"{EX}p{n}": EX + TEAMS[n % 2] for n in range(30)}
    assert predicates_of(graph) == {"visits", "home", "22-rdf-syntax-ns#type", "owl#inverseOf"}
    assert [len(examples.part(part)) for part in Split][1:] == [18, 6, 6]


def test_no_input_depends_on_the_labels():
    first, second = read().graph, read(people(teams=["z", "a"])).graph
    assert first.ids == second.ids
    assert torch.equal(torch.cat(first.edges, 1), torch.cat(second.edges, 1))
    assert torch.equal(first.features[0].to_dense(), second.features[0].to_dense())


def test_statements_become_edges_both_ways_and_shared_ones_features():
    text = '<a> <p> <x>, <x>, "x" ; <l> 1 . <b> <p> <x> ; <l> 2 .'
    graph, _ = read(text + " <c> <l> 1 . <d> <l> 2 .", label_predicate="l")
    ids = graph.ids[0]["id"]
    assert (ids, graph.schema.node_types[0].context) == (["a", "b", "c", "d", "x", '"x"'], 1)
    assert [each.name for each in graph.schema.relations] == ["p", "rev_p"]
    assert graph.edges[0].T.tolist() == [[0, 4], [0, 5], [1, 4]]
    assert torch.equal(graph.edges[1], graph.edges[0].flip(0))
    assert graph.schema.encoding["facts"] == [["p", "x"], ["rev_p", "a"]]
    assert graph.features[0].to_dense().T.tolist() == [[1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 1]]


@pytest.mark.parametrize(
    "table",
    [
        label_table(),
        label_table().replace(",", ";").replace(EX, ":") + "\n;\n",
        "Teams of 2024\n\n" + label_table().replace(EX, f"<{EX}").replace(",", ">,"),
        "Label,note,IRI\n" + "".join(f"{TEAMS[n % 2]},x,{EX}p{n}\n" for n in range(29, -1, -1)),
        label_table() + f"{EX}p0,red\n{EX}p35,\n",
    ],
    ids=["clean", "semicolons", "title", "named columns", "repeats"],
)
def test_a_label_table_is_read_however_it_is_saved(table):
    clean, (graph, examples) = read(table=label_table()).examples, read(table=table)
    assert labels_of(graph, examples) == {f"{EX}p{n}": TEAMS[n % 2] for n in range(30)}
    assert torch.equal(examples.split, clean.split)
    assert "team" not in predicates_of(graph)


def test_a_split_column_without_validation_nodes_gives_up_a_fifth_of_training():
    rows = (f":p{n},{TEAMS[n % 2]},{'Train' if n < 20 else 'test'}\n" for n in range(30))
    graph, examples = read(table="iri,team,split\n" + "".join(rows))
    assert [len(examples.part(part)) for part in Split][1:] == [16, 4, 10]
    tested = {graph.ids[0]["id"][node] for node in examples.part(Split.TEST).nodes}
    assert tested == {f"{EX}p{n}" for n in range(20, 30)}


def test_multilabel_and_regression_targets():
    _, examples = read(people() + " :p0 :team :blue .", task="multilabel")
    assert examples.labels[:2].tolist() == [[1, 1], [1, 0]]
    ages = "".join(f" :p{n} :age {n}.5 ." for n in range(20))
    graph, examples = read(people() + ages, label_predicate="age", task="regression")
    assert examples.labels[graph.ids[0]["id"].index(f"{EX}p12")] == 12.5


def test_a_predicate_that_states_the_labels_is_named(caplog):
    read(
        table=label_table().replace(",", f",{EX}").replace(f"{EX}team", "team"),
        label_predicate=None,
    )
    assert f"{EX}team gives away the label of 30 of the 30" in caplog.text
    assert "visits" not in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label_predicate": None}, "needs dataset.labels=TABLE or dataset.label_predicate"),
        ({"label_predicate": "teem"}, "dataset.label_predicate.*Did you mean 'team'"),
        ({"drop": ["visit"]}, "dataset.drop.*Did you mean 'visits'"),
        ({"text": people() + " :p1 <e:team> 1 ."}, "'team' may be any of"),
        ({"text": people() + " :p0 :team :blue ."}, "p0 has several labels.*multilabel"),
        ({"task": "regression"}, "p0 is no number"),
        ({"labels": "none.csv"}, "dataset.labels must be a file that exists"),
        ({"id_column": "person"}, "dataset.id_column must be null without a table"),
        ({"table": label_table() + ":q,red\n"}, "row 32: ':q' is not a node of g.ttl"),
        ({"table": label_table().partition("\n")[2]}, "needs a header row"),
        ({"table": "a,b,c\n:p0,x,y\n"}, "dataset.label_column"),
        ({"table": "iri,label,split\n:p0,x,later\n"}, "'later' is not train, val or test"),
        ({"table": "iri,label,split\n:p0,x,train\n:p0,x,test\n"}, "row 2: 'train' is not the part"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(HetlabError, match=message):
        read(**settings)


def test_a_run_predicts_and_explains_under_iris(hetlab_command):
    Path("g.ttl").write_text(people())
    Path("later.ttl").write_text(people(50, labelled=0) + " :p45 :likes :p46 .")
    data = "dataset=rdf", "dataset.path=g.ttl", "dataset.label_predicate=team"
    hetlab_command("train", "model=emrgnn", *data, "trainer.max_epochs=30", "hydra.run.dir=run")
    hetlab_command("predict", "run", "--data", "later.ttl", "--out", "later.csv")

    for path, count in (("run/predictions.csv", 40), ("later.csv", 50)):
        predicted = {node: row["prediction"] for node, row in rows_of(path).items()}
        assert predicted == {f"{EX}p{n}": EX + TEAMS[n % 2] for n in range(count)}
    assert "club1" in "".join(hetlab_command("explain", "run", "--node", f"{EX}p35").split())


def test_a_featureless_graph_is_learned_from_the_identity_of_neighbours(hetlab_command):
    Path("g.ttl").write_text(people())
    data = "dataset=rdf", "dataset.path=g.ttl", "dataset.label_predicate=team"
    settings = "dataset.facts=false", "trainer.max_epochs=20", "hydra.run.dir=run"
    hetlab_command("train", "model=rgcn", *data, *settings)
    assert json.loads(Path("run/result.json").read_text())["test"]["accuracy"]["mean"] == 1


@pytest.mark.parametrize(
    ("name", "nodes", "edges", "predicates", "split"),
    [("mutag", 23644, 74227, 23, [218, 54, 68]), ("aifb", 8285, 29043, 45, [112, 28, 36])],
)
def test_counts_of_the_benchmarks(name, nodes, edges, predicates, split, real_data):
    graph, examples = build.data(compose([f"dataset={name}"])["dataset"]).labelled_graph
    assert [(each.count, each.width) for each in graph.schema.node_types] == [(nodes, 0)]
    assert len(graph.edges) == 2 * predicates
    assert sum(each.shape[1] for each in graph.edges) == 2 * edges
    assert examples.split.bincount().tolist()[1:] == split


@pytest.fixture
def bgs_archive(tmp_path, monkeypatch):
    """A mirror with generated label files. The test writes the archive."""
    folder = tmp_path / "mirror/bgs"
    folder.mkdir(parents=True)
    monkeypatch.setenv("HETLAB_MIRROR", str(folder.parent))
    for name, rocks in (
        ("trainingSet(lith).tsv", range(117)),
        ("testSet(lith).tsv", range(117, 146)),
    ):
        rows = (f"{n}.0\t{EX}rock{n}\t{EX}origin{n % 2}\n" for n in rocks)
        (folder / name).write_text("id\trock\tlabel_lithogenesis\n" + "".join(rows))
        monkeypatch.setitem(sources()[f"bgs/{name}"], "sha256", file_digest(folder / name))
    return folder / "bgs.tgz"


def write_archive(path, member):
    lines = (f"<{EX}rock{n}> <{EX}theme> <{EX}theme{n % 2}> .\n" for n in range(146))
    content = gzip.compress("".join(lines).encode())
    with tarfile.open(path, "w:gz") as archive:
        entry = tarfile.TarInfo(member)
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))


def bgs():
    return build.data(compose(["dataset=bgs", "dataset.split=emr"])["dataset"]).labelled_graph


def test_bgs_is_read_from_its_archive(bgs_archive):
    write_archive(bgs_archive, "./bgs_stripped.nt.gz")
    graph, examples = bgs()
    assert examples.split.bincount().tolist() == [2, 94, 23, 29]
    assert labels_of(graph, examples)[f"{EX}rock145"] == f"{EX}origin1"


def test_a_wrong_bgs_archive_is_named(bgs_archive):
    with pytest.raises(HetlabError, match=r"Could not get bgs/bgs\.tgz"):
        bgs()
    write_archive(bgs_archive, "other.nt.gz")
    with pytest.raises(HetlabError, match=r"does not hold bgs_stripped\.nt\.gz"):
        bgs()
    bgs_archive.write_bytes(b"<html>")
    with pytest.raises(HetlabError, match=r"bgs\.tgz is damaged"):
        bgs()
