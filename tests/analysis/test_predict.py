import random
import shutil

import duckdb
import numpy as np
import pytest
from pytest import approx

import hetlab
from hetlab import HetlabError
from hetlab.training.predictions import write_table
from tests.support.planted import GRAPH, by_id, planted_rows, read_csv, write_planted


def assert_same_predictions(found, expected):
    """Each expected node has its probabilities."""
    found, expected = by_id(found), by_id(expected)
    np.testing.assert_allclose([found[key] for key in expected], [*expected.values()], atol=1e-5)


def shuffled(rows):
    return {name: random.Random(1).sample(each, len(each)) for name, each in rows.items()}


def joined(first, second):
    return {name: first[name] + second[name] for name in first}


def test_predict_on_the_training_files_equals_the_runs_predictions(
    planted, hetlab_command, tmp_path
):
    printed = hetlab_command("predict", planted.path)
    assert read_csv(tmp_path / "predictions.csv") == read_csv(planted.path / "predictions.csv")
    assert "nodes 120 40 40" in " ".join(printed.split())


def test_a_relative_data_path_is_found_from_another_folder(hetlab_command, tmp_path, monkeypatch):
    write_planted(tmp_path / "data")
    settings = "dataset.path=data", "dataset.split=random", "runs=2", "trainer.max_epochs=2"
    hetlab_command("train", "dataset=tables", *settings, "report=false", "hydra.run.dir=run")
    monkeypatch.chdir(tmp_path / "data")
    hetlab_command("predict", "../run", "--out", "again.csv")
    rows = read_csv(tmp_path / "data/again.csv")
    assert rows == read_csv(tmp_path / "run/predictions.csv")
    assert "mixed" in {row["split"] for row in rows}

    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").rename(tmp_path / "moved")
    with pytest.raises(SystemExit, match=r"no longer at .*data\. Name them with --data"):
        hetlab_command("predict", "run")
    hetlab_command("predict", "run", "--data", "moved")
    assert read_csv(tmp_path / "predictions.csv") == rows


def test_seeds_predict_by_their_mean(planted):
    first, second = (hetlab.load(planted.path, seed).predictions.array for seed in (0, 1))
    assert not np.allclose(first, second)
    np.testing.assert_allclose(planted.predictions.array, (first + second) / 2, atol=1e-6)


@pytest.mark.parametrize("model", ["hetgtan", "sehgnn"])
def test_changing_test_labels_changes_no_prediction(model, tmp_path):
    rows = planted_rows(60)
    before = hetlab.fit(write_planted(tmp_path / "before", rows), model, max_epochs=4)
    for row in rows["accounts"]:
        if row["fold"] == "test":
            row["status"] = "fraud" if row["status"] == "honest" else "a new class"
    after = hetlab.fit(write_planted(tmp_path / "after", rows), model, max_epochs=4)
    assert read_csv(after.path / "predictions.csv") == read_csv(before.path / "predictions.csv")
    assert after.scores != before.scores


def test_shuffling_rows_changes_no_prediction(planted, tmp_path):
    found = planted.predict(write_planted(tmp_path, shuffled(planted_rows())))
    assert found["account"] != planted.predictions["account"]
    assert_same_predictions(found, planted.predictions)
    assert found.scores["test"] == approx(planted.predictions.scores["test"])


@pytest.mark.parametrize("model", ["han", "magnn", "dmgi"])
def test_shuffling_rows_changes_no_sample_of_walks(model, tmp_path):
    rows = planted_rows(60)
    run = hetlab.fit(write_planted(tmp_path / "given", rows), model, walks=2, max_epochs=2)
    found = run.predict(write_planted(tmp_path / "shuffled", shuffled(rows)))
    assert_same_predictions(found, run.predictions)


def test_new_nodes_are_scored_well_and_apart_and_move_no_others(planted, tmp_path):
    new = planted_rows(100, seed=1, prefix="new")
    for row in new["accounts"][::2]:
        row["region"] = "never seen"
    together = planted.predict(write_planted(tmp_path / "all", joined(new, planted_rows())))
    assert_same_predictions(together, planted.predictions)
    sizes = {part: scores["nodes"] for part, scores in together.scores.items()}
    assert sizes == {"train": 120, "val": 40, "test": 40, "new": 100}
    assert together.scores["new"]["macro_f1"] > 0.95

    truth = [row.pop("status") for row in new["accounts"]]
    for row in new["accounts"]:
        del row["fold"]
    alone = planted.predict(write_planted(tmp_path / "alone", new))
    assert_same_predictions(together, alone)
    assert (alone.scores, set(alone["split"])) == ({}, {""})
    assert np.mean(np.array(alone["prediction"]) == truth) > 0.95


def test_a_model_that_reads_labels_reads_those_of_training_only(tmp_path):
    rows = planted_rows(60)
    run = hetlab.fit(write_planted(tmp_path / "before", rows), "sehgnn", max_epochs=4)
    for row in rows["accounts"]:
        row["status"], row["fold"] = "fraud", "train"
    changed = write_planted(tmp_path / "after", shuffled(joined(rows, planted_rows(9, 1, "new"))))
    assert_same_predictions(run.predict(changed), run.predictions)


def test_a_model_with_a_vector_per_node_takes_any_order_but_no_new_node(tmp_path):
    graph, rows = GRAPH.replace(", numeric: age, categorical: region", ""), planted_rows(40)
    run = hetlab.fit(write_planted(tmp_path / "a", rows, graph), embeddings=True, max_epochs=2)
    found = run.predict(write_planted(tmp_path / "b", shuffled(rows), graph))
    assert_same_predictions(found, run.predictions)
    with pytest.raises(HetlabError, match=r"a vector for each node.*'account', 3 are new and 0"):
        run.predict(write_planted(tmp_path / "c", joined(rows, planted_rows(3, 1, "new")), graph))


