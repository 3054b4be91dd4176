"""`hetlab train trainer=ddp`, however its processes are started and stopped."""

import json
import os
import time

import psutil
import pytest
import yaml

import hetlab
from hetlab.training.cluster import launcher_of
from tests.support.processes import LOOPBACK, ending, meeting, python

TRAIN = ["-m", "hetlab", "train", "trainer=ddp", "trainer.accelerator=cpu", "depth=2"]
TRAIN += ["dataset=synthetic", "dataset.nodes=300", "loader.batch_size=16", "report=false"]
ENDLESS = ["trainer.max_epochs=99999", "patience=99999"]
WHERE = {"MASTER_ADDR": LOOPBACK, "MASTER_PORT": 1234}
LOST = "Error: Another process of this run has stopped, or is cut off.\n"


def slurm(tasks, nodes, node, local):
    names = ("NTASKS", "NNODES", "NODEID", "LOCALID", "PROCID")
    values = tasks, nodes, node, local, node * tasks // nodes + local
    return {f"SLURM_{name}": value for name, value in zip(names, values, strict=True)}


def torchrun(size, here, node, local):
    names = ("WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_RANK", "LOCAL_RANK", "RANK")
    variables = dict(zip(names, (size, here, node, local, node * here + local), strict=True))
    return variables | {"TORCHELASTIC_RUN_ID": "none", "TORCHELASTIC_USE_AGENT_STORE": False}


