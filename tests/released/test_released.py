"""Runs that a release wrote must go on opening. Never record a release's files a second time."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import hetlab

RUNS = sorted(Path(__file__).parent.glob("*/*-*.json"))


def with_tensors(value):
    if isinstance(value, dict):
        return {key: with_tensors(each) for key, each in value.items()}
    if isinstance(value, str) and (found := re.fullmatch(r"<(\w+)(\[.*\]) (.*)>", value)):
        dtype, shape, numbers = found.groups()
        return torch.from_numpy(np.array(numbers.split(), dtype).reshape(json.loads(shape)))
    return value


def restore(record, folder):
    """Writes the files as they were, without any of hetlab's writers."""
    files = json.loads(record.read_text("utf-8"))
    if record.name.startswith("model-"):
        files |= json.loads(record.with_name("graph.json").read_text("utf-8"))
    for name, content in with_tensors(files).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".ckpt":
            torch.save(content, path)
        elif path.suffix == ".safetensors":
            if "json" in content:
                content["json"] = torch.tensor(list(content["json"].encode()), dtype=torch.uint8)
            save_file(content, path)
        else:
            path.write_text(content.replace("$FOLDER", str(folder)), "utf-8")
    return folder / "run"


def assert_same(found, path):
    with path.open(encoding="utf-8", newline="") as file:
        expected = {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}
    assert list(found) == list(expected)
    for name, cells in expected.items():
        if isinstance(found[name], np.ndarray):
            assert found[name] == pytest.approx(np.array(cells, float), rel=1e-5, abs=1e-6), name
        else:
            assert found[name] == cells


@pytest.mark.parametrize("record", RUNS, ids=lambda path: f"{path.parent.name} {path.stem}")
def test_it_predicts_what_it_did(record, tmp_path):
    folder = restore(record, tmp_path)
    run = hetlab.load(folder)
    assert_same(run.predictions, folder / "predictions.csv")
    (seed,) = json.loads((folder / "result.json").read_text())["runs"]
    assert run.scores == pytest.approx(seed["test"])
    (path,) = folder.glob("seed_*/best.ckpt")
    model = run.models[seed["seed"]]
    torch.testing.assert_close(
        type(model).load_from_checkpoint(path).state_dict(), model.state_dict()
    )


def test_a_finished_run_gains_seeds(tmp_path, hetlab_command):
    folder = restore(Path(__file__).parent / "0.3.1/tables-regression.json", tmp_path)
    old = hetlab.load(folder)
    sizes = {f"model.{key}": old.config["model"][key] for key in ("hidden", "layers", "lr")}
    settings = {"seed": old.config["seed"], "max_epochs": 5, "report": False, **sizes}
    run = hetlab.fit(
        tmp_path / "data/graph.yaml", "gcn", out=folder, resume=True, runs=2, **settings
    )
    assert run.result["runs"][0] == old.result["runs"][0] | {"metric": None, "device": None}
    assert len(run.models) == 2
    assert "RMSE" in hetlab_command("report", folder)


def test_its_encoders_and_roster_serve_new_files(tmp_path, hetlab_command):
    folder = restore(Path(__file__).parent / "0.1.0/tables-multiclass.json", tmp_path)
    # A row that is linked to no other would change the encoders, if they were fitted again.
    with (tmp_path / "data/items.csv").open("a") as file:
        file.write("new,s9,1000,green,fine cup,2030-01-01,\n")
    hetlab_command("predict", folder, "--data", "data/graph.yaml", "--out", "new.csv")
    found = hetlab.load(folder).predict(tmp_path / "data/graph.yaml")
    assert len((tmp_path / "new.csv").read_text().splitlines()) == 1 + 16
    assert found["id"][-1] == "new"
    assert_same({name: cells[:-1] for name, cells in found.items()}, folder / "predictions.csv")
    assert "macro_f1" in hetlab.load(folder).report().read_text("utf-8")
