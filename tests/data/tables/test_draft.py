import os
import random
from pathlib import Path

import pytest

from hetlab.data.tables.reader import read_tables
from hetlab.data.tables.spec import load_spec
from tests.support.tables import item_spec, items, pairs, write, write_workbook


@pytest.fixture
def init(hetlab_command, tmp_path):
    def init(*options, **files):
        printed = hetlab_command("init", write(tmp_path, **files), *options)
        return load_spec(tmp_path), printed

    return init


def links(spec):
    return {(edge.sender, edge.receiver, *edge.from_id, *edge.to_id) for edge in spec.edges}


def noise(seed, count=200):
    return random.Random(seed).choices(range(100), k=count).__getitem__


def test_keys_links_and_kinds(init, tmp_path):
    spec, _ = init(
        "--label",
        "Genre",
        movies=items(
            200,
            id=str,
            label=lambda i: f"name{i}",
            genre=lambda i: "ab"[i % 2],
            year=noise(0),
            country=lambda i: ("NA", "FR", "US")[i % 3],
            postcode=lambda i: f"0{i % 7}",
            plot=lambda i: f"a story of {i} things",
            released=lambda i: f"{i % 27 + 1}/03/2020",
            studioId=lambda i: i % 5,
            fold=lambda i: ("train", "val", "test")[i % 3],
        ),
        studios=[("id", "staff"), *((i, i * i) for i in range(5))],
        finance=[("movie_id", "year"), *((i, i % 9 + 0.5) for i in range(150))],
        cast=[("movie_id", "actor_id"), *((i % 200, i % 23) for i in range(400))],
        ratings=[("movie_id", "stars"), *((i % 100, i % 5) for i in range(300))],
    )
    assert list(spec.nodes) == ["movie", "rating", "studio", "actor"]
    movie = spec.nodes["movie"]
    assert (movie.id, movie.numeric) == (["id"], ["year", "finance.year"])
    assert movie.categorical == ["country", "postcode"]
    assert (movie.text, movie.datetime) == (["plot"], ["released"])
    assert links(spec) == {
        ("movie", "studio", "studioId"),
        ("rating", "movie", "movie_id"),
        ("movie", "actor", "movie_id", "actor_id"),
    }
    assert (spec.target.label, spec.target.split.column) == (["genre"], "fold")
    assert read_tables(tmp_path).num_edges == 2 * (200 + 300 + 400)


