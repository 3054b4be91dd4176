import csv
import json
import multiprocessing
import os
import shutil
import sys
import time
from multiprocessing import forkserver
from pathlib import Path

import psutil
import pytest
import yaml

import hetlab
from hetlab.errors import HetlabError
from hetlab.studies import identity, processes
from hetlab.studies.record import Study
from tests.support.studies import PROBE, SMALL, cells, scores, write_text
from tests.support.tables import item_spec, items, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="commands are forked")

WIDTHS = Path("outputs/studies/widths")
EXPERIMENT = """
    title: Widths
    timed: {timed}
    grid:
      model.hidden: {widths}
    settings:
      model: probe
      dataset: synthetic
      dataset.nodes: 200
      trainer.max_epochs: 6
      runs: 2
      report: false
    tables:
      - {{kind: scores, rows: [model.hidden]}}
"""


@pytest.fixture
def sweep(hetlab_command, tmp_path, monkeypatch):
    """`hetlab train -m`, with a model and three experiments of the user's own."""
    write_text(tmp_path / "probe.py", PROBE)
    model = "{_target_: probe.Probe, name: probe, hidden: 8, dropout: 0.5}"
    write_text(tmp_path / "conf/model/probe.yaml", model)
    for name, widths in {"widths": [4, 8, 12], "wide": [12, 16], "timed": [4, 8]}.items():
        text = EXPERIMENT.format(widths=widths, timed=name == "timed")
        write_text(tmp_path / f"conf/experiment/{name}.yaml", text)
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda *arguments: hetlab_command("train", "-m", "--config-dir", "conf", *arguments)
    sys.modules.pop("probe", None)


def trained():
    """The (width, seed, epoch) of each epoch since the last call."""
    log = Path("epochs.txt")
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return [tuple(map(int, line.split())) for line in lines]


def whole(widths, seeds):
    return [(width, seed, epoch) for width in widths for seed in seeds for epoch in range(6)]


