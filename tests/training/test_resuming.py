import json
import math
import os
import pickle
from functools import partial

import pytest
import torch
from pytorch_lightning import Callback

import hetlab.train
from hetlab.config.compose import CONF, compose
from hetlab.errors import HetlabError
from hetlab.training import resuming
from hetlab.training.folder import RunFolder
from tests.support.tables import item_spec, items, write

SMALL = ["dataset=synthetic", "dataset.nodes=300", "trainer.max_epochs=6"]


class Killed(Exception):
    pass


class Epochs(Callback):
    """Counts the epochs that begin, and dies in the middle of one."""

    def __init__(self, die_in=None):
        self.count, self.die_in = 0, die_in

    def on_validation_start(self, trainer, model):
        self.count += 1
        if self.count == self.die_in:
            raise Killed


@pytest.fixture(autouse=True)
def state_after_every_epoch(monkeypatch):
    monkeypatch.setattr(resuming, "_SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr(resuming, "_SHARE_SPENT_WRITING", math.inf)


def train(path, settings, die_in=None):
    epochs = Epochs(die_in)
    run = partial(hetlab.train.train, settings | {"resume": True}, path, callbacks=[epochs])
    if die_in:
        with pytest.raises(Killed):
            run()
    else:
        run()
    return epochs.count


def contents(path):
    """All that a run leaves, but for its times."""
    found = {}
    for file in (file for file in path.rglob("*") if file.is_file()):
        content = file.read_bytes()
        if file.name == "result.json":
            content = json.loads(content)
            content["runs"] = [run | {"fit_seconds": 0} for run in content["runs"]]
        elif file.suffix == ".ckpt":
            content = torch.load(file, weights_only=True)
            content["state_dict"] = {k: v.tolist() for k, v in content["state_dict"].items()}
        found[str(file.relative_to(path))] = content
    return found


@pytest.mark.parametrize(
    "overrides",
    [
        *(f"model={path.stem}" for path in sorted(CONF.glob("model/*.yaml"))),
        "model=hetgtcn model.dropout=0",
        "optimizer=adamw scheduler=cosine",
        "logger=none",
        "model=hetgtan model.embeddings=true loader=sampled loader.batch_size=16",
    ],
)
def test_a_resumed_seed_ends_as_an_undisturbed_one(tmp_path, overrides):
    settings = compose([*SMALL, *overrides.split()])
    assert train(tmp_path / "calm", settings) == 6
    train(tmp_path / "killed", settings, die_in=4)
    assert train(tmp_path / "killed", settings) == 3
    assert contents(tmp_path / "killed") == contents(tmp_path / "calm")


def test_patience_finished_seeds_and_random_splits_outlast_a_kill(tmp_path):
    more = ["trainer.max_epochs=99", "patience=4", "model.lr=0.1", "runs=2", "dataset.split=random"]
    settings = compose([*SMALL, *more])
    epochs = train(tmp_path / "calm", settings)
    assert epochs < 99
    # The second seed's best epoch is then behind it.
    train(tmp_path / "killed", settings, die_in=epochs - 1)
    assert train(tmp_path / "killed", settings) == 2
    assert contents(tmp_path / "killed") == contents(tmp_path / "calm")
    assert not list(tmp_path.rglob("*state*"))
    assert train(tmp_path / "killed", settings) == 0


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("damage", ["cut", "pickle"])
def test_a_state_that_does_not_load_is_not_run_and_the_seed_starts_again(tmp_path, damage):
    settings, state = compose(SMALL), RunFolder(tmp_path / "killed").state(0)
    train(tmp_path / "calm", settings)
    train(tmp_path / "killed", settings, die_in=4)
    trap = pickle.dumps({"callbacks": Trap(tmp_path / "ran")}, protocol=2)
    state.write_bytes(state.read_bytes()[:500] if damage == "cut" else trap)
    assert train(tmp_path / "killed", settings) == 6
    assert contents(tmp_path / "killed") == contents(tmp_path / "calm")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("die_in", [3, None])
def test_changed_data_are_refused(tmp_path, die_in):
    write(tmp_path, graph=item_spec(), items=items())
    settings = compose(["dataset=tables", f"dataset.path='{tmp_path}'", "trainer.max_epochs=4"])
    train(tmp_path / "run", settings, die_in)
    table = tmp_path / "items.csv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(HetlabError, match="The data have changed"):
        train(tmp_path / "run", settings)


def test_the_command_adds_seeds_and_refuses_other_settings(hetlab_command, tmp_path):
    command = ["train", *SMALL, "report=false", "hydra.run.dir=run"]
    hetlab_command(*command)
    printed = hetlab_command(*command, "resume=true", "runs=2")
    assert "seed 0:" not in printed
    assert "2 seeds" in printed
    before = contents(tmp_path / "run")
    with pytest.raises(SystemExit, match=r"has model.lr=0.01, not 0.02"):
        hetlab_command(*command, "resume=true", "model.lr=0.02")
    assert contents(tmp_path / "run") == before
    with pytest.raises(SystemExit, match=r"add hydra\.run\.dir"):
        hetlab_command("train", "resume=true")


def test_moved_data_are_the_same_data(hetlab_command, tmp_path):
    command = ["train", "dataset=tables", "model=mlp", "trainer.max_epochs=2", "report=false"]
    command += ["hydra.run.dir=run", "resume=true"]
    write(tmp_path / "before", graph=item_spec(), items=items())
    hetlab_command(*command, "dataset.path=before")
    (tmp_path / "before").rename(tmp_path / "after")
    printed = hetlab_command(*command, "dataset.path=after", "runs=2")
    assert "seed 0:" not in printed
    assert "2 seeds" in printed


def test_a_run_from_before_resuming_gains_no_seeds(hetlab_command, tmp_path):
    write(tmp_path / "run").joinpath("config.yaml").write_text("{seed: 0, loader: full}")
    with pytest.raises(SystemExit, match="is of a hetlab that had no resume"):
        hetlab_command("train", "resume=true", "hydra.run.dir=run")