def test_an_edge_list_and_a_label_file(init, tmp_path):
    spec, printed = init(
        "--label",
        "topic",
        papers=[("id", "pages"), *((i, i % 7) for i in range(40))],
        cites=[("src", "dst"), *((i // 2, (i * 7) % 40) for i in range(80))],
        labels=[("id", "topic"), *((i, "ab"[i % 2]) for i in range(0, 40, 3))],
    )
    assert list(spec.nodes) == ["paper"]
    assert links(spec) == {("paper", "paper", "src", "dst")}
    assert spec.target.file.name == "labels.csv"
    assert "only its values say so" in printed
    assert (read_tables(tmp_path)["paper"].y >= 0).sum() == 14


def test_a_composite_key_is_completed_through_a_third_table(init, tmp_path):
    init(
        "--label",
        "result",
        enrolments=[
            ("term_code", "student_id", "result"),
            *((f"T{i // 60}", i % 60, "ab"[i % 2]) for i in range(120)),
        ],
        exams=[("exam_id", "term_code", "weight"), *((i, f"T{i % 2}", i) for i in range(4))],
        answers=[("exam_id", "student_id", "score"), *((i % 4, i // 4, i % 9) for i in range(200))],
    )
    found = pairs(read_tables(tmp_path), ("answer", "has_enrolment", "enrolment"))
    assert found == [(f"{i % 4}+{i // 4}", f"T{i % 2}+{i // 4}") for i in range(200)]


def test_leaks_are_flagged_and_left_out(init):
    spec, printed = init(
        "--label",
        "label",
        items=items(
            200,
            label=lambda i: "abcd"[i % 4],
            left_on=lambda i: noise(1)(i) if i % 4 == 0 else "",
            grade=lambda i: "wxyz"[i % 4],
            helpful=lambda i: i % 4 * 10 + noise(2)(i),
            useless=noise(3),
        ),
    )
    assert spec.nodes["item"].features == [("numeric", "helpful"), ("numeric", "useless")]
    assert "'left_on', a likely leak: alone, it tells 'a' from the rest" in printed
    assert "'grade', a likely leak" in printed


def test_a_regression_and_its_leak(init):
    rows = items(200, label=lambda i: i * 1.5, tax=lambda i: i * 0.3, size=noise(0))
    spec, printed = init("--label", "label", items=rows)
    assert (spec.target.task, spec.nodes["item"].numeric) == ("regression", ["size"])
    assert "'tax', a likely leak" in printed


@pytest.mark.parametrize(
    ("cells", "task"),
    [(["a|b", "a", "c"], "multilabel"), (["Food, Drink", "a", "b"], "multiclass")],
)
def test_task(init, cells, task):
    spec, _ = init("--label", "label", items=items(label=lambda i: cells[i % 3]))
    assert spec.target.task == task


def test_sheets_and_awkward_names(init, tmp_path):
    name = 'size: "x" #1,\n[cm]'
    write_workbook(
        tmp_path / "my book.xlsx",
        Items=items(**{name: noise(0)}),
        Tags=[("Item ID", "tag"), *((f"n{i % 20}", f"t{i % 3}") for i in range(50))],
    )
    init("--label", "label")
    data = read_tables(tmp_path)
    assert data["item"].feature_columns == [name]
    assert data["item", "tags", "tag"].num_edges == 50


def test_doubts_are_told_before_training(init):
    _, printed = init(
        "--label",
        "label",
        items=items(day=lambda i: f"0{i % 9 + 1}/02/2024"),
        notes=[("item_id", "size"), *((f"n{i % 21}", i) for i in range(42))],
    )
    assert "date_order" in printed
    assert "2 rows of notes.csv name ids that items.csv lacks" in printed


def test_asks_for_the_label_and_never_overwrites(init, tmp_path):
    with pytest.raises(SystemExit, match=r"--label COLUMN.\n  items\.csv: id, label"):
        init(items=items())
    with pytest.raises(SystemExit, match="Did you mean 'label'"):
        init("--label", "lable")
    assert not (tmp_path / "graph.yaml").exists()
    with pytest.raises(SystemExit, match="exists, and is left as it is"):
        init("--label", "label", graph=item_spec())
    assert (tmp_path / "graph.yaml").read_text() == item_spec()


def test_oulad(real_data, hetlab_command, tmp_path):
    folder = Path(os.environ["HETLAB_MIRROR"]) / "oulad"
    if not folder.is_dir():
        pytest.skip("needs the OULAD tables in HETLAB_MIRROR/oulad")
    printed = hetlab_command("init", folder, "--label", "final_result", "--out", "graph.yaml")
    assert printed.count("likely leak") == 1
    data = read_tables(tmp_path)
    assert "date_unregistration" not in data[data.target].feature_columns
    assert sorted(store.num_nodes for store in data.node_stores) == [22, 206, 28785, 32593, 173912]
    assert len(data.edge_types) == 10


def test_a_link_that_gives_the_label_away_is_left_out(init):
    kind, shop = noise(0), noise(1)
    spec, printed = init(
        "--label",
        "label",
        items=items(
            200,
            label=lambda i: "ab"[kind(i) % 2],
            kind_id=lambda i: f"k{kind(i) % 10}",
            shop_id=lambda i: f"s{shop(i) % 10}",
        ),
        kinds=[("kind_id", "size"), *((f"k{i}", i) for i in range(10))],
        shops=[("shop_id", "staff"), *((f"s{i}", i) for i in range(10))],
    )
    assert links(spec) == {("item", "shop", "shop_id")}
    assert "Left out 'kind_id', a likely leak" in printed


def test_a_column_that_gives_one_of_several_labels_away_is_left_out(init):
    tags = [random.Random(i).sample("abcdef", 1 + i % 3) for i in range(200)]
    rows = items(
        200, label=lambda i: "; ".join(tags[i]), flag=lambda i: int("c" in tags[i]), x=noise(0)
    )
    spec, printed = init("--label", "label", items=rows)
    assert spec.nodes["item"].numeric == ["x"]
    assert "tells 'c' from the rest" in printed


def test_pairs_of_a_node_and_a_label_are_its_label_file(init, tmp_path):
    spec, _ = init(
        "--label",
        "tag",
        songs=[("song_id", "bpm"), *((f"s{i}", noise(0)(i)) for i in range(60))],
        labels=[("song_id", "tag"), *((f"s{i}", t) for i in range(60) for t in "abc"[i % 3 :])],
    )
    assert (list(spec.nodes), spec.target.task) == (["song"], "multilabel")
    assert read_tables(tmp_path)["song"].y[:2].tolist() == [[1, 1, 1], [0, 1, 1]]
