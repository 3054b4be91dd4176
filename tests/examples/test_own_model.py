import json
from pathlib import Path

import pytest

import hetlab
from hetlab.testing import CHECKS
from hetlab.testing.__main__ import main as run_suite

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_model"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)


def test_the_command_trains_it(hetlab_command, tmp_path):
    settings = ["model=sage", "model.hidden=16", "trainer.max_epochs=40", "hydra.run.dir=run"]
    hetlab_command("train", "--config-dir", EXAMPLE / "conf", *settings)
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert result["model"] == "sage"
    assert result["test"]["macro_f1"]["mean"] > 0.8


def test_the_module_of_pyg_layers_trains(hetlab_command, tmp_path):
    settings = ["model=pyg", "model.module=net.Net", "+model.arguments.layers=1"]
    hetlab_command("train", *settings, "trainer.max_epochs=40", "hydra.run.dir=run")
    run = hetlab.load(tmp_path / "run")
    assert len(run.models[0].network.convs) == 1
    assert run.scores["macro_f1"] > 0.8


def test_its_settings_are_checked(hetlab_command):
    with pytest.raises(SystemExit, match=r"model\.dropout must be less than 1"):
        hetlab_command("train", "--config-dir", EXAMPLE / "conf", "model=sage", "model.dropout=2")


def test_it_passes_the_suite(capsys):
    run_suite([str(EXAMPLE / "conf" / "model" / "sage.yaml")])
    assert capsys.readouterr().out.count("passed") == len(CHECKS)
