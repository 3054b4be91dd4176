from collections import Counter

import numpy as np
import pytest
import torch

from hetlab.errors import HetlabError
from tests.support.tables import by_id, ids, item_spec, items, read

FOLDS = ["train"] * 12 + ["Validation"] * 4 + ["TEST"] * 4


def members(data, part):
    return np.flatnonzero(data["item"][f"{part}_mask"]).tolist()


def split(tmp_path, setting, count=100, **columns):
    data = read(
        tmp_path, graph=item_spec(target=f"split: {setting}"), items=items(count, **columns)
    )
    return [members(data, part) for part in ("train", "val", "test")]


def test_string_labels_with_gaps(tmp_path):
    cells = ["10", "2", "", "?", "Pass", "Pass", "pass"] * 5
    graph = item_spec(target="missing: '?'")
    data = read(tmp_path, graph=graph, items=items(35, label=cells.__getitem__))
    assert data.classes == ["2", "10", "Pass"]
    assert data["item"].y.tolist() == [1, 0, -1, -1, 2, 2, 2] * 5
    in_parts = sum(data["item"][f"{part}_mask"].int() for part in ("train", "val", "test"))
    assert torch.equal(in_parts, (data["item"].y >= 0).int())
    data = read(tmp_path, graph=item_spec(target="case_sensitive: true"))
    assert data.classes == ["2", "10", "?", "Pass", "pass"]


def test_label_file_for_a_type_known_only_from_edges(tmp_path):
    data = read(
        tmp_path,
        graph="""
        nodes: {item: {}}
        edges: [{name: near, file: near.csv, from: item, from_id: a, to: item, to_id: b}]
        target: {node: item, label: label, file: labels.csv, id: id}
        """,
        near="a,b\nn1,other\n",
        labels=items(10),
    )
    assert by_id(data["item"], "y") == {f"n{i}": i % 2 for i in range(10)} | {"other": -1}


@pytest.mark.parametrize("mark", ["|", "; ", ","])
def test_multilabel_lists(tmp_path, mark):
    cells = [f"y{mark}x", "x", "", "z"] * 5
    graph = item_spec(target="task: multilabel")
    data = read(tmp_path, graph=graph, items=items(label=cells.__getitem__))
    assert data.classes == ["x", "y", "z"]
    np.testing.assert_array_equal(
        data["item"].y[:4], [[1, 1, 0], [1, 0, 0], [np.nan] * 3, [0, 0, 1]]
    )


def test_multilabel_columns(tmp_path):
    graph = item_spec(target="task: multilabel").replace("label: label", "label: [p, q]")
    p, q = ["1", "0", "", "TRUE"] * 5, ["no", "0", "", "yes"] * 5
    data = read(tmp_path, graph=graph, items=items(p=p.__getitem__, q=q.__getitem__))
    np.testing.assert_array_equal(data["item"].y[:4], [[1, 0], [0, 0], [np.nan] * 2, [1, 1]])


def test_regression_keeps_its_units(tmp_path):
    graph = item_spec(target="task: regression")
    data = read(tmp_path, graph=graph, items=items(label=lambda i: i * 1000.5 if i else "NA"))
    np.testing.assert_array_equal(data["item"].y[:3], [np.nan, 1000.5, 2001])
    assert data.classes == []


def test_test_labels_reach_neither_classes_nor_encoders(tmp_path):
    def graph(test_label):
        return read(
            tmp_path,
            graph=item_spec("numeric: size", "split: fold"),
            items=items(
                label=lambda i: "bc"[i % 2] if i < 16 else test_label,
                fold=FOLDS.__getitem__,
                size=str,
            ),
        )

    usual, odd, none = graph("b"), graph("a"), graph("")
    assert usual.encoding == odd.encoding == none.encoding
    assert odd.classes == ["b", "c"]
    assert odd["item"].y[16:].tolist() == [2] * 4
    assert (members(odd, "val"), members(odd, "test")) == ([12, 13, 14, 15], [16, 17, 18, 19])