@pytest.mark.parametrize("labels", [{"label_predicate": "kind"}, {"labels": "labels.csv"}])
def test_a_later_rdf_file_without_labels(labels, hetlab_command, tmp_path):
    def write(name, numbers, labelled):
        lines = [
            f":n{k} a :Item; :in :box{k % 2}{f'; :kind {k % 2}' * labelled} ." for k in numbers
        ]
        (tmp_path / name).write_text("\n".join(["@prefix : <urn:x#> .", *lines]))

    write("old.ttl", range(40), "label_predicate" in labels)
    write("new.ttl", range(30, 70), False)
    rows = (f"urn:x#n{k},{k % 2}\n" for k in range(40))
    (tmp_path / "labels.csv").write_text("iri,label\n" + "".join(rows))
    run = hetlab.fit("rdf", dataset={"path": "old.ttl", **labels}, max_epochs=20)
    hetlab_command("predict", run.path)
    assert read_csv(tmp_path / "predictions.csv") == read_csv(run.path / "predictions.csv")
    found = run.predict("new.ttl")
    expected = {f"urn:x#n{k}": str(k % 2) for k in range(30, 70)}
    assert dict(zip(found["id"], found["prediction"], strict=True)) == expected
    assert run.explain("urn:x#n61", "new.ttl").columns[0].name == "urn:x#in"


def test_parquet_and_embeddings(planted, hetlab_command):
    hetlab_command("predict", planted.path, "--out", "p.parquet", "--embeddings", "e.parquet")
    stored = duckdb.read_parquet("p.parquet").fetchnumpy()
    assert {name: list(cells) for name, cells in stored.items()} == {
        name: list(cells) for name, cells in planted.predictions.items()
    }
    ids, *columns = duckdb.read_parquet("e.parquet").fetchnumpy().values()
    layer = planted.models[0].classify
    logits = np.stack(columns, 1) @ layer.weight.detach().numpy() + layer.bias.detach().numpy()
    expected = hetlab.load(planted.path, seed=0).predictions
    assert list(ids) == expected["account"]
    assert np.exp(logits[:, 0]) / np.exp(logits).sum(1) == approx(expected["p_fraud"], abs=1e-5)


def test_a_spreadsheet_runs_no_text_and_ordinary_ids_are_unchanged(tmp_path):
    ordinary = ["007", "-5", "+3", "-1.5e3", "NA", "a-b", "a=b", 'x,"y"', "é", ""]
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "-1\n=2", "＝1"]
    ids = ordinary + formulas
    columns = {"=id": ids, "p": np.full(len(ids), -0.5, np.float32)}
    write_table(columns, tmp_path / "t.csv")
    expected = ordinary + [f"'{cell}" for cell in formulas]
    assert read_csv(tmp_path / "t.csv") == [{"'=id": cell, "p": "-0.5"} for cell in expected]
    write_table(columns, tmp_path / "t.parquet")
    assert list(duckdb.read_parquet(str(tmp_path / "t.parquet")).fetchnumpy()["=id"]) == ids
    with pytest.raises(HetlabError, match="but for letter case"):
        write_table({"p_a": ids, "p_A": ids}, tmp_path / "t.parquet")


def test_predict_writes_over_nothing_by_mistake(planted, hetlab_command, tmp_path):
    new = write_planted(tmp_path / "new")
    (tmp_path / "predictions.csv").write_text("mine")
    for arguments, message in [
        ((), "predictions.csv exists"),
        (("--out", "p.xlsx"), "ends in .csv or .parquet"),
        (("--out", planted.path / "predictions.csv"), "a file of the run"),
        (("--out", planted.path / "../data/accounts.csv"), "or of its data"),
        (("--data", new, "--out", "new/visits.csv"), "or of its data"),
        (("--out", "p.csv", "--embeddings", "p.csv"), "also where the predictions go"),
    ]:
        with pytest.raises(SystemExit, match=message):
            hetlab_command("predict", planted.path, *arguments)
    assert (tmp_path / "predictions.csv").read_text() == "mine"


def test_an_interrupted_run_opens(planted, tmp_path):
    path = shutil.copytree(planted.path, tmp_path / "run")
    for file in ("result.json", "predictions.csv", "seed_1/best.ckpt", "seed_0/metrics.csv"):
        (path / file).unlink()
    run = hetlab.load(path)
    assert (run.result, run.scores, list(run.models)) == (None, {}, [0])
    assert_same_predictions(run.predictions, hetlab.load(planted.path, seed=0).predictions)
    (path / "seed_0/best.ckpt").unlink()
    with pytest.raises(HetlabError, match="holds no checkpoint"):
        hetlab.load(path)


def test_what_is_no_run_says_so(planted, tmp_path):
    with pytest.raises(HetlabError, match="does not exist"):
        hetlab.load(tmp_path / "absent")
    with pytest.raises(HetlabError, match=r"not the folder of a run.*give one, such as .*run"):
        hetlab.load(planted.path.parent)
    with pytest.raises(HetlabError, match="Unknown seed 7"):
        hetlab.load(planted.path, seed=7)
    path = shutil.copytree(planted.path, tmp_path / "run")
    config = (path / "config.yaml").read_text()
    (path / "config.yaml").write_text(
        config.replace(planted.config["dataset"]["_target_"], "builtins.str")
    )
    with pytest.raises(HetlabError, match="not a subclass of GraphData"):
        hetlab.load(path).predict()
    for file in ("seed_1/roster.safetensors", "result.json"):
        (path / file).write_text("{")
        with pytest.raises(HetlabError, match=f"{file.split('/')[-1]} is .*damaged"):
            hetlab.load(path)