def until(holds):
    deadline = time.monotonic() + 50
    while not (found := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def in_background(sweep, *arguments):
    def command():
        forkserver._forkserver.__init__()  # The test's own server is no child of this process.
        sweep(*arguments)

    process = multiprocessing.get_context("fork").Process(target=command)
    process.start()
    return process


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_sweep_does_what_is_missing_and_gives_the_same_table(
    sweep, hetlab_command, monkeypatch
):
    every_epoch = "resuming._SECONDS_BETWEEN_WRITES, resuming._SHARE_SPENT_WRITING = 0, 1e99"
    monkeypatch.setenv("PROBE_PATCH", every_epoch)
    sweep("experiment=widths", "study.root=calm")
    assert trained() == whole([4, 8, 12], [0, 1])

    with monkeypatch.context() as patch:
        patch.setenv("PROBE", "hang 8 1 3")
        command = in_background(sweep, "experiment=widths")
    worker = int(until(lambda: Path("hanging").exists() and Path("hanging").read_text()))
    command.kill()
    command.join()
    until(lambda: has_ended(worker))
    assert [cell.status for cell in Study.load(WIDTHS).cells] == ["done", "pending", "pending"]
    trained()

    sweep("experiment=widths")
    assert trained() == [(8, 1, 3), (8, 1, 4), (8, 1, 5), *whole([12], [0, 1])]
    assert scores(WIDTHS) == scores(Path("calm/widths"))
    tables = []
    for folder in (WIDTHS, Path("calm/widths")):
        hetlab_command("report", folder)
        (table,) = folder.glob("report/*.csv")
        rows = csv.DictReader(table.read_text().splitlines())
        tables.append([row | {"epoch_ms": None} for row in rows])
    assert tables[0] == tables[1]
    assert [row["seeds"] for row in tables[0]] == ["2"] * 3

    monkeypatch.setattr(processes, "Child", None)
    assert "3 done" in sweep("experiment=widths")


@pytest.mark.parametrize(
    ("action", "reason"), [("die", "likely for memory"), ("raise", "ZeroDivisionError: a bug")]
)
def test_a_failure_is_recorded_while_the_rest_go_on(sweep, monkeypatch, action, reason):
    monkeypatch.setenv("PROBE", f"{action} 4 1 2")
    with pytest.raises(SystemExit, match=f"Not every job.*\n.*model.hidden=4: .*{reason}"):
        sweep("experiment=widths", "model.hidden=4,8", "workers=2")
    found = cells(WIDTHS, "model.hidden")
    assert (found[4].status, found[8].status) == ("failed", "done")
    assert reason in found[4].reason
    trained()
    monkeypatch.delenv("PROBE")
    sweep("experiment=widths", "model.hidden=4,8")
    assert trained() == whole([4], [1])


def test_experiments_share_runs_and_commands_add_up(sweep):
    printed = sweep("experiment=widths,wide", "runs=1")
    assert trained() == whole([4, 8, 12, 16], [0])
    assert "[1/4 seeds, about 0:00:0" in printed
    assert scores(WIDTHS)[-1] == scores(WIDTHS.with_name("wide"))[0]

    sweep("experiment=widths", "model.hidden=8,6", "runs=2", "workers=4")
    assert sorted(trained()) == [*whole([6], [0, 1]), *whole([8], [1])]
    sweep("experiment=widths", "runs=1")
    found = cells(WIDTHS, "model.hidden")
    seeds = [(width, cell.seeds) for width, cell in found.items()]
    assert seeds == [(4, [0]), (6, [0, 1]), (8, [0, 1]), (12, [0])]
    assert all(cell.epoch_ms > 0 and cell.peak_memory_mib > 50 for cell in found.values())
    assert len(hetlab.load(WIDTHS / found[8].run).predict()) > 0


def test_two_commands_at_once_train_each_seed_once(sweep):
    commands = [in_background(sweep, f"experiment={name}", "runs=1") for name in ("wide", "wide")]
    sweep("experiment=wide", "model.hidden=12,4", "runs=1")
    for command in commands:
        command.join()
        assert command.exitcode == 0
    assert sorted(trained()) == whole([4, 12, 16], [0])
    assert [status for _, status, _ in scores(WIDTHS.with_name("wide"))] == ["done"] * 3


def test_other_settings_never_join_a_table(sweep):
    one = ["experiment=widths", "runs=1"]
    sweep(*one, "model.hidden=4")
    sweep(*one, "model.hidden=8", "model.dropout=0.1")
    assert list(cells(WIDTHS, "model.hidden")) == [4]
    (other,) = WIDTHS.parent.glob("widths_*")
    assert Study.load(other).settings == ["model.dropout=0.1"]

    sweep(*one, "model.hidden=8", "model.dropout=0.1", f"hydra.sweep.dir={WIDTHS}")
    assert list(cells(WIDTHS, "model.hidden")) == [8]
    assert (WIDTHS / "earlier_1.json").exists()


def test_a_change_to_the_users_model_makes_its_runs_stale(sweep):
    sweep("experiment=wide", "runs=1")
    Path("probe.py").write_text(Path("probe.py").read_text() + "\nCHANGED = True\n")
    del sys.modules["probe"]
    trained()
    sweep("experiment=wide", "runs=1", "model.hidden=16")
    assert trained() == whole([16], [0])
    stale = cells(WIDTHS.with_name("wide"), "model.hidden")[12]
    assert (stale.status, stale.run) == ("pending", None)
    assert "have changed" in stale.reason


def test_a_change_to_the_experiment_makes_its_other_cells_stale(sweep):
    sweep("experiment=wide", "runs=1")
    path = Path("conf/experiment/wide.yaml")
    path.write_text(path.read_text().replace("max_epochs: 6", "max_epochs: 2"))
    sweep("experiment=wide", "runs=1", "model.hidden=16")
    assert [status for _, status, _ in scores(WIDTHS.with_name("wide"))] == ["pending", "done"]


def test_only_training_code_counts_as_code(tmp_path, monkeypatch):
    copy = shutil.copytree(identity._PACKAGE, tmp_path / "hetlab")
    monkeypatch.setattr(identity, "_PACKAGE", copy)

    def matters(name):
        before = identity.code_digest.__wrapped__()
        (copy / name).write_text("changed")
        return identity.code_digest.__wrapped__() != before

    assert all(map(matters, ["ops/sparse.py", "data/tables/nodes.py", "training/run.py"]))
    assert not any(map(matters, ["cli/train.py", "analysis/report.py", "studies/record.py"]))


def test_changed_data_are_trained_on_anew(sweep, tmp_path):
    command = ["model=probe", "dataset=tables", "dataset.path=.", "trainer.max_epochs=6"]
    for rows, epochs in [(20, 6), (20, 0), (22, 6)]:
        write(tmp_path, graph=item_spec(), items=items(rows))
        sweep(*command)
        assert len(trained()) == epochs


def test_data_edited_during_a_sweep_are_not_kept_as_the_old_ones(sweep, tmp_path, monkeypatch):
    command = ["model=probe", "dataset=tables", "dataset.path=.", "trainer.max_epochs=6"]

    def tables(rows):
        write(tmp_path, graph=item_spec(), items=items(rows))

    tables(20)
    with monkeypatch.context() as patch:
        patch.setattr(processes, "_is_free", lambda _: tables(22) or True)
        with pytest.raises(SystemExit, match="Its data changed while the sweep ran"):
            sweep(*command)
    assert not trained()
    tables(20)
    sweep(*command)
    (predictions,) = tmp_path.glob("outputs/*/*/predictions.csv")
    assert len(predictions.read_text().splitlines()) == 1 + 20


def test_a_moved_project_keeps_its_runs(sweep, hetlab_command, tmp_path, monkeypatch):
    command = ["train", "-m", "--config-dir", tmp_path / "conf", "experiment=compare", "runs=1"]
    command += ["model=probe", "dataset=tables", "dataset.path=.", "trainer.max_epochs=6"]
    monkeypatch.chdir(write(tmp_path / "before", graph=item_spec(), items=items()))
    hetlab_command(*command)
    assert trained()
    monkeypatch.chdir((tmp_path / "before").rename(tmp_path / "after"))
    assert "compare: 1 done" in hetlab_command(*command)
    assert not trained()
    (run,) = Path().glob("outputs/studies/runs/probe_*")
    assert "Wrote" in hetlab_command("predict", run)


def test_data_without_a_checksum_are_known_by_their_content(sweep):
    command = ["model=probe", "dataset=pyg", "dataset.source=KarateClub", "trainer.max_epochs=6"]
    for epochs in (6, 0):
        sweep(*command)
        assert len(trained()) == epochs


def test_a_cell_over_the_time_limit_waits_and_loses_no_seed(sweep):
    sweep("experiment=wide", "model.hidden=12", "runs=1")
    trained()
    for epochs in (5, 0):
        sweep("experiment=wide", "study.time_limit=1e-9")
        assert trained() == whole([16], [0])[:epochs]
        found = cells(WIDTHS.with_name("wide"), "model.hidden")
        assert (found[12].status, found[12].seeds) == ("done", [0])
        assert found[16].status == "not_run"
        assert found[16].epoch_ms > 0
    sweep("experiment=wide")
    assert trained() == [*whole([12], [1]), *whole([16], [0, 1])]


def test_a_timing_is_kept_only_if_it_had_the_machine_to_itself(sweep, monkeypatch):
    sweep("experiment=widths", "model.hidden=4", "runs=1")
    trained()
    busy, quiet = "lambda: 1e12", "lambda: 0"
    for others, epochs in [(busy, 6), (quiet, 6), (quiet, 0)]:
        monkeypatch.setenv("PROBE_PATCH", f"job._cpu_seconds_of_others = {others}")
        sweep("experiment=timed", "runs=1", "workers=2")
        assert trained() == whole([4, 8], [0])[: 2 * epochs]
        cell = Study.load(WIDTHS.with_name("timed")).cells[0]
        assert (cell.status, cell.reason is None) == ("done", others is quiet)


def test_combinations_that_do_not_exist_are_skipped(sweep):
    printed = sweep("model=hetgcn,hetgat,mlp", "aggregator=none", *SMALL, "hydra.sweep.dir=out")
    assert "model=mlp dataset=synthetic: skipped. The model mlp has no aggregator" in printed
    assert "model=hetgcn dataset=synthetic: skipped" in printed
    assert [cell.status for cell in Study.load(Path("out")).cells] == ["skipped", "done", "skipped"]
    assert [path.name for path in Path("out").glob("*_*")] == ["1_hetgat_synthetic"]


def test_a_plain_sweep_has_a_folder_for_each_job_and_loses_none(sweep):
    def widths():
        configs = sorted(Path("out").glob("*/config.yaml"))
        return {p.parent.name: yaml.safe_load(p.read_text())["model"]["hidden"] for p in configs}

    command = ["model=probe", *SMALL, "hydra.sweep.dir=out"]
    sweep(*command, "model.hidden=4,8")
    assert widths() == {"0_probe_synthetic": 4, "1_probe_synthetic": 8}
    trained()
    sweep(*command, "model.hidden=12,4")
    assert trained() == whole([12], [0])
    assert sorted(widths().values()) == [4, 8, 12]

    sweep(*command, "seed=3,4")
    results = [json.loads(Path(f"out/{n}_probe_synthetic/result.json").read_text()) for n in (0, 1)]
    assert [[run["seed"] for run in each["runs"]] for each in results] == [[3], [4]]
    assert Path("out/0_probe_synthetic/earlier_1/result.json").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("experiment=widths,wied", "Unknown experiment 'wied'. Did you mean 'wide"),
        ("model=mlp,gnc", "Unknown model 'gnc'"),
        ("model=mlp,gcn model.hiden=3", "Did you mean 'model.hidden'"),
        ("model=mlp,gcn runs=many", "runs must be a valid integer"),
        ("model=mlp model=gcn", "model is given twice"),
        ("study.time_limit=soon", "study.time_limit must be"),
        ("study.limit=3", "Did you mean 'study.time_limit'"),
        ("experimnt=widths", "Did you mean 'experiment'"),
        ("experiment=compare dataset.path=graph.yaml", "such as dataset=tables"),
        ("hydra/launcher=joblb", "Unknown hydra/launcher 'joblb'. Did you mean 'joblib'"),
        ("hydra.launcher.n_jobs=2", "such as hydra/launcher=joblib"),
        ("--config-name best depth=2,3", "--config-name is for one run"),
        ("model.lr=interval(0,1)", "hetlab tune"),
        ("hydra.run.dir=out", "hydra.sweep.dir"),
        ("hydra.sweeper._target_=other.Sweeper", "hetlab tune"),
    ],
)
def test_a_mistake_stops_the_sweep_before_it_writes(sweep, arguments, message):
    with pytest.raises(SystemExit, match=message):
        sweep(*arguments.split())
    assert not os.path.lexists("outputs")


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "damaged"), ("[]", "damaged"), ('{"format_version": 99}', "Upgrade hetlab")],
)
def test_an_unreadable_record_is_named(tmp_path, text, message):
    (tmp_path / "study.json").write_text(text)
    with pytest.raises(HetlabError, match=message):
        Study.load(tmp_path)
