"""What people do with Lightning, Hydra and PyG elsewhere must work here too."""

import json
import logging
import os
import random
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint, WeightAveraging
from pytorch_lightning.loggers import CSVLogger
from sklearn.metrics import f1_score, roc_auc_score
from torch import nn
from torch_geometric.nn import HGTConv, SAGEConv, to_hetero
from torch_geometric.transforms import RandomNodeSplit

import hetlab
from hetlab.config import build
from hetlab.config.compose import compose, search_path
from hetlab.data.loaders import Sampled
from hetlab.data.module import GraphData
from hetlab.data.synthetic import Synthetic
from hetlab.graph import Split
from hetlab.models.best import Best
from hetlab.models.het import HetGTAN, HetGTCN
from hetlab.models.mlp import MLP
from tests.support.graphs import awkward
from tests.support.memory import linux_only
from tests.support.studies import write_text

SMALL = ["dataset.nodes=300", "trainer.max_epochs=6", "report=false", "hydra.run.dir=run"]
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])


def fit(model="hetgtan", **settings):
    return hetlab.fit("demo", model, **{"max_epochs": 6, "dataset": {"nodes": 300}} | settings)


def curves(folder):
    return pd.read_csv(folder / "seed_0/metrics.csv")


class Tuned(HetGTAN):
    def __init__(self, schema, *, slope: float = 0.1, activation=None, **settings):
        super().__init__(schema, **settings)
        self.save_hyperparameters()
        self.activation = activation or nn.Identity()

    def embed(self, graph):
        return self.activation(F.leaky_relu(super().embed(graph) - 0.1, self.hparams.slope))


def test_a_stock_checkpoint_has_plain_values_and_gives_the_model_back(tmp_path):
    data = Synthetic(300)
    model = Tuned(data.schema, slope=0.3, layers=2)
    trainer = Trainer(max_epochs=3, default_root_dir=tmp_path, **QUIET)
    trainer.fit(model, data)
    for weights_only in (False, True):
        trainer.save_checkpoint(tmp_path / "own.ckpt", weights_only=weights_only)
        stored = torch.load(tmp_path / "own.ckpt", weights_only=True)
        assert stored["hyper_parameters"] == {"slope": 0.3, "layers": 2, "activation": None}
        loaded = Tuned.load_from_checkpoint(tmp_path / "own.ckpt")
        torch.testing.assert_close(loaded.eval()(data.graph), model.eval()(data.graph))
    assert Tuned.load_from_checkpoint(tmp_path / "own.ckpt", slope=0.5).hparams.slope == 0.5


def test_a_checkpoint_from_before_any_validation_finds_its_semantic_weights(tmp_path):
    data = Synthetic(300)
    model = HetGTAN(data.schema, layers=2)
    trainer = Trainer(max_epochs=3, limit_val_batches=0, default_root_dir=tmp_path, **QUIET)
    trainer.fit(model, data)
    loaded = HetGTAN.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    torch.testing.assert_close(loaded.eval()(data.graph), model.eval()(data.graph))


def test_a_runs_checkpoint_serves_a_stock_trainer_and_can_be_trained_further():
    run, data = fit(), Synthetic(300)
    path = run.path / "seed_0/best.ckpt"
    trainer = Trainer(max_epochs=2, enable_checkpointing=False, **QUIET)
    fresh = HetGTAN(data.schema, **torch.load(path, weights_only=True)["hyper_parameters"])
    (scores,) = trainer.test(fresh, data, ckpt_path=path, verbose=False)
    assert {name: scores[f"test_{name}"] for name in run.scores} == pytest.approx(run.scores)

    model, data.loader = HetGTAN.load_from_checkpoint(path), Sampled(batch_size=32)
    before = model.layers[-1][0].aggregator.query.clone()
    trainer.fit(model, data)
    assert trainer.global_step == 2 * 3
    assert (model.layers[-1][0].aggregator.query - before).abs().max() > 1e-3
    assert all(each.training for each in model.modules())


