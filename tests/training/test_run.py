import csv
import json
import multiprocessing
import os
import signal

import pytest
import torch
from pytorch_lightning import Callback
from scipy import stats
from sklearn.metrics import f1_score

import hetlab.train
from hetlab.config.compose import compose
from hetlab.data.synthetic import Synthetic
from hetlab.errors import HetlabError
from hetlab.models.checkpoint import read_checkpoint
from hetlab.models.het import HetGTAN
from hetlab.training.folder import RunFolder
from hetlab.training.result import summarise
from tests.support.graphs import Given

SMALL = ["dataset.nodes=300", "model.hidden=16", "depth=2", "trainer.max_epochs=8"]


def train(path, *overrides, data=None, callbacks=()):
    config = compose([*SMALL, *overrides])
    hetlab.train.train(config, path, data and Given(data), callbacks=callbacks)
    return RunFolder(path)


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def probabilities(folder):
    table = rows(folder.predictions)
    return torch.tensor([[float(row[key]) for key in row if key[:2] == "p_"] for row in table])


def test_the_folder_tells_one_story(tmp_path):
    folder = train(tmp_path, "trainer.max_epochs=300", "patience=15", "model.lr=0.03")
    (run,) = json.loads(folder.result.read_text())["runs"]
    curve = [float(row["val_macro_f1"]) for row in rows(folder.curves(0))]
    assert len(curve) == run["epochs"] == run["best_epoch"] + 16
    assert max(curve) == curve[run["best_epoch"]] == pytest.approx(run["val"]["macro_f1"])

    (graph, examples), table = Synthetic(300).labelled_graph, rows(folder.predictions)
    assert list(table[0])[:4] == ["id", "split", "prediction", "confidence"]
    tested = [row for row in table if row["split"] == "test"]
    truth = [graph.schema.classes[examples.labels[int(row["id"])]] for row in tested]
    score = f1_score(truth, [row["prediction"] for row in tested], average="macro")
    assert run["test"]["macro_f1"] == pytest.approx(score)
    assert score > 0.75
    model = HetGTAN.load_from_checkpoint(folder.checkpoint(0))
    torch.testing.assert_close(model.eval()(graph).softmax(1), probabilities(folder))


def test_a_seed_gives_the_same_alone_and_among_others(tmp_path):
    first, again, second = (
        probabilities(train(tmp_path / str(n), f"seed={seed}")) for n, seed in enumerate([0, 0, 1])
    )
    assert torch.equal(first, again)
    assert not torch.allclose(first, second)
    both = probabilities(train(tmp_path / "both", "runs=2"))
    torch.testing.assert_close(both, (first + second) / 2)


def test_workers_give_each_seed_its_one_thread_result(tmp_path):
    settings = ["runs=3", "dataset.split=random"]
    alone, together = (train(tmp_path / str(n), *settings, f"workers={n}") for n in (1, 2))
    first, second = (json.loads(each.result.read_text())["runs"] for each in (alone, together))
    assert [run | {"fit_seconds": 0} for run in first] == [
        run | {"fit_seconds": 0} for run in second
    ]
    assert alone.predictions.read_text() == together.predictions.read_text()


def test_ctrl_c_stops_the_workers_and_keeps_their_checkpoints(tmp_path):
    parent = os.getpid()

    class Interrupt(Callback):
        def on_train_epoch_end(self, trainer, model):
            if trainer.current_epoch == 2 and torch.initial_seed() == 0:
                os.kill(parent, signal.SIGINT)

    endless = ["trainer.max_epochs=100000", "patience=100000"]
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, "runs=6", "workers=2", *endless, callbacks=[Interrupt()])
    assert read_checkpoint(RunFolder(tmp_path).checkpoint(0))["seed"] == 0
    assert not (tmp_path / "seed_2").exists()
    assert multiprocessing.active_children() == []


def test_test_labels_change_nothing_but_test_scores(tmp_path):
    data = Synthetic(300).read()
    honest = train(tmp_path / "honest", data=data)
    data["paper"].y[data["paper"].test_mask] = 0
    changed = train(tmp_path / "changed", data=data)
    assert honest.predictions.read_text() == changed.predictions.read_text()
    assert honest.curves(0).read_text() == changed.curves(0).read_text()


def test_reusing_the_validation_pass_changes_nothing(tmp_path, monkeypatch):
    plain = [f"model.{kind}dropout=0" for kind in ("", "feature_", "projection_")]
    passes, embed = [], HetGTAN.embed
    monkeypatch.setattr(HetGTAN, "embed", lambda *given: passes.append(1) or embed(*given))

    reused = probabilities(train(tmp_path / "reused", *plain))
    with_reuse = len(passes)
    # Anyone's callback might change the weights between the two passes.
    repeated = probabilities(train(tmp_path / "repeated", *plain, callbacks=[Callback()]))
    torch.testing.assert_close(reused, repeated)
    assert len(passes) - 2 * with_reuse == 7


def test_ctrl_c_keeps_finished_seeds_and_the_best_checkpoint(tmp_path):
    class Interrupt(Callback):
        epochs = 0

        def on_train_epoch_end(self, trainer, model):
            self.epochs += 1
            if self.epochs == 11:
                raise KeyboardInterrupt

    handler, folder = signal.getsignal(signal.SIGINT), RunFolder(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, "runs=3", callbacks=[Interrupt()])
    assert [run["seed"] for run in json.loads(folder.result.read_text())["runs"]] == [0]
    curve = [float(row["val_macro_f1"]) for row in rows(folder.curves(1))]
    assert curve[read_checkpoint(folder.checkpoint(1))["epoch"]] == max(curve)
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_nan_loss_stops_the_run(tmp_path):
    with pytest.raises(HetlabError, match=r"NaN.*model\.lr"):
        train(tmp_path, "model.lr=1e30")


def test_a_second_run_in_one_folder_sets_the_first_aside(tmp_path):
    first = train(tmp_path, "runs=2").result.read_text()
    folder = train(tmp_path, "seed=5")
    assert [path.name for path in tmp_path.glob("seed_*")] == ["seed_5"]
    assert (
        (tmp_path / "earlier_1" / "result.json").read_text() == first != folder.result.read_text()
    )


def test_random_splits_mark_the_nodes_that_change_part(tmp_path):
    table = rows(train(tmp_path, "runs=2", "dataset.split=random").predictions)
    assert {row["split"] for row in table} == {"train", "val", "test", "mixed"}


@pytest.mark.parametrize("runs", [1, 9, 10, 30])
def test_trimmed_statistics_equal_scipys(runs):
    values = torch.rand(runs, generator=torch.Generator().manual_seed(0)).tolist()
    found = summarise(values)
    assert found["trimmed_mean"] == pytest.approx(stats.trim_mean(values, 0.1))
    assert found["trimmed_std"] == pytest.approx(stats.trimboth(values, 0.1).std())
