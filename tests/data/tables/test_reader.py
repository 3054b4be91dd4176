import csv
import json
import random
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import torch

from hetlab.data.tables.module import Tables
from hetlab.data.tables.reader import read_tables
from hetlab.errors import HetlabError
from tests.support.tables import assert_same_graph, by_id, item_spec, items, pairs, read, write

EXAMPLE = Path(__file__).parents[3] / "examples" / "shop" / "generate.py"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["generate.py", str(folder), "--customers", "300"])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    return folder


@pytest.fixture(scope="module")
def trained(shop):
    return read_tables(shop)


def rewritten(shop, folder, change):
    shutil.copy(shop / "graph.yaml", folder)
    for path in shop.glob("*.csv"):
        header, *rows = csv.reader(path.read_text().splitlines())
        write(folder, **{path.stem: [header, *change(rows)]})
    return folder


def test_a_stored_encoding_gives_the_training_graph_again(shop, trained):
    stored = json.dumps(trained.encoding, allow_nan=False)
    again = read_tables(shop, json.loads(stored))
    assert_same_graph(trained, again)
    assert json.dumps(again.encoding) == stored


def test_every_feature_names_its_column(trained):
    product = trained["product"]
    assert len(product.feature_columns) == product.x.shape[1]
    assert list(dict.fromkeys(product.feature_columns)) == ["price", "department", "description"]


def test_row_order_changes_nothing(shop, trained, tmp_path):
    shuffled = read_tables(rewritten(shop, tmp_path, lambda r: random.Random(0).sample(r, len(r))))
    assert shuffled.encoding == trained.encoding
    for name in ("customer", "order", "product"):
        assert by_id(shuffled[name], "x") == by_id(trained[name], "x")
    for relation in trained.edge_types:
        assert sorted(pairs(shuffled, relation)) == sorted(pairs(trained, relation))


def test_features_do_not_depend_on_other_rows(shop, trained, tmp_path):
    def one_customer(rows):
        return [row for row in rows if "000001" in row] or rows

    alone = read_tables(rewritten(shop, tmp_path, one_customer), trained.encoding)
    assert alone["customer"].num_nodes == 1
    for name in ("customer", "order"):
        assert by_id(alone[name], "x").items() <= by_id(trained[name], "x").items()


@pytest.mark.parametrize("task", ["multiclass", "multilabel", "regression"])
@pytest.mark.parametrize("labels", ["", "file: labels.csv"])
def test_new_files_need_no_labels_and_no_split(tmp_path, task, labels):
    graph = item_spec("categorical: kind, text: note", f"task: {task}, split: fold, {labels}")
    rows = items(
        200,
        label=lambda i: i % 2,
        fold=lambda i: ("train", "val", "test")[i % 3],
        kind=lambda i: i % 5,
        note=lambda i: f"w{i // 4} v{i % 50}",
    )
    old = read(tmp_path / "old", graph=graph, items=rows, labels=[row[:2] for row in rows])
    new = read(tmp_path / "new", old.encoding, graph=graph, items="note,kind,id\nw0 v0 odd,9,z\n")
    assert new["item"].x.layout == old["item"].x.layout == torch.sparse_csr
    assert new["item"].feature_columns == old["item"].feature_columns
    assert new["item"].x.to_dense()[0].tolist() == [0] * 5 + by_id(old["item"], "x")["n0"][5:]
    assert new["item"].y.shape[1:] == old["item"].y.shape[1:]
    assert (new["item"].y == -1 if task == "multiclass" else new["item"].y.isnan()).all()
    assert new.classes == old.classes


def test_new_labels_can_be_scored_but_are_in_no_part(tmp_path):
    old = read(tmp_path, graph=item_spec(), items=items())
    new = read(tmp_path, old.encoding, items=items(30, label=lambda i: "Bca"[i % 3]))
    assert new["item"].y[:3].tolist() == [1, 2, 0]
    assert not any(new["item"][f"{part}_mask"].any() for part in ("train", "val", "test"))


def test_a_type_may_have_no_rows_in_new_files(shop, trained, tmp_path):
    def no_orders_or_visits(rows):
        return rows if len(rows) in (300, 60) else []

    new = read_tables(rewritten(shop, tmp_path, no_orders_or_visits), trained.encoding)
    assert new["order"].x.shape == (0, trained["order"].x.shape[1])
    assert new["store"].num_nodes == new.num_edges == 0


def test_new_files_need_the_same_relations(shop, trained, tmp_path):
    write(tmp_path, graph=(shop / "graph.yaml").read_text().replace("name: of", "name: for"))
    with pytest.raises(HetlabError, match=r"lacks the relation \['order', 'of', 'product'\]"):
        read_tables(tmp_path, trained.encoding)


def test_the_cache_follows_the_contents_of_the_files(tmp_path):
    write(tmp_path, graph=item_spec(), items=items())
    assert Tables(tmp_path).graph.schema.classes == ("a", "b")
    write(tmp_path, items=items(label=lambda i: "ac"[i % 2]))
    assert Tables(tmp_path).graph.schema.classes == ("a", "c")
    write(tmp_path, graph=item_spec("exclude: {id: n0}"))
    assert len(Tables(tmp_path).examples) == 19


def test_the_example_is_learnt_from_its_links(shop, hetlab_command, tmp_path):
    settings = ["trainer.max_epochs=60", "depth=2", "hydra.run.dir=run"]
    hetlab_command("train", "dataset=tables", f"dataset.path={shop / 'graph.yaml'}", *settings)
    assert json.loads((tmp_path / "run/result.json").read_text())["test"]["accuracy"]["mean"] > 0.75
    rows = list(csv.DictReader((tmp_path / "run/predictions.csv").read_text().splitlines()))
    assert [row["customer_id"] for row in rows] == [f"{i:06d}" for i in range(300)]


def test_dropped_rows_are_reported_again_from_the_cache(tmp_path, caplog, monkeypatch):
    edges = "edges: [{name: e, from: item, to: item, to_id: next, unknown_ids: drop}]"
    write(tmp_path, graph=item_spec(rest=edges), items=items(next=lambda i: f"n{i + 2}"))
    for _ in range(2):
        caplog.clear()
        assert Tables(tmp_path).graph.edges[0].shape == (2, 18)
        assert caplog.text.count("Dropped 2 rows") == 1
        monkeypatch.setattr(Tables, "read", None)


@pytest.mark.parametrize("split", ["{group: g}", "{date: g}", "{column: g, test: [1]}"])
def test_a_random_split_does_not_undo_a_held_out_one(tmp_path, split):
    write(tmp_path, graph=item_spec(target=f"split: {split}"), items=items(g=lambda i: i // 4))
    with pytest.raises(HetlabError, match="would undo the split by g"):
        Tables(tmp_path, split="random").train_dataloader()