class OwnStep(MLP):
    def training_step(self, batch, batch_idx):
        loss = F.cross_entropy(self(batch.graph)[batch.nodes], batch.labels, label_smoothing=0.2)
        self.log("mine", loss, on_epoch=True, on_step=False, batch_size=1)
        return {"loss": loss}

    def on_train_epoch_start(self):
        pass

    def on_validation_epoch_end(self):
        pass


def test_an_own_steps_loss_is_the_one_that_is_logged():
    run = fit(OwnStep)
    logged = curves(run.path).groupby("epoch").first()
    assert logged.train_loss.tolist() == pytest.approx(logged.mine.tolist())
    assert run.report().exists()


class Clamped(HetGTCN):
    def on_train_epoch_start(self):
        with torch.no_grad():
            self.classify.weight.clamp_(-0.01, 0.01)


def test_a_hook_may_change_the_weights_between_validation_and_the_next_step(tmp_path):
    # With any dropout, no pass serves both.
    plain, reference = (
        curves(fit(Clamped, dropout=rate, out=tmp_path).path) for rate in (0, 1e-12)
    )
    np.testing.assert_allclose(plain, reference, atol=1e-5)


class Optimizers(Callback):
    def on_train_epoch_start(self, trainer, model):
        self.kind = type(trainer.optimizers[0])
        self.rates = [*getattr(self, "rates", []), trainer.optimizers[0].param_groups[0]["lr"]]


@pytest.mark.parametrize("model", ["hetgtan", "gtn", "dmgi", "best"])
def test_the_optimizer_and_the_scheduler_reach_every_model(model):
    seen = Optimizers()
    fit(model, optimizer={"name": "adamw", "lr": 0.02}, scheduler="cosine", callbacks=[seen])
    assert seen.kind is torch.optim.AdamW
    assert seen.rates == pytest.approx(0.01 * (1 + np.cos(np.pi * np.arange(6) / 6)))


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ([], (0.001, 0.25)),
        (["model.lr=0.1"], (0.1, 0.25)),
        (["++model.weight_decay=0", "optimizer.lr=0.2"], (0.2, 0)),
    ],
)
def test_the_command_line_beats_the_optimizers_file(tmp_path, given, used):
    own = "{_target_: torch.optim.Adam, _partial_: true, lr: 0.001, weight_decay: 0.25}"
    write_text(tmp_path / "optimizer/own.yaml", own)
    gtn = ["model=gtn", "model.selection_lr=0.5", "optimizer=own", *search_path(tmp_path)]
    config = compose([*gtn, *given])
    usual, selection = build.model(config, Synthetic(300).schema).make_optimizer().param_groups
    assert (usual["lr"], usual["weight_decay"], selection["lr"]) == (*used, 0.5)
    assert (config["model"]["lr"], config["model"]["weight_decay"]) == used


def test_a_learning_rate_that_would_be_overruled_is_refused():
    with pytest.raises(hetlab.HetlabError, match=r"optimizer\.lr and model\.lr disagree"):
        compose(["model.lr=0.1", "optimizer.lr=0.2"])
    cycle = "+scheduler._target_=torch.optim.lr_scheduler.OneCycleLR"
    with pytest.raises(hetlab.HetlabError, match=r"scheduler overwrites model\.lr"):
        compose(["model.lr=0.1", cycle, "+scheduler.max_lr=1"])
    config = compose(["optimizer.lr=0.1", cycle, "+scheduler.max_lr=${model.lr}"])
    assert config["scheduler"]["max_lr"] == 0.1


def test_schedulers_of_ones_own_step_as_they_are_told():
    seen, halving = Optimizers(), {"_target_": "torch.optim.lr_scheduler.ExponentialLR"}
    loader = {"name": "sampled", "batch_size": 36}
    fit(scheduler=halving | {"gamma": 0.5, "interval": "step"}, loader=loader, callbacks=seen)
    assert seen.rates[:2] == pytest.approx([0.01, 0.0025])
    fit(
        scheduler={"name": "plateau", "patience": 0, "threshold": 1},
        callbacks=(seen := Optimizers()),
    )
    assert seen.rates[-1] < seen.rates[0]


