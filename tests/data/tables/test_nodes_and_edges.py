import pytest
import torch

from hetlab.errors import HetlabError
from tests.support.tables import by_id, ids, item_spec, items, pairs, read, write_parquet

TAGS = "  tag: {}\nedges:\n  - {name: has, file: tags.csv, from: item, to: tag, to_id: tag, %s}"
HAS = ("item", "has", "tag")


def test_ids_are_text_and_repeated_edges_stay(tmp_path):
    names = ["7", "007", "NA", "7.0", "-7", "null"]
    data = read(
        tmp_path,
        graph=item_spec(rest=TAGS % ""),
        items=items(6, id=names.__getitem__),
        tags="id,tag\nNA,z\n007,01\n7,1\nNA,z\n",
    )
    assert ids(data["item"]) == names
    assert data["tag"].ids == {"tag": ["01", "1", "z"]}
    assert "x" not in data["tag"]
    assert pairs(data, HAS) == [("NA", "z"), ("007", "01"), ("7", "1"), ("NA", "z")]
    assert torch.equal(data["tag", "rev_has", "item"].edge_index, data[HAS].edge_index.flip(0))


def test_many_edges_keep_their_order(tmp_path):
    rows = [(f"n{i * 7 % 20}", f"t{i * 13 % 1001}") for i in range(150_000)]
    data = read(
        tmp_path, graph=item_spec(rest=TAGS % ""), items=items(), tags=[("id", "tag"), *rows]
    )
    assert pairs(data, HAS) == rows


def test_a_number_in_parquet_matches_its_digits(tmp_path):
    write_parquet(tmp_path / "tags.parquet", "SELECT 3::DOUBLE id, 5 tag")
    graph = item_spec(rest=(TAGS % "reverse: false").replace(".csv", ".parquet"))
    data = read(tmp_path, graph=graph, items=items(id=str))
    assert data.edge_types == [HAS]
    assert pairs(data, HAS) == [("3", "5")]


def test_links_within_a_type_from_its_own_column(tmp_path, caplog):
    data = read(
        tmp_path,
        graph=item_spec(rest="edges: [{name: under, from: item, to: item, to_id: boss}]"),
        items=items(boss=lambda i: {3: "n0", 5: "n3"}.get(i, "")),
    )
    assert pairs(data, ("item", "under", "item")) == [("n3", "n0"), ("n5", "n3")]
    assert pairs(data, ("item", "rev_under", "item")) == [("n0", "n3"), ("n3", "n5")]
    assert "18 rows have no boss" in caplog.text


def test_unknown_ids_are_refused_or_dropped_aloud(tmp_path, caplog):
    files = {"items": items(), "tags": "id,tag\nn1,x\nn99,x\nN1,x\n"}
    message = r"tags\.csv, column 'id', row 3: 'n99' \(2 rows in all\).*`unknown_ids: drop`"
    with pytest.raises(HetlabError, match=message):
        read(tmp_path, graph=item_spec(rest=TAGS % ""), **files)
    data = read(tmp_path, graph=item_spec(rest=TAGS % "unknown_ids: drop"))
    assert pairs(data, HAS) == [("n1", "x")]
    assert "Dropped 2 rows" in caplog.text


@pytest.mark.parametrize(
    ("cell", "message"),
    [("n2", "row 7: 'n2' is a duplicate of the id in row 4"), ("", "row 7: '' is an empty id")],
)
def test_bad_ids(tmp_path, cell, message):
    with pytest.raises(HetlabError, match=f"items.csv, column 'id', {message}"):
        read(tmp_path, graph=item_spec(), items=items(id=lambda i: cell if i == 5 else f"n{i}"))


def test_misspelt_column(tmp_path):
    with pytest.raises(
        HetlabError, match=r"items\.csv: Unknown column 'sise'\. Did you mean 'size'"
    ):
        read(tmp_path, graph=item_spec("numeric: sise"), items=items(size=str))


def test_joined_columns_follow_the_id(tmp_path):
    graph = item_spec("join: [{file: more.csv, id: item}], categorical: [colour, more.colour]")
    data = read(
        tmp_path, graph=graph, items=items(colour=lambda i: "own"), more="item,colour\nn9,red\n"
    )
    x = by_id(data["item"], "x")
    assert x["n9"] != x["n0"] == x["n1"]
    assert set(data["item"].feature_columns) == {"colour", "more.colour"}
    with pytest.raises(HetlabError, match=r"more\.csv, column 'item', row 2: 'n99' is not an id"):
        read(tmp_path, more="item,colour\nn99,red\n")
    with pytest.raises(HetlabError, match=r"more\.csv.*row 3: 'n1' is a duplicate"):
        read(tmp_path, more="item,colour\nn1,red\nn1,blue\n")


SCHOOL = """
nodes:
  enrolment: {file: enrolments.csv, id: [term, student], %s}
  answer: {file: answers.csv, join: [{file: exams.csv, by: exam}], numeric: score, %s}
edges: [{name: by, from: answer, to: enrolment}]
target: {node: enrolment, label: label}
"""
SCHOOL_FILES = {
    # 1 + 11 and 11 + 1 are different keys.
    "enrolments": items(24, term=lambda i: (1, 11)[i // 12], student=lambda i: i % 12),
    "exams": "exam,term\nx,1\ny,11\nunused,5\n",
    "answers": "exam,student,score\ny,1,5\nx,11,6\ny,1,7\n",
}
BY = ("answer", "by", "enrolment")


def test_keyless_rows_reach_a_composite_key_through_a_lookup(tmp_path):
    data = read(tmp_path, graph=SCHOOL % ("", ""), **SCHOOL_FILES)
    assert pairs(data, BY) == [("2", "11+1"), ("3", "1+11"), ("4", "11+1")]
    with pytest.raises(
        HetlabError, match=r"answers\.csv, column 'exam', row 2: 'z' is not in exams"
    ):
        read(tmp_path, answers="exam,student,score\nz,1,5\n")


def test_filtered_nodes_take_their_edges_along(tmp_path):
    data = read(tmp_path, graph=SCHOOL % ("exclude: {term: 11}", ""), **SCHOOL_FILES)
    assert (data["enrolment"].num_nodes, data["answer"].num_nodes) == (12, 3)
    assert pairs(data, BY) == [("3", "1+11")]
    data = read(tmp_path, graph=SCHOOL % ("", "keep: {term: [11]}"))
    assert pairs(data, BY) == [("2", "11+1"), ("4", "11+1")]


def test_a_filter_removes_a_totals_row_before_it_is_checked(tmp_path):
    rows = [*items(size=str), ["Total", "", "about 190"]]
    with pytest.raises(HetlabError, match="row 22: 'Total' looks like a row of totals"):
        read(tmp_path, graph=item_spec("numeric: size"), items=rows)
    data = read(tmp_path, graph=item_spec("numeric: size, exclude: {id: Total}"), items=rows)
    assert data["item"].num_nodes == 20


@pytest.mark.parametrize("key", ["keep", "exclude"])
def test_a_filter_value_that_matches_nothing_is_refused_in_training(tmp_path, key):
    graph = item_spec(key + ": {term: [2013J, 2014JJ]}")
    with pytest.raises(HetlabError, match=r"column 'term'.*'2014JJ'\. Did you mean '2014J'"):
        read(tmp_path, graph=graph, items=items(term=lambda i: f"201{3 + i // 10}J"))