@pytest.mark.parametrize(
    ("graph", "label", "message"),
    [
        (item_spec(), "a", r"items\.csv, column 'label' has only one class"),
        (item_spec(), "", "holds no label"),
        (item_spec(target="task: regression"), "1", "only one value"),
        (item_spec(target="task: regression"), "a", "row 2: 'a' .* is not a number"),
        (item_spec("categorical: LABEL"), "a", "is the label, and also a feature of 'item'"),
        (item_spec(rest="  twin: {file: items.csv, text: label}"), "a", "a feature of 'twin'"),
        (
            item_spec(rest="  g: {}\nedges: [{name: e, from: item, to: g, to_id: label}]"),
            "a",
            "is the label, and also used by edge 'e'",
        ),
        (item_spec("text: label", "file: copy.csv"), "a", "is the label, and also a feature"),
        (item_spec(target="split: id"), "a", "row 2: 'n0' .* is not train, val or test"),
        (item_spec(target="split: {column: id, test: m1}"), "a", "Unknown value 'm1'"),
        (item_spec(target="split: {group: label}"), "a", "at least 3 different values"),
    ],
    ids=range(11),
)
def test_mistakes(tmp_path, graph, label, message):
    rows = items(label=lambda i: label)
    with pytest.raises(HetlabError, match=message):
        read(tmp_path, graph=graph, items=rows, copy=rows)


def test_default_split_is_stratified(tmp_path):
    parts = split(tmp_path, "{}", label=lambda i: "rare" if i < 10 else "common")
    assert [Counter(i < 10 for i in part) for part in parts] == [
        {True: 6, False: 54},
        {True: 2, False: 18},
        {True: 2, False: 18},
    ]
    assert split(tmp_path, "{seed: 1}") != split(tmp_path, "{}")


def test_no_group_is_in_two_parts(tmp_path):
    parts = split(tmp_path, "{group: family}", family=lambda i: i % 25)
    assert [len({i % 25 for i in part}) for part in parts] == [15, 5, 5]


@pytest.mark.parametrize("day", [lambda n: f"{n + 1}/03/2024", lambda n: n - 5])
def test_the_latest_rows_are_the_test_and_a_day_is_not_cut(tmp_path, day):
    parts = split(tmp_path, "{date: day, shares: [70, 14, 16]}", day=lambda i: day(i % 20))
    assert [sorted({i % 20 for i in part}) for part in parts] == [
        list(range(14)),
        [14, 15, 16],
        [17, 18, 19],
    ]


def test_held_out_values(tmp_path):
    train, val, test = split(tmp_path, "{column: term, test: [T4]}", term=lambda i: f"T{i // 20}")
    assert test == list(range(80, 100))
    assert (len(train), len(val)) == (60, 20)


@pytest.mark.parametrize("setting", ["{}", "{group: g}", "{date: g}", "{column: g, test: 3}"])
def test_row_order_does_not_change_the_split(tmp_path, setting):
    header, *rows = items(40, g=lambda i: i % 7)
    found = []
    for order in (rows, rows[::-1]):
        data = read(tmp_path, graph=item_spec(target=f"split: {setting}"), items=[header, *order])
        found.append([{ids(data["item"])[i] for i in members(data, p)} for p in ("train", "test")])
    assert found[0] == found[1]


def test_a_label_file_may_give_each_label_a_row(tmp_path):
    tags = {f"n{i}": ["Food, Drink", "b", "c"][i % 3 :] for i in range(19)}
    graph = item_spec(target="task: multilabel, file: tags.csv")
    rows = [("id", "label"), *((node, tag) for node in tags for tag in tags[node])]
    data = read(tmp_path, graph=graph, items=[row[:1] for row in items()], tags=rows)
    assert data.classes == ["Food, Drink", "b", "c"]
    assert data["item"].y[:3].tolist() == [[1, 1, 1], [0, 1, 1], [0, 0, 1]]
    assert data["item"].y[19].isnan().all()


def test_rows_of_one_node_must_agree_on_its_part(tmp_path):
    graph = item_spec(target="task: multilabel, file: tags.csv, split: fold")
    with pytest.raises(HetlabError, match="row 3: 'n0' is a duplicate"):
        read(tmp_path, graph=graph, items=items(), tags="id,label,fold\nn0,a,train\nn0,b,test\n")


@pytest.mark.parametrize("marker", ["NA", "?", "-"])
def test_a_class_that_may_mean_no_label_is_pointed_out(tmp_path, caplog, marker):
    read(tmp_path, graph=item_spec(), items=items(label=lambda i: ("a", "b", marker)[i % 3]))
    setting = caplog.text.split("`")[1]
    assert read(tmp_path, graph=item_spec(target=setting)).classes == ["a", "b"]