class OwnOptimizer(MLP):
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1 / self.trainer.estimated_stepping_batches)


@pytest.mark.parametrize("chosen", [{"optimizer": "adamw"}, {"scheduler": "cosine"}])
def test_an_own_optimizer_is_used_and_never_overrules_a_chosen_one_in_silence(chosen):
    fit(OwnOptimizer, callbacks=(seen := Optimizers()))
    assert (seen.kind, seen.rates[0]) == (torch.optim.SGD, 1 / 6)
    with pytest.raises(hetlab.HetlabError, match="its own configure_optimizers"):
        fit(OwnOptimizer, **chosen)


class OwnScheduler(MLP):
    def configure_optimizers(self):
        optimizer = self.make_optimizer()
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 2)]


class Manual(MLP):
    automatic_optimization = False

    def training_step(self, batch, batch_idx):
        self.optimizers().zero_grad()
        self.manual_backward(self.loss(batch))
        self.optimizers().step()


class ManualWithScheduler(Manual):
    def on_train_epoch_end(self):
        self.lr_schedulers().step()


def test_a_chosen_scheduler_steps_or_is_refused():
    fit(ManualWithScheduler, scheduler="cosine", lr=0.02, callbacks=(seen := Optimizers()))
    assert seen.rates == pytest.approx(0.01 * (1 + np.cos(np.pi * np.arange(6) / 6)))
    for model, reason in ((Manual, "optimizes manually"), (OwnScheduler, "own configure_optim")):
        with pytest.raises(hetlab.HetlabError, match=reason):
            fit(model, scheduler="cosine")


class Plateaus(Callback):
    def on_train_end(self, trainer, model):
        (config,) = trainer.lr_scheduler_configs
        self.watched = config.monitor, config.scheduler.mode


@pytest.mark.parametrize(
    ("given", "watched"),
    [
        ({}, ("val_loss", "min")),
        ({"monitor": "val_macro_f1"}, ("val_macro_f1", "max")),
        ({"mode": "max"}, ("val_macro_f1", "max")),
    ],
)
def test_a_plateau_looks_in_the_direction_of_its_monitor(given, watched):
    seen, plateau = Plateaus(), {"_target_": "torch.optim.lr_scheduler.ReduceLROnPlateau"}
    fit("mlp", scheduler=plateau | given, callbacks=seen, trainer={"check_val_every_n_epoch": 3})
    assert seen.watched == watched


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scheduler.monitor": "val/loss"}, "scheduler.monitor 'val/loss'.*val_loss"),
        ({"trainer.limit_val_batches": 0}, "scheduler.monitor 'val_loss'.*train_loss"),
        ({"scheduler.mode": "max"}, "scheduler.mode must be min for val_loss"),
    ],
)
def test_a_plateau_that_could_not_work_is_refused(settings, message):
    with pytest.raises(hetlab.HetlabError, match=message):
        fit("mlp", scheduler="plateau", **settings)


class Weights(Callback):
    def __init__(self):
        self.starts = []

    def on_train_epoch_start(self, trainer, model):
        self.starts.append(model.classify.weight.detach().clone())


def test_swa_keeps_the_mean_of_the_last_epochs(hetlab_command, tmp_path, monkeypatch):
    seen = Weights()
    monkeypatch.setattr(sys.modules[__name__], "seen", lambda: seen, raising=False)
    settings = "callbacks=swa", "+callbacks.mine._target_=mine.seen", "patience=1"
    hetlab_command("train", *SMALL, *settings)
    run = hetlab.load(tmp_path / "run")
    torch.testing.assert_close(
        run.models[0].classify.weight, torch.stack(seen.starts[2:]).mean(0).cpu()
    )
    written = pd.read_csv(tmp_path / "run/predictions.csv").filter(like="p_")
    np.testing.assert_allclose(run.predictions.array, written, atol=1e-6)


def test_weights_that_a_callback_swaps_in_for_validation_are_the_ones_kept():
    run = fit(callbacks=[WeightAveraging()], max_epochs=12)
    best = curves(run.path).val_macro_f1[run.result["runs"][0]["best_epoch"]]
    assert run.validation_scores["macro_f1"] == pytest.approx(best)


