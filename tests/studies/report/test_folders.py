"""Reports on runs that were really trained."""

import json
import shutil
from dataclasses import replace
from statistics import fmean

import pytest
import yaml
from sklearn.metrics import silhouette_score

import hetlab
from hetlab.config.compose import compose
from hetlab.studies.record import Cell, Figure, Study, Table
from hetlab.train import train
from tests.support import reports, tables

SMALL = ["dataset.nodes=200", "trainer.max_epochs=3"]
RUNS = {
    "0_mlp": ["model=mlp", "runs=2"],
    "1_mlp": ["model=mlp", "seed=2"],
    "2_gcn": ["model=gcn", "depth=1"],
    "10_gcn": ["model=gcn", "depth=3"],
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, overrides in RUNS.items():
        train(compose([*SMALL, *overrides]), folder / name)
    return folder


@pytest.fixture
def runs(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "runs")


def scores(run):
    stored = json.loads((run / "result.json").read_text())
    return [100 * each["test"]["macro_f1"] for each in stored["runs"]]


def macro_f1(path):
    return [each for each in reports.records(path) if each["measure"] == "macro_f1"]


def test_a_folder_of_runs_is_told_apart_by_settings_and_pooled_over_seeds(hetlab_command, runs):
    shutil.copytree(runs / "2_gcn", runs / "0_mlp" / "earlier_1")
    printed = hetlab_command("report", runs)
    found = macro_f1(runs / "report" / "runs_scores.csv")
    places = [(each["model"], each["depth"], each["seeds"]) for each in found]
    assert places == [("mlp", "2", "3"), ("gcn", "1", "1"), ("gcn", "3", "1")]
    assert float(found[0]["mean"]) == pytest.approx(
        fmean([*scores(runs / "0_mlp"), *scores(runs / "1_mlp")])
    )
    assert "best on validation" in printed
    assert (runs / "report" / "runs_curves.png").exists()


def test_other_data_and_repeated_seeds_are_not_pooled(hetlab_command, runs):
    result = runs / "1_mlp" / "result.json"
    result.write_text(json.dumps(json.loads(result.read_text()) | {"data_checksum": "changed"}))
    shutil.rmtree(runs / "10_gcn")
    shutil.copytree(runs / "2_gcn", runs / "3_gcn")
    hetlab_command("report", runs)
    found = macro_f1(runs / "report" / "runs_scores.csv")
    assert [each["run"] for each in found] == ["0_mlp", "2_gcn", "3_gcn", "1_mlp"]
    assert found[-1]["dataset.checksum"] == "changed"


def test_a_resumed_run_counts_the_seeds_of_each_command(hetlab_command, runs):
    run = runs / "0_mlp"
    again = ["model=mlp", "seed=5", "resume=true", "report=false", f"hydra.run.dir={run}"]
    hetlab_command("train", *SMALL, *again)
    hetlab_command("report", run)
    (found,) = macro_f1(run / "report" / "0_mlp_scores.csv")
    assert found["seeds"] == "3"
    assert float(found["mean"]) == pytest.approx(fmean(scores(run)))


def test_settings_that_an_earlier_release_lacked_make_no_axis(hetlab_command, runs):
    path = runs / "1_mlp" / "config.yaml"
    config = yaml.safe_load(path.read_text()) | {"loader": "full"}
    del config["dataset"]["label_fraction"], config["dataset"]["relations"]
    path.write_text(yaml.safe_dump(config))
    hetlab_command("report", runs)
    assert [each["seeds"] for each in macro_f1(runs / "report" / "runs_scores.csv")] == [*"311"]


def test_a_score_that_no_run_has_is_named(hetlab_command, tmp_path):
    cells = [reports.cell(tmp_path, {"model": "mlp", "dataset": "demo"}, [0.5])]
    reports.study(tmp_path, cells, Table("scores", measures=["macro_f1", "macrof1"]))
    printed = hetlab_command("report", tmp_path)
    assert printed.count("No run has") == 1
    assert "No run has the score macrof1. Theirs are macro_f1." in printed


def test_a_single_run_into_another_folder(hetlab_command, runs, tmp_path):
    before = set(runs.rglob("*"))
    hetlab_command("report", runs / "0_mlp", "--out", "elsewhere")
    (found,) = macro_f1(tmp_path / "elsewhere" / "0_mlp_scores.csv")
    assert float(found["mean"]) == pytest.approx(fmean(scores(runs / "0_mlp")))
    assert set(runs.rglob("*")) == before


def test_a_folder_of_studies_with_embeddings(hetlab_command, runs, tmp_path):
    cells = [Cell({"model": "mlp", "dataset": "demo"}, "../runs/0_mlp", [1], "done")]
    plain = Study("plain", "Plain", [Table("scores")], cells=cells)
    plain.save(tmp_path / "plain")
    replace(plain, name="maps", title="Maps", figures=[Figure("embeddings")]).save(
        tmp_path / "maps"
    )
    hetlab_command("report", tmp_path)
    out = tmp_path / "report"
    written = {"maps_scores", "maps_silhouette", "plain_scores"}
    assert {path.stem for path in out.glob("*.csv")} == written
    assert (out / "maps_embeddings.pdf").exists()

    run = hetlab.load(runs / "0_mlp", seed=1)
    test = [split == "test" for split in run.predictions["split"]]
    expected = silhouette_score(run.embeddings.array[test], run.on().examples.labels.numpy()[test])
    (found,) = reports.records(out / "maps_silhouette.csv")
    assert float(found["mean"]) == pytest.approx(expected, abs=1e-5)

    (runs / "0_mlp" / "seed_1" / "best.ckpt").unlink()
    assert "maps are left out. There is no checkpoint" in hetlab_command("report", "maps")


def test_mistakes(hetlab_command, runs):
    with pytest.raises(SystemExit, match="nowhere is not a folder"):
        hetlab_command("report", "nowhere")
    with pytest.raises(SystemExit, match=r"holds no study\.json and no folder of a run"):
        hetlab_command("report", runs / "0_mlp" / "seed_0")
    (runs / "0_mlp" / "result.json").write_text("{")
    with pytest.raises(SystemExit, match=r"0_mlp/result\.json is damaged"):
        hetlab_command("report", runs)


def test_a_finished_experiment_prints_its_table_and_writes_its_report(hetlab_command, tmp_path):
    rows = tables.items(60, x=lambda i: i % 7, label=lambda i: 3 * (i % 7) + 100)
    tables.write(tmp_path, graph=tables.item_spec("numeric: [x]", "task: regression"), items=rows)
    data = ["dataset=tables", "dataset.path=graph.yaml", "trainer.max_epochs=2", "runs=1"]
    printed = hetlab_command("train", "-m", "experiment=compare", "model=mlp,gcn", *data)
    (path,) = tmp_path.glob("outputs/studies/*/report/compare_validation.csv")
    best = min(reports.records(path), key=lambda each: float(each["mean"]))
    assert "Validation RMSE" in printed
    assert f"On tables, {best['model']} is best on validation" in printed