def wait_for_training(folder, *processes):
    deadline = time.monotonic() + 240
    while not list(folder.glob("outputs/*/seed_0/metrics.csv")):
        assert all(each.poll() is None for each in processes), [*map(ending, processes)]
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_plain_command_starts_its_processes_and_one_of_them_writes(tmp_path):
    settings = (
        "--config-dir",
        ".",
        "trainer.devices=2",
        "runs=2",
        "trainer.max_epochs=12",
        "logger=wandb",
    )
    offline = {"HOME": tmp_path, "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    with python(*TRAIN, *settings, cwd=tmp_path, **offline) as command:
        status, output, errors = ending(command)
    assert (status, errors) == (0, "")
    assert [output.count(text) for text in ("seed 0:", "seed 1:", "Saved in")] == [1, 1, 1]
    (folder,) = tmp_path.glob("outputs/*")
    logged = sorted(tmp_path.rglob("*.wandb"))
    assert [path.relative_to(folder).parts[0] for path in logged] == ["seed_0", "seed_1"]
    recorded = yaml.safe_load((folder / "config.yaml").read_text())
    assert (recorded["trainer"]["devices"], recorded["trainer"]["num_nodes"]) == (2, 1)
    stored = json.loads((folder / "result.json").read_text())
    assert stored["test"]["macro_f1"]["mean"] > 0.6
    assert len(hetlab.load(folder).predict().array) > 0


def test_slurm_tasks_share_a_folder_stay_on_loopback_and_end_when_one_is_killed(tmp_path):
    with (
        meeting() as where,
        python(*TRAIN, *ENDLESS, cwd=tmp_path, **where, **slurm(2, 1, 0, 0)) as first,
        python(*TRAIN, *ENDLESS, cwd=tmp_path, **where, **slurm(2, 1, 0, 1)) as second,
    ):
        wait_for_training(tmp_path, first, second)
        sockets = [s for p in (first, second) for s in psutil.Process(p.pid).net_connections()]
        assert {each.laddr.ip.removeprefix("::ffff:") for each in sockets} == {LOOPBACK}
        second.kill()
        assert ending(first) == (1, "", LOST)
    (folder,) = tmp_path.glob("outputs/*")
    assert (folder / "seed_0/best.ckpt").exists()


def test_under_torchrun_a_machine_with_other_data_says_so_and_ends_the_run(tmp_path):
    other = "dataset.label_fraction=0.5"
    with (
        meeting() as where,
        python(*TRAIN, cwd=tmp_path / "a", **where, **torchrun(2, 1, 0, 0)) as first,
        python(*TRAIN, other, cwd=tmp_path / "b", **where, **torchrun(2, 1, 1, 0)) as second,
    ):
        own = "Error in process 1: Its dataset differs from the first process's.\n"
        assert [ending(first), ending(second)] == [(1, "", LOST), (1, "", own)]
    assert not list(tmp_path.glob("b/outputs/*"))


@pytest.fixture
def environment(monkeypatch):
    def given(variables):
        monkeypatch.setattr(os, "environ", {name: str(value) for name, value in variables.items()})

    return given


@pytest.mark.parametrize(
    ("variables", "given", "gpus", "expected"),
    [
        ({}, {}, 4, ("Lightning", 4, 1)),
        (slurm(1, 1, 0, 0), {"devices": 3}, 0, ("Lightning", 3, 1)),
        (WHERE | {"NODE_RANK": 2}, {"devices": 4, "num_nodes": 3}, 0, ("Lightning", 4, 3)),
        (WHERE | torchrun(6, 2, 2, 1), {}, 8, ("TorchElastic", 2, 3)),
        (WHERE | slurm(3, 3, 2, 0) | torchrun(6, 2, 2, 1), {}, 0, ("TorchElastic", 2, 3)),
        (slurm(6, 3, 2, 1), {}, 0, ("SLURM", 2, 3)),
    ],
)
def test_auto_is_what_the_launcher_started(environment, variables, given, gpus, expected):
    environment(variables)
    launcher, trainer = launcher_of({"devices": "auto", "num_nodes": "auto"} | given, gpus)
    name = type(launcher).__name__.removesuffix("Environment")
    assert (name, trainer["devices"], trainer["num_nodes"]) == expected


@pytest.mark.parametrize(
    ("variables", "settings", "message"),
    [
        ({}, "", "needs trainer.devices=N"),
        (WHERE, "devices=1 num_nodes=2", "variable NODE_RANK"),
        ({"NODE_RANK": 1}, "devices=1 num_nodes=2", "variable MASTER_ADDR"),
        (WHERE | {"NODE_RANK": 2}, "devices=1 num_nodes=2", "NODE_RANK must be a number below 2"),
        (WHERE | {"NODE_RANK": "one"}, "devices=1 num_nodes=2", "NODE_RANK must be a number"),
        (WHERE | torchrun(4, 2, 0, 0), "devices=4", r"does not match the world size \(4\)"),
        (WHERE | slurm(4, 2, 0, 0), "num_nodes=1", "Set `num_nodes=2`"),
        (WHERE | slurm(5, 2, 0, 0), "", "equally many"),
    ],
)
def test_a_launch_that_cannot_work_is_refused(
    hetlab_command, environment, variables, settings, message
):
    environment(variables)
    settings = [f"trainer.{each}" for each in ["accelerator=cpu", *settings.split()]]
    with pytest.raises(SystemExit, match=message):
        hetlab_command("train", "trainer=ddp", *settings)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train loader=full", "loader must be sampled with trainer=ddp"),
        ("train workers=2", "workers must be 1 with trainer=ddp"),
        ("train trainer.devices=0", "trainer.devices must be"),
        (
            "train trainer.devices=[0,1] trainer.accelerator=cpu",
            "trainer.devices or trainer.num_nodes",
        ),
        ("train trainer.num_nodes=two", "trainer.num_nodes must be"),
        ("train -m depth=2,3", "not for -m, tune or Python"),
        ("tune trials=2", "not for -m, tune or Python"),
    ],
)
def test_what_does_not_go_with_ddp_is_refused(hetlab_command, command, message):
    with pytest.raises(SystemExit, match=message):
        hetlab_command(*command.split(), "trainer=ddp")


def test_the_python_api_refuses_ddp():
    with pytest.raises(hetlab.HetlabError, match="one `hetlab train` command"):
        hetlab.fit("demo", trainer={"name": "ddp", "devices": 2})