def test_stock_callbacks_stop_the_run_and_write_their_own_checkpoints(hetlab_command, tmp_path):
    stock = "_target_:pytorch_lightning.callbacks"
    stop = f"+callbacks.stop={{{stock}.EarlyStopping,monitor:val_loss,min_delta:9,patience:2}}"
    hetlab_command("train", *SMALL, stop, f"+callbacks.save={{{stock}.ModelCheckpoint}}")
    assert len(curves(tmp_path / "run")) == 3
    (path,) = tmp_path.glob("run/seed_0/checkpoints/*.ckpt")
    assert HetGTAN.load_from_checkpoint(path).hparams.hidden == 64


def test_a_templates_experiment_is_told_where_it_works(hetlab_command, tmp_path):
    text = "# @package _global_\ndefaults:\n  - override /model: mlp\noptimizer: {lr: 0.002}"
    write_text(tmp_path / "conf/experiment/own.yaml", text)
    with pytest.raises(SystemExit, match=r"preset/own.yaml, and add \+preset=own"):
        hetlab_command("train", "--config-dir", "conf", "experiment=own")
    (tmp_path / "conf/experiment").rename(tmp_path / "conf/preset")
    hetlab_command("train", "--config-dir", "conf", "+preset=own", *SMALL)
    model = hetlab.load(tmp_path / "run").models[0]
    assert (type(model), model.lr) == (MLP, 0.002)


def test_hydras_output_folder_is_each_jobs_own(hetlab_command, tmp_path):
    paths = "output_dir: ${hydra:runtime.output_dir}\nwork_dir: ${hydra:runtime.cwd}"
    save = "_target_: pytorch_lightning.callbacks.ModelCheckpoint"
    write_text(tmp_path / "conf/paths/own.yaml", paths)
    write_text(
        tmp_path / "conf/callbacks/own.yaml",
        f"save: {{{save}, dirpath: '${{paths.output_dir}}/own'}}",
    )
    own = ["--config-dir", "conf", "+paths=own", "callbacks=own", *SMALL[:2]]
    for folder in ("first", "second"):
        hetlab_command("train", "-m", *own, "model=mlp,gcn", f"hydra.sweep.dir={folder}")
    jobs = sorted(path.parents[1] for path in tmp_path.glob("*/*/own/*.ckpt"))
    assert [path.name for path in jobs] == ["0_mlp_demo", "1_gcn_demo"] * 2
    keys = [json.loads((path / "job.json").read_bytes())["key"] for path in jobs]
    assert keys[:2] == keys[2:]

    search = ["model=mlp", "logger=tensorboard", "trials=1", "hydra.run.dir=search"]
    _, *winner = hetlab_command("tune", *own, *search).splitlines()[-1].split()
    assert list(tmp_path.glob("search/trial_0/own/*.ckpt"))
    hetlab_command(*winner, *SMALL[2:])
    assert list(tmp_path.glob("run/own/*.ckpt"))


def test_each_seed_gets_a_callback_as_it_was_given():
    run = fit(runs=2, callbacks=[EarlyStopping("val_loss", min_delta=9, patience=2)])
    assert [seed["epochs"] for seed in run.result["runs"]] == [3, 3]


@pytest.mark.parametrize(
    ("monitor", "patience", "epochs"),
    [("val_loss", 2, 11), ("val_loss", 0, 6), ("train_loss", 2, 3)],
)
def test_early_stopping_counts_only_the_epochs_with_new_scores(monitor, patience, epochs):
    stop = EarlyStopping(monitor, min_delta=99, patience=patience)
    run = fit("best", members=["features"], max_epochs=20, callbacks=[stop])
    assert run.result["runs"][0]["epochs"] == epochs


