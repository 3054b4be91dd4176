import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from hetlab.config import build
from hetlab.config.checking import checked
from hetlab.config.compose import CONF, compose
from tests.support.tables import item_spec, items, write

ROOT = Path(__file__).parents[2]


def options(group):
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


@pytest.mark.parametrize(
    "overrides",
    [
        *(
            [f"{group}={option}"]
            for group in ("model", "aggregator", "depth")
            for option in options(group)
        ),
        *(
            [f"dataset={path.parent.name}", f"model={path.stem}"]
            for path in sorted(CONF.glob("tuned/*/*.yaml"))
        ),
        ["trainer=cpu"],
    ],
    ids=" ".join,
)
def test_every_config_passes_the_checks(overrides):
    if overrides[0] in ("dataset=tables", "dataset=rdf"):
        overrides = [*overrides, "dataset.path=unread"]
    config = checked(compose(overrides))
    assert build.data(config["dataset"]).split == config["dataset"]["split"]


def test_the_command_line_beats_tuned_settings():
    model = compose(["dataset=acm", "depth=deep", "aggregator=mean", "model.dropout=0.35"])["model"]
    assert (model["layers"], model["aggregator"], model["dropout"]) == (10, "mean", 0.35)


def test_a_sweep_takes_depths_by_name_and_number(hetlab_command, tmp_path):
    hetlab_command("train", "depth=shallow,3", "-m", "trainer.max_epochs=1", "hydra.sweep.dir=out")
    configs = [yaml.safe_load(path.read_text()) for path in tmp_path.glob("out/*/config.yaml")]
    assert sorted(config["model"]["layers"] for config in configs) == [2, 3]


def test_a_failing_job_does_not_stop_the_sweep(hetlab_command, tmp_path):
    with pytest.raises(SystemExit, match="Not every job"):
        hetlab_command("train", "-m", "model=hetgat", "model.heads=5,2", "trainer.max_epochs=1")
    (result,) = tmp_path.glob("outputs/*/*/result.json")
    assert json.loads(result.read_text())["model"] == "hetgat"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=hetgtam", "Did you mean 'hetgtan'.*hetgcn"),
        ("dataset=DBLP", "Unknown dataset 'DBLP'.*dblp"),
        ("aggregator=max", "Choose from: mean, none, semantic, weighted"),
        ("depth=very", "shallow"),
        ("depth=0", "layers must be greater than or equal to 1 or 'auto', not 0"),
        ("depth=3 model.layers=4", "disagree"),
        ("runs=many", "runs must be a valid integer, not 'many'"),
        ("seed=-1", "seed must be"),
        ("model.dropout=1.5", "model.dropout must be less than 1"),
        ("model.lr=nan", "model.lr must be a finite number"),
        ("model.hiden=8", "Did you mean 'model.hidden'"),
        ("+model.extra=8", "Unknown setting 'model.extra'"),
        ("+epochs=8", "Unknown setting 'epochs'"),
        ("model=hetgtcn model.heads=2", "Unknown setting 'model.heads'"),
        ("model.heads=5", "divisor"),
        ("dataset.split=emr", "'default' or 'random'"),
        ("trainer.max_epochs=0", "max_epochs must be"),
        ("trainer.devices=2", "devices must be 1"),
        ("metric=roc_auc", "Unknown metric for this target: 'roc_auc'.*macro_f1"),
        ("optimizer=adamx", "Did you mean 'adam"),
        ("+optimizer.momentum=0.9", "optimizer cannot be built.*momentum"),
        ("scheduler.T_max=9", "scheduler has no scheduler.T_max"),
        ("+callbacks.mine._target_=absent.Callback", "callbacks.mine cannot be built.*absent"),
        ("+callbacks.mine._target_=builtins.dict", "callbacks.mine must be a Callback"),
        ("logger._target_=absent.Logger", "absent.Logger cannot be imported"),
        ("+trainer.precision=16-mixed", "precision must be 32 or bf16-mixed"),
        ("runs", "key=value"),
        ("model=hetgtan,hetgat", "-m"),
    ],
)
def test_a_mistake_gets_a_short_message(hetlab_command, tmp_path, capsys, overrides, message):
    with pytest.raises(SystemExit, match=message) as stop:
        hetlab_command("train", *overrides.split())
    assert len(str(stop.value)) < 400
    assert capsys.readouterr().err == ""
    assert list(tmp_path.glob("outputs/*")) == []


@pytest.mark.parametrize("arguments", ["--help", "train --help", "train model=typo"])
def test_help_and_typos_need_no_torch(arguments, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "hetlab", *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "hetlab.cli" in imported
    assert "torch" not in imported
    assert done.returncode == ("typo" in arguments)


def test_the_wheel_trains_anywhere_with_a_clean_terminal(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    # A marker, to show that it is the wheel's conf/ that is read.
    (tmp_path / "site/hetlab/conf/depth/marker.yaml").write_text("layers: 1")
    done = subprocess.run(
        [sys.executable, "-m", "hetlab", "train", "depth=marker", "trainer.max_epochs=2"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "macro_f1" in done.stdout
    assert len(list(tmp_path.glob("outputs/*/result.json"))) == 1


@pytest.mark.parametrize("name", ["données (1)", "2024", "O'Neil"])
def test_paths_need_no_quotes_for_hydra(hetlab_command, tmp_path, name):
    write(tmp_path / name, graph=item_spec(), items=items())
    paths = [f"dataset.path={name}", f"hydra.run.dir={name}/run"]
    hetlab_command("train", "dataset=tables", *paths, "trainer.max_epochs=1", "report=false")
    assert (tmp_path / name / "run/result.json").exists()


@pytest.mark.parametrize(
    ("override", "hint"),
    [
        ("epochs=3", "trainer.max_epochs"),
        ("dataset.path=x", "dataset=tables"),
        ("loader.batch_size=64", "Add loader=sampled"),
        ("+experiment=comprae", "Did you mean 'compare'"),
    ],
)
def test_a_misplaced_setting_gets_a_hint(hetlab_command, override, hint):
    with pytest.raises(SystemExit, match=hint):
        hetlab_command("train", override)


@pytest.mark.parametrize("command", ["train", "--help"])
def test_a_closed_pipe_is_quiet_and_costs_no_seed(tmp_path, command):
    reader, writer = os.pipe()
    os.close(reader)
    settings = ["runs=2", "trainer.max_epochs=1", "report=false", f"hydra.run.dir={tmp_path}"]
    arguments = [sys.executable, "-m", "hetlab", command, *settings]
    ended = subprocess.run(arguments, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert ended.stderr == b""
    if command == "train":
        assert ended.returncode == 0
        assert len(json.loads((tmp_path / "result.json").read_text())["runs"]) == 2
