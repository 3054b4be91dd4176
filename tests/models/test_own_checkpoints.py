"""What a subclass puts in its checkpoints comes back."""

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Trainer
from torch import nn

import hetlab
from hetlab.data.synthetic import Synthetic
from hetlab.errors import HetlabError
from hetlab.models.mlp import MLP


class Annealed(MLP):
    """From its third epoch on, its outputs are useless, so an early epoch is kept."""

    def __init__(self, schema, **settings):
        super().__init__(schema, **settings)
        self.scales = []

    def on_train_epoch_start(self):
        self.scales.append(1.0 if self.current_epoch < 2 else -1.0)

    def forward(self, graph):
        return super().forward(graph) * (self.scales or [1])[-1]

    def on_save_checkpoint(self, checkpoint):
        checkpoint["scales"] = self.scales
        checkpoint["state_dict"]["renamed"] = checkpoint["state_dict"].pop("classify.bias")

    def on_load_checkpoint(self, checkpoint):
        self.scales = checkpoint["scales"]
        checkpoint["state_dict"]["classify.bias"] = checkpoint["state_dict"].pop("renamed")


def test_a_run_keeps_what_the_hook_saved_in_the_chosen_epoch(tmp_path):
    settings = {"max_epochs": 6, "lr": 0.02, "metric": "loss", "report": False}
    hetlab.fit("demo", Annealed, out=tmp_path, **settings)
    run = hetlab.load(tmp_path)
    epoch = run.result["runs"][0]["best_epoch"]
    assert epoch < 5
    assert run.models[0].scales == [1, 1, -1, -1, -1][: epoch + 1]
    written = pd.read_csv(tmp_path / "predictions.csv").filter(like="p_")
    np.testing.assert_allclose(run.predictions.array, written, atol=1e-6)


class WithArray(MLP):
    def on_save_checkpoint(self, checkpoint):
        checkpoint["array"] = np.ones(2)


def test_a_run_that_could_not_be_opened_is_refused():
    with pytest.raises(HetlabError, match=r"WithArray puts .*numpy.* in its checkpoint"):
        hetlab.fit("demo", WithArray, max_epochs=1, dataset={"nodes": 300})


class Activated(MLP):
    def __init__(self, schema, activation, **settings):
        super().__init__(schema, **settings)
        self.activation = activation


def test_a_checkpoint_with_an_object_says_how_to_open_it(tmp_path):
    data = Synthetic(300)
    model = Activated(data.schema, activation=nn.GELU())
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = Trainer(accelerator="cpu", max_epochs=1, default_root_dir=tmp_path, **quiet)
    trainer.fit(model, data)
    path = trainer.checkpoint_callback.best_model_path
    with pytest.raises(HetlabError, match=r"GELU.*weights_only=False"):
        Activated.load_from_checkpoint(path)
    loaded = Activated.load_from_checkpoint(path, weights_only=False)
    assert isinstance(loaded.activation, nn.GELU)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())