def test_a_stock_trainer_takes_the_ensemble_past_its_first_review(tmp_path):
    data, keep = Synthetic(300), ModelCheckpoint(tmp_path, monitor="val_loss")
    trainer = Trainer(max_epochs=13, callbacks=[EarlyStopping("val_loss"), keep], **QUIET)
    trainer.fit(Best(data.schema, members=["tree"]), data)
    assert trainer.current_epoch == 13
    assert torch.load(keep.best_model_path, weights_only=True)["epoch"] in (5, 10, 12)


def test_a_plateau_counts_only_the_epochs_with_new_scores():
    seen, never_better = Optimizers(), {"name": "plateau", "patience": 0, "threshold": 1}
    fit("best", members=["features"], max_epochs=11, scheduler=never_better, callbacks=seen)
    assert len(set(seen.rates[:5])) == len(set(seen.rates[5:10])) == 1
    assert seen.rates[10] == seen.rates[9] / 2


def test_any_logger_gets_the_curves_and_the_scores(hetlab_command, tmp_path):
    hetlab_command("train", *SMALL, "logger=tensorboard")
    events = b"".join(x.read_bytes() for x in tmp_path.glob("run/seed_0/tensorboard/*/events*"))
    assert events.count(b"val_loss") == 6
    assert b"test_macro_f1" in events
    run = fit(logger=CSVLogger(tmp_path / "own", version=0))
    logged = pd.read_csv(tmp_path / "own/lightning_logs/version_0/metrics.csv")
    assert logged.test_macro_f1.dropna().tolist() == pytest.approx([run.scores["macro_f1"]])
    assert logged.val_loss.dropna().tolist() == curves(run.path).val_loss.tolist()


class Noting(MLP):
    def on_train_end(self):
        self.logger.experiment.add_text("note", "from the model")


def test_a_models_logger_is_the_chosen_one():
    run = fit(Noting, logger="tensorboard", callbacks=[ModelCheckpoint()])
    (events,) = run.path.glob("seed_0/tensorboard/*/events*")
    assert b"from the model" in events.read_bytes()
    assert list(run.path.glob("seed_0/tensorboard/*/checkpoints/*.ckpt"))
    assert len(curves(run.path)) == 6


@pytest.mark.parametrize("off", ["logger=none", "logger=null", "~logger", "+trainer.logger=false"])
def test_a_run_needs_no_logger(hetlab_command, tmp_path, off):
    assert "Report:" in hetlab_command("train", *SMALL, off, "report=quick")
    assert not list(tmp_path.rglob("metrics.csv"))


@pytest.mark.parametrize(
    "setting",
    ["limit_val_batches=0", "check_val_every_n_epoch=50", "fast_dev_run=true", "max_steps=2"],
)
def test_without_validation_the_last_weights_are_kept(hetlab_command, tmp_path, setting):
    hetlab_command("train", *SMALL, f"+trainer.{setting}", "+trainer.num_sanity_val_steps=2")
    run = hetlab.load(tmp_path / "run")
    written = pd.read_csv(tmp_path / "run/predictions.csv").filter(like="p_")
    np.testing.assert_allclose(run.predictions.array, written, atol=1e-6)
    (seed,) = run.result["runs"]
    assert seed["best_epoch"] == seed["epochs"] - 1 or "max_steps" in setting


@pytest.mark.parametrize("trainer", [{"limit_val_batches": 0}, {"check_val_every_n_epoch": 2}])
def test_the_training_loss_is_logged_with_or_without_validation(trainer):
    stop = EarlyStopping("train_loss", min_delta=9, patience=3, check_on_train_epoch_end=True)
    run = fit("mlp", trainer=trainer, callbacks=[stop])
    usual = fit("mlp", max_epochs=4)
    expected = curves(usual.path).train_loss.tolist()
    assert curves(run.path).train_loss.tolist() == pytest.approx(expected)
    assert run.report().exists()


