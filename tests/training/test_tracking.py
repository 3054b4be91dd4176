import json
import os
import struct
import subprocess
import sys

import pytest
from wandb.proto.wandb_internal_pb2 import Record


def records(path):
    """An offline run is a LevelDB log: 32 KiB blocks of fragments with 7-byte headers."""
    content, position, pending = path.read_bytes(), 7, b""
    while position + 7 <= len(content):
        if (left := -position % 32768) and left < 7:
            position += left
            continue
        _, size, kind = struct.unpack_from("<IHB", content, position)
        pending += content[position + 7 : position + 7 + size]
        position += 7 + size
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def test_without_a_login_each_seed_of_a_sweep_is_an_offline_run(tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("WANDB")}
    environment |= {"HOME": str(tmp_path), "NETRC": str(tmp_path / "none")}
    sweep = ["-m", "model=hetgtan,hetgtcn", "runs=2", "logger=wandb", "hydra.sweep.dir=out"]
    done = subprocess.run(
        [sys.executable, "-m", "hetlab", "train", *sweep, "trainer.max_epochs=3"],
        cwd=tmp_path,
        env=environment | {"WANDB_ERROR_REPORTING": "false"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    )
    assert {"offline" in line for line in done.stderr.splitlines()} == {True}

    groups, ids = {}, set()
    for path in tmp_path.glob("out/*/seed_*/wandb/offline-run-*/*.wandb"):
        logged = list(records(path))
        (run,) = [record.run for record in logged if record.HasField("run")]
        config = values(run.config.update)
        groups.setdefault(run.run_group, set()).add((config["model"]["name"], config["seed"]))
        ids.add(run.run_id)

        history = [values(record.history.item) for record in logged if record.HasField("history")]
        assert [point["epoch"] for point in history] == [0, 1, 2]
        assert history[0].keys() >= {"train_loss", "val_loss", "val_macro_f1"}
        summary = values(item for record in logged for item in record.summary.update)
        result = json.loads((path.parents[3] / "result.json").read_text())
        score = result["runs"][config["seed"]]["test"]["macro_f1"]
        assert summary["test_macro_f1"] == pytest.approx(score)
        assert any(record.HasField("exit") for record in logged)
    assert len(ids) == 4
    assert sorted(map(sorted, groups.values())) == [
        [(model, 0), (model, 1)] for model in ("hetgtan", "hetgtcn")
    ]


def logged_runs(tmp_path, program, **variables):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("WANDB")}
    environment |= {"HOME": str(tmp_path), "WANDB_MODE": "offline"}
    environment |= {"WANDB_ERROR_REPORTING": "false", **variables}
    start = "import hetlab, wandb\nsettings = dict(runs=2, max_epochs=2, report=False, out='run')\n"
    command = [sys.executable, "-c", start + program]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "not logged in" not in done.stderr
    paths = sorted(tmp_path.glob("run/seed_*/wandb/offline-run-*/*.wandb"))
    return [next(each.run for each in records(path) if each.HasField("run")) for path in paths]


def test_under_an_agent_the_first_seed_is_the_sweeps_run_and_wandbs_variables_count(tmp_path):
    agent = {"WANDB_SWEEP_ID": "sweep", "WANDB_RUN_ID": "given", "WANDB_PROJECT": "mine"}
    own = {"WANDB_TAGS": "a,b", "WANDB_RUN_GROUP": "group", "WANDB_NAME": "named"}
    program = "hetlab.fit('demo', 'mlp', logger={'name': 'wandb', 'tags': ['c']}, **settings)"
    first, second = runs = logged_runs(tmp_path, program, **agent, **own)
    assert (first.run_id, first.sweep_id, second.sweep_id) == ("given", "sweep", "")
    assert second.run_id != "given"
    for run in runs:
        assert (run.project, run.run_group, run.display_name) == ("mine", "group", "named")
        assert {"a", "b", "c", "model:mlp"} <= set(run.tags)


def test_a_users_open_run_stays_open_and_is_no_missing_login(tmp_path):
    program = """if True:
        import os
        del os.environ["WANDB_MODE"]
        own = wandb.init(mode="offline")
        hetlab.fit("demo", "mlp", logger="wandb", **settings)
        assert wandb.run is own
        own.log({"still": 1})
    """
    runs = logged_runs(tmp_path, program, WANDB_RUN_ID="taken")
    assert len({"taken", *(run.run_id for run in runs)}) == 3
