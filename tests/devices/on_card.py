"""Tests that need a card, real or simulated. test_cards.py runs them in a process of their own."""

import threading
from collections import Counter

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback

import hetlab
from hetlab.config import build
from hetlab.config.compose import compose
from hetlab.models.mlp import MLP
from tests.support import simulated_gpu
from tests.support.processes import ROOT

MODELS = sorted(path.stem for path in (ROOT / "conf/model").glob("*.yaml"))
WHOLE_GRAPH_ONLY = {"best", "dmgi", "emrgnn", "gtn", "han", "magnn", "pyg"}
SMALL = {"dataset": {"nodes": 200}, "report": False}


@pytest.fixture
def simulator(request):
    if not request.config.getoption("simulated_gpu"):
        pytest.skip("only the simulator counts")
    return simulated_gpu


class Watch(Callback):
    """Notes the device, and the waits and uploads of each epoch."""

    def __init__(self):
        self.marks = []

    def on_train_epoch_start(self, trainer, model):
        self.device = model.device
        self.marks.append((Counter(simulated_gpu.syncs), Counter(simulated_gpu.uploads)))

    def on_train_end(self, trainer, model):
        self.on_train_epoch_start(trainer, model)

    def after_the_first_epoch(self):
        """The first also prepares the graph's structure, which the others reuse."""
        pairs = zip(self.marks[1:], self.marks[2:], strict=False)
        return [(after[0] - before[0], after[1] - before[1]) for before, after in pairs]


def fit(model, trainer="gpu", **settings):
    watch = Watch()
    callbacks = [watch, *settings.pop("callbacks", [])]
    run = hetlab.fit("synthetic", model, trainer=trainer, callbacks=callbacks, **SMALL | settings)
    assert (watch.device.type == "cpu") == (trainer == "cpu")
    return run, watch


def without_dropout(model):
    """A card has its own random numbers."""
    return {name: 0 for name in compose([f"model={model}"])["model"] if name.endswith("dropout")}


def estimates(run, device=None):
    return hetlab.load(run.path, device=device).predictions.array


@pytest.mark.parametrize(
    ("model", "loader"),
    [(x, "full") for x in MODELS] + [(x, "sampled") for x in MODELS if x not in WHOLE_GRAPH_ONLY],
)
def test_a_model_trains_and_predicts_as_on_the_cpu(model, loader, request):
    settings = without_dropout(model) | {"loader": loader, "max_epochs": 3, "metric": "loss"}
    (on_card, _), (on_cpu, _) = fit(model, **settings), fit(model, "cpu", **settings)
    np.testing.assert_allclose(estimates(on_card, "cuda"), estimates(on_card, "cpu"), atol=1e-4)
    # These two draw random numbers besides those of dropout.
    if request.config.getoption("simulated_gpu") or model not in ("best", "dmgi"):
        np.testing.assert_allclose(estimates(on_card), estimates(on_cpu), atol=5e-3)
    assert on_card.result["runs"][0]["device"] != on_cpu.result["runs"][0]["device"] == "cpu"


def test_the_models_left_out_of_sampling_do_not_take_it():
    schema = build.data(compose(["dataset=synthetic"])["dataset"]).schema
    assert not any(
        build.model(compose([f"model={x}"]), schema).can_sample for x in WHOLE_GRAPH_ONLY
    )


@pytest.mark.parametrize("trainer", ["gpu", "cpu"])
@pytest.mark.parametrize("model", ["hetgtan", "emrgnn", "best"])
def test_an_interrupted_run_resumes_on_either_device(model, trainer, tmp_path):
    class Interrupt(Callback):
        def on_train_epoch_start(self, trainer, model):
            if trainer.current_epoch == 7:
                raise KeyboardInterrupt

    whole, _ = fit(model, max_epochs=12)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("hetlab.training.resuming._SECONDS_BETWEEN_WRITES", 0)
        patch.setattr("hetlab.training.resuming._SHARE_SPENT_WRITING", 1e9)
        fit(model, max_epochs=12, out=tmp_path, callbacks=[Interrupt()])
    resumed, watch = fit(model, trainer, max_epochs=12, out=tmp_path, resume=True)
    assert len(watch.marks) == 5 + 1
    if trainer == "gpu":  # The CPU draws other random numbers than a real card.
        np.testing.assert_allclose(estimates(resumed), estimates(whole), atol=5e-3)


def test_predict_and_explain_take_the_device(hetlab_command, tmp_path, simulator):
    fit("hetgtan", "cpu", max_epochs=3, out=tmp_path / "run")

    for command in ("predict run --out {}.csv", "explain run --node 3"):
        printed = []
        for device in ("cpu", "cuda"):
            before = simulator.launches.total()
            printed.append(hetlab_command(*command.format(device).split(), "--device", device))
            assert (simulator.launches.total() > before) == (device == "cuda")
        assert printed[0].replace("cpu.csv", "cuda.csv") == printed[1]
    with pytest.raises(SystemExit, match="cards here"):
        hetlab_command("predict", "run", "--device", "cuda:9")


def test_a_tensor_left_on_the_cpu_is_caught():
    class Forgetful(MLP):
        def states(self, batch):
            states = super().states(batch)
            return states + torch.ones(states.shape)

    fit(Forgetful, "cpu", max_epochs=1, check_memory=False)
    with pytest.raises(RuntimeError, match="same device"):
        fit(Forgetful, max_epochs=1, check_memory=False)


@pytest.mark.parametrize("model", MODELS)
def test_a_full_batch_epoch_waits_once_and_uploads_nothing(model, simulator, monkeypatch):
    monkeypatch.setattr("hetlab.training.resuming._SECONDS_BETWEEN_WRITES", 1e9)
    _, watch = fit(model, max_epochs=12 if model == "best" else 4)
    for waits, uploads in watch.after_the_first_epoch():
        assert 0 < waits.total() <= (10 if model == "best" else 1), waits
        assert model == "best" or not uploads


def test_the_sampled_product_is_given_sorted_entries_without_repeats(simulator):
    simulator.notes.clear()
    for loader in ("full", "sampled"):
        hetlab.fit("demo", "hetgtan", trainer="gpu", loader=loader, max_epochs=1, report=False)
    assert list(+simulator.notes) == ["sampled_addmm calls"]


def test_workers_take_a_notebooks_class_and_none_of_an_earlier_fit():
    class Own(MLP):
        pass

    class Unpicklable(MLP):
        lock = threading.Lock()

    fit(Unpicklable, "cpu", max_epochs=1)
    run = hetlab.fit("synthetic", Own, trainer="cpu", max_epochs=1, runs=2, workers=2, **SMALL)
    assert [type(each) for each in run.models.values()] == [Own, Own]


def test_workers_start_after_a_backward_pass():
    settings = SMALL | {"trainer": "cpu", "max_epochs": 3, "runs": 2}
    runs = [hetlab.fit("synthetic", "hetgtcn", workers=count, **settings) for count in (1, 2, 2)]
    assert runs[0].scores == runs[1].scores == runs[2].scores