def test_nested_targets_and_own_keys_work_and_the_run_opens(hetlab_command, tmp_path):
    own = ["model._target_=mine.Tuned", "+model.activation={_target_:torch.nn.PReLU,init:0.7}"]
    own += ["+width=8", "model.hidden=${width}", "+label=x", "+trainer.default_root_dir=${label}"]
    profiler = "{_target_:pytorch_lightning.profilers.SimpleProfiler,filename:times}"
    hetlab_command("train", *SMALL, *own, f"+trainer.profiler={profiler}")
    model = hetlab.load(tmp_path / "run").models[0]
    assert (type(model.activation), model.classify.weight.shape[0]) == (nn.PReLU, 8)
    assert list(tmp_path.rglob("*times*"))


@pytest.mark.parametrize("metric", ["roc_auc", "loss"])
def test_the_metric_chooses_the_epoch(metric):
    data = Synthetic(300).read()
    data["paper"].y, data.classes = (data["paper"].y == 0).long(), ["no", "yes"]
    run = hetlab.fit(data, metric=metric, max_epochs=40, lr=0.05, dropout=0.5)
    curve, epoch = curves(run.path)[f"val_{metric}"], run.result["runs"][0]["best_epoch"]
    assert curve[epoch] == (curve.min() if metric == "loss" else curve.max())
    test = data["paper"].test_mask
    expected = roc_auc_score(data["paper"].y[test], run.predictions["p_yes"][test])
    assert run.scores["roc_auc"] == pytest.approx(expected)
    assert f"chosen on validation {metric}" in run.report().read_text("utf-8")


