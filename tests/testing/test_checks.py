"""Each check must catch the fault that it is there for."""

import itertools
import re
import sys
from pathlib import Path

import pytest
import torch

from hetlab.errors import HetlabError
from hetlab.graph import Inbox
from hetlab.layers.projection import Projection
from hetlab.models.base import NodeModel
from hetlab.models.mlp import MLP
from hetlab.settings import Count
from hetlab.testing import Candidate, ConformanceError, checks
from hetlab.testing.__main__ import main

_calls = itertools.count()


class Unseeded(MLP):
    def embed(self, graph):
        return super().embed(graph) + next(_calls) / 100


class Forgetful(MLP):
    def __init__(self, schema, **settings):
        super().__init__(schema, **settings)
        self.unsaved = torch.randn(64)

    def embed(self, graph):
        return super().embed(graph) + self.unsaved


class Idle(MLP):
    def __init__(self, schema, **settings):
        super().__init__(schema, **settings)
        self.spare = torch.nn.Parameter(torch.ones(1))


class Peeking(MLP):
    def loss(self, batch):
        return self.task.loss(self(batch.graph), self.trainer.datamodule.examples.labels)


class Mute(MLP):
    def forward(self, graph):
        return 0 * super().forward(graph)


class Dividing(MLP):
    def embed(self, graph):
        return super().embed(graph) / len(graph.edges)


class Centring(MLP):
    needs_whole_graph = None

    def embed(self, graph):
        h = super().embed(graph)
        return h - h.mean(0)


class Stateless(MLP):
    def validation_step(self, batch, batch_idx):
        self.epoch_scores.reset()
        self.epoch_scores.update(self.logits(batch), batch.labels)
        self.epoch_scores._update_count = 9


class Hooked(MLP):
    def loss(self, batch):
        return super().loss(batch) * (1 + (type(self) is Hooked))


class Stubborn(MLP):
    def choose_by(self, metric):
        pass


class Picky(MLP):
    def embed(self, graph):
        if not graph.edges:
            raise HetlabError("Picky needs edges.")
        return super().embed(graph)


@pytest.fixture
def candidate(monkeypatch):
    monkeypatch.setitem(sys.modules, "faulty", sys.modules[__name__])
    monkeypatch.setattr(checks, "_MOST_EPOCHS", 25)
    return lambda model: Candidate({"_target_": f"faulty:{model.__name__}", "name": "faulty"})


@pytest.mark.parametrize(
    ("model", "check", "reason"),
    [
        (MLP, checks.learns_the_demo_graph, "macro-F1 is 0.[45]"),
        (Unseeded, checks.repeats_with_its_seed, "two runs of one seed"),
        (Forgetful, checks.survives_save_and_load, "the loaded model predicts differently"),
        (Idle, checks.gives_every_parameter_a_gradient, "no gradient reaches spare$"),
        (Peeking, checks.ignores_test_labels, "other test labels"),
        (Mute, checks.learns_multilabel_targets, "stays at 100%"),
        (Mute, checks.learns_regression_targets, "stays at 100%"),
        (Centring, checks.is_exact_in_parts, "a sample gives other outputs"),
        (Stateless, checks.works_with_a_stock_trainer, "it logs val macro-F1"),
        (Hooked, checks.takes_its_own_steps_and_hooks, "a subclass logs other curves"),
        (Stubborn, checks.takes_other_optimizers_and_callbacks, "does not log the metric"),
        (Dividing, checks.trains_on_awkward_graphs, "on no relations it gives NaN"),
    ],
)
def test_a_fault_is_caught(candidate, model, check, reason):
    with pytest.raises(ConformanceError, match=reason):
        check(candidate(model))


def test_the_manuals_model_takes_samples_and_chunks(candidate, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
    names = {"NodeModel": NodeModel, "Projection": Projection, "Inbox": Inbox, "Count": Count}
    exec(re.search(r"```python\n(class Smoothing.*?)```", manual, re.DOTALL)[1], names)
    model = names["Smoothing"]
    monkeypatch.setattr(sys.modules[__name__], "Smoothing", model, raising=False)
    assert model.needs_whole_graph is None
    checks.is_exact_in_parts(candidate(model))


def test_a_clear_refusal_is_reported_and_is_no_failure(candidate):
    remark = checks.trains_on_awkward_graphs(candidate(Picky))
    assert remark == "refuses no relations: Picky needs edges."


def test_the_command_fails_when_a_check_does(candidate, tmp_path, capsys):
    (tmp_path / "idle.yaml").write_text("_target_: faulty:Idle\nname: idle\n")
    with pytest.raises(SystemExit, match="1 of 12 checks failed"):
        main([str(tmp_path / "idle.yaml"), "--demo-score", "0.3"])
    assert "FAILED gives_every_parameter_a_gradient: no gradient" in capsys.readouterr().out


@pytest.mark.parametrize("text", [None, "a: [", "- 1", "hidden: 3"])
def test_the_command_names_a_bad_file(tmp_path, text):
    if text:
        (tmp_path / "model.yaml").write_text(text)
    with pytest.raises(SystemExit, match=r"model\.yaml"):
        main([str(tmp_path / "model.yaml")])
