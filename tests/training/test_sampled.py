"""`loader=sampled` as users meet it."""

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback

import hetlab
from hetlab.analysis import predictor
from hetlab.config.compose import compose
from hetlab.data import loaders
from hetlab.data.synthetic import Synthetic
from hetlab.graph import Batch, Split
from hetlab.graph.sampling.chunked import Chunked
from hetlab.models.base import NodeModel
from hetlab.models.het import HetGTAN
from hetlab.testing.graphs import Given, make_data
from hetlab.train import train
from hetlab.training import resuming
from hetlab.training.folder import RunFolder

SMALL = ["dataset=synthetic", "dataset.nodes=600"]
SMALL += ["loader=sampled", "loader.batch_size=50", "loader.fanout=3", "loader.chunk_size=900"]
LOADER = {"name": "sampled", "batch_size": 50, "chunk_size": 900}


DATA = Synthetic(600)


def trained(folder, *overrides, data=DATA, callbacks=()):
    config = compose([*SMALL, "trainer=cpu", "trainer.max_epochs=3", *overrides])
    return train(config, folder, data, callbacks=callbacks).runs[0]


class Seeds(Callback):
    def __init__(self):
        self.epochs = []

    def on_train_epoch_start(self, trainer, model):
        self.epochs.append([])

    def on_train_batch_start(self, trainer, model, batch, index):
        nodes = batch.graph.node_index(model.schema.target)[batch.nodes]
        assert batch.labels.equal(trainer.datamodule.examples.labels[nodes])
        self.epochs[-1].append(nodes)


def test_an_epoch_has_each_training_node_once_in_a_new_order(tmp_path):
    seeds = Seeds()
    trained(tmp_path, callbacks=[seeds])
    orders = [torch.cat(batches) for batches in seeds.epochs]
    assert all(order.sort().values.equal(DATA.batch(Split.TRAIN).nodes) for order in orders)
    assert len({tuple(order.tolist()) for order in orders}) == 3
    assert 1 < max(map(len, seeds.epochs[0])) <= 50


@pytest.mark.parametrize(
    "model", ["hetgtan", "hetgcn", "rgcn", "hgt", "simplehgn", "gcn", "gat", "sehgnn", "mlp"]
)
def test_a_model_learns_on_samples_and_predicts_the_same_on_the_whole_graph(model, tmp_path):
    result = trained(tmp_path, f"model={model}", "trainer.max_epochs=12")
    assert result.test["macro_f1"] > (0.3 if model == "mlp" else 0.6)
    kept = NodeModel.load_from_checkpoint(RunFolder(tmp_path).checkpoint(0))
    with torch.no_grad():
        whole = kept.eval().logits(Batch.of_all(*DATA.labelled_graph)).softmax(1)
    found = hetlab.load(tmp_path).predict().array
    np.testing.assert_allclose(found, whole, atol=1e-5)


def test_semantic_weights_and_class_weights_are_those_of_the_whole_graph(tmp_path):
    result = trained(tmp_path)
    kept = HetGTAN.load_from_checkpoint(RunFolder(tmp_path).checkpoint(0))
    model = HetGTAN(DATA.schema, **kept.hparams).eval()
    model.load_state_dict(kept.state_dict())
    model(DATA.graph)
    assert result.relation_weights
    torch.testing.assert_close(result.relation_weights, model.relation_weights(), atol=1e-6, rtol=0)
    counts = DATA.batch(Split.TRAIN).labels.bincount()
    torch.testing.assert_close(model.task.weights, counts**-0.5)


def test_a_model_of_the_whole_graph_predicts_a_large_one_in_chunks(monkeypatch):
    run = hetlab.fit("demo", max_epochs=3)
    whole, seen, embed = run.predict().array, [], HetGTAN.embed
    monkeypatch.setattr(predictor, "_WHOLE_UP_TO", 0)
    monkeypatch.setattr(loaders, "_WHOLE_UP_TO", 0)
    monkeypatch.setattr(loaders, "_CHUNK_SIZE", 3000)
    monkeypatch.setattr(HetGTAN, "embed", lambda *given: seen.append(given[1]) or embed(*given))
    np.testing.assert_allclose(run.on().predictions().array, whole, atol=1e-5)
    assert [type(graph) for graph in seen] == [Chunked]


class Stop(Callback):
    def on_train_batch_start(self, trainer, model, batch, index):
        if (trainer.current_epoch, index) == (2, 1):
            raise RuntimeError("stopped")


def test_a_stopped_run_with_node_vectors_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(resuming, "_SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr(resuming, "_SHARE_SPENT_WRITING", 1e9)
    data = Given(make_data({"a": (400, 0), "b": (90, 0)}, {("b", "r", "a"): 3000}))
    settings = "model.embeddings=true", "trainer.max_epochs=5", "resume=true"
    unbroken, broken, seeds = RunFolder(tmp_path / "a"), RunFolder(tmp_path / "b"), Seeds()
    trained(unbroken.path, *settings, data=data)
    with pytest.raises(RuntimeError, match="stopped"):
        trained(broken.path, *settings, data=data, callbacks=[Stop()])
    trained(broken.path, *settings, data=data, callbacks=[seeds])
    assert len(seeds.epochs) == 3
    assert broken.predictions.read_bytes() == unbroken.predictions.read_bytes()
    assert broken.curves(0).read_text() == unbroken.curves(0).read_text()


class OwnPass(HetGTAN):
    def embed(self, graph):
        return self.project(graph)[self.schema.target]


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        (["model=han"], "meta-paths"),
        (["model=magnn"], "instances"),
        (["model=dmgi"], "every node"),
        (["model=gtn"], "whole relations"),
        (["model=emrgnn"], "every edge"),
        ([f"model._target_={__name__}.OwnPass"], "written for a whole graph"),
    ],
)
def test_other_models_refuse_with_their_reason(overrides, reason, tmp_path):
    data = Given(make_data({"a": (9, 3), "b": (6, 0)}, {("a", "r", "b"): 9, ("b", "s", "a"): 9}))
    with pytest.raises(hetlab.HetlabError, match=f"cannot take loader=sampled: .*{reason}"):
        trained(tmp_path, *overrides, data=data)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("setting", ["+trainer.gradient_clip_val=1e-9", "optimizer=sgd"])
def test_node_vectors_take_clipping_and_any_optimizer(tmp_path, setting):
    class Gradients(Callback):
        def on_train_batch_end(self, trainer, model, *_):
            self.table = model.project.inputs[0].learned.grad

    data, seen = Given(make_data({"a": (9, 0)}, {("a", "r", "a"): 9})), Gradients()
    trained(tmp_path, "model.embeddings=true", setting, data=data, callbacks=[seen])
    assert 0 < seen.table.norm() < (1e-9 if "clip" in setting else 9)


@pytest.mark.parametrize("setting", ["fanout=0", "fanout=[]", "fanout=[5,-1]", "batch_size=0"])
def test_a_bad_setting_is_named(setting, tmp_path):
    with pytest.raises(hetlab.HetlabError, match=f"loader.{setting.split('=')[0]} must be"):
        trained(tmp_path, f"loader.{setting}")


def test_the_python_api_samples_explains_and_reports(tmp_path):
    run = hetlab.fit(Synthetic(200).read(), loader=LOADER, max_epochs=2, out=tmp_path)
    assert (tmp_path / "report.html").exists()
    assert run.explain(0, top=1).neighbours