class Sage(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.first, self.second = SAGEConv((-1, -1), hidden), SAGEConv((-1, -1), hidden)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


class Converted(nn.Module):
    def __init__(self, metadata, hidden):
        super().__init__()
        self.network = to_hetero(Sage(hidden), metadata)

    def forward(self, x_dict, edge_index_dict):
        return self.network(x_dict, edge_index_dict)


class Transformer(nn.Module):
    def __init__(self, metadata, hidden, heads=1):
        super().__init__()
        self.conv = HGTConv(hidden, hidden, metadata, heads)

    def forward(self, x_dict, edge_index_dict):
        return self.conv(x_dict, edge_index_dict)


def test_stock_pyg_layers_are_a_model(hetlab_command, tmp_path):
    hetlab_command(
        "train", *SMALL, "model=pyg", "model.module=mine.Converted", "trainer.max_epochs=40"
    )
    run = hetlab.load(tmp_path / "run")
    assert run.scores["macro_f1"] > 0.7
    assert run.explain(0).neighbours
    assert fit(Transformer, heads=4, hidden=8).models[0].network.conv.heads == 4


@pytest.mark.parametrize("module", [Converted, Transformer])
def test_stock_layers_take_any_names(module):
    assert np.isfinite(
        hetlab.fit(awkward("odd names"), module, max_epochs=2).predictions.array
    ).all()


def test_a_module_of_the_wrong_width_is_named():
    class Narrow(Transformer):
        def forward(self, x_dict, edge_index_dict):
            return x_dict["paper"][:, :4]

    with pytest.raises(
        hetlab.HetlabError, match=r"Narrow must give 2 × hidden \(64\), not \(2, 4\)"
    ):
        fit(Narrow)


def test_a_class_or_a_file_stands_for_a_model(tmp_path):
    write_text(tmp_path / "wide.yaml", "defaults: [hetgtan, _self_]\nhidden: 24")
    by_name = fit(hidden=24).predictions.array
    for run in (fit(HetGTAN, hidden=24), fit(tmp_path / "wide.yaml")):
        np.testing.assert_array_equal(run.predictions.array, by_name)
    model = fit(Tuned, depth=3, activation={"_target_": "torch.nn.Tanh"}).models[0]
    assert (len(model.layers), model.hparams.slope, model.hparams.dropout) == (3, 0.1, 0.2)
    assert isinstance(model.activation, nn.Tanh)


class OneWay(GraphData):
    def read(self):
        data = Synthetic(600).read()
        for relation in [each for each in data.edge_types if each[2] == "paper"]:
            del data[relation]
        del data["paper"].train_mask, data["paper"].val_mask, data["paper"].test_mask
        return data


def test_an_own_data_module_learns_from_one_way_edges(hetlab_command, tmp_path):
    write_text(tmp_path / "conf/dataset/own.yaml", "_target_: mine.OneWay\nname: own")
    settings = "dataset=own", "trainer.max_epochs=40", "hydra.run.dir=run", "report=false"
    hetlab_command("train", "--config-dir", "conf", *settings)
    run, test = hetlab.load(tmp_path / "run"), OneWay().examples.part(Split.TEST)
    score = f1_score(test.labels, run.predictions.array.argmax(1)[test.nodes], average="macro")
    assert score == pytest.approx(run.scores["macro_f1"])
    assert score > 0.8
    assert hetlab.fit(OneWay(), max_epochs=40).scores == run.scores


class Drawn(GraphData):
    def setup(self, stage):
        self.shift = random.random() + np.random.rand()

    def read(self):
        data = Synthetic(300).read()
        data["paper"].x = data["paper"].x + self.shift
        return RandomNodeSplit(num_val=0.2, num_test=0.2)(data)


def test_what_an_own_data_module_draws_is_the_same_each_time():
    first = Drawn()
    split = first.examples.split
    random.random(), np.random.rand(), torch.rand(1)
    second, state = Drawn(), torch.get_rng_state()
    assert second.examples.split.equal(split)
    assert second.shift == first.shift
    assert torch.get_rng_state().equal(state)


@contextmanager
def setting(change, usual, value):
    change(value)
    try:
        yield
    finally:
        change(usual)


@pytest.mark.parametrize(
    "context",
    [
        lambda: setting(torch.set_default_dtype, torch.float32, torch.float64),
        lambda: setting(torch.use_deterministic_algorithms, False, True),
        lambda: torch.device("meta"),
        lambda: torch.autocast("cpu"),
        torch.no_grad,
        torch.inference_mode,
    ],
)
def test_torchs_global_settings_change_nothing_and_stay(context):
    def state():
        modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")
        return torch.ones(1).dtype, torch.ones(1).device, modes

    expected = fit(dataset={"nodes": 310}).predictions.array
    with context():
        before, run = state(), fit(dataset={"nodes": 310})
        np.testing.assert_allclose(run.predictions.array, expected, atol=1e-5)
        assert run.explain(0, top=1).neighbours
        assert state() == before


def test_fit_leaves_the_process_as_it_found_it():
    def state():
        loggers = logging.Logger.manager.loggerDict.items()
        levels = {name: x.level for name, x in loggers if getattr(x, "level", 0)}
        generators = (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
        )
        return levels, generators, dict(os.environ), torch.are_deterministic_algorithms_enabled()

    fit()  # Libraries set their own levels as they are imported.
    random.random(), np.random.rand(), torch.rand(1)
    before = state()
    fit(seed=3, trainer={"deterministic": True})
    assert state() == before


@linux_only
def test_fit_works_in_a_users_hydra_program_and_leaves_it_and_glibc_alone(tmp_path):
    write_text(tmp_path / "conf/own.yaml", "{width: 8, trainer: {max_epochs: 2}}")
    write_text(
        tmp_path / "program.py",
        """
        import ctypes, json
        import hydra
        from hydra.core.hydra_config import HydraConfig
        import hetlab
        from hetlab.models.mlp import MLP

        class Own(MLP):
            pass

        def is_mapped(size):
            libc = ctypes.CDLL(None)
            libc.malloc.restype = ctypes.c_void_p
            return bool(ctypes.c_size_t.from_address(libc.malloc(size) - 8).value & 2)

        @hydra.main("conf", "own", version_base="1.3")
        def main(config):
            run = hetlab.fit("demo", Own, hidden=config.width, trainer=config.trainer)
            own = hydra.compose("own").width, HydraConfig.get().job.name
            print(json.dumps([run.embeddings.array.shape[1], *own, is_mapped(200 << 20)]))

        main()
        """,
    )
    program = [sys.executable, "program.py", "-m", "width=4,6"]
    printed = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True)
    found = [json.loads(line) for line in printed.stdout.splitlines() if line[:2] in ("[4", "[6")]
    assert found == [[4, 8, "program", True], [6, 8, "program", True]], printed.stderr
