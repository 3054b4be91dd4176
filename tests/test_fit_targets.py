"""`fit` takes what a user's own Hydra program holds."""

import pytest
import torch
from hydra.utils import instantiate
from omegaconf import OmegaConf
from pytorch_lightning import Callback

import hetlab
from hetlab.models.het import HetGTAN


def fit(model="mlp", **settings):
    return hetlab.fit("demo", model, max_epochs=2, dataset={"nodes": 300}, **settings)


class Seen(Callback):
    def on_train_epoch_start(self, trainer, model):
        self.kind, self.group = (
            type(trainer.optimizers[0]),
            {**trainer.optimizers[0].param_groups[0]},
        )


def test_a_partial_or_a_class_is_an_optimizer_or_a_scheduler():
    optimizer = {"_target_": "torch.optim.RAdam", "lr": 0.02, "betas": [0.8, 0.9]}
    scheduler = {"_target_": "torch.optim.lr_scheduler.ExponentialLR", "gamma": 0.5}
    optimizer, scheduler = (instantiate(each, _partial_=True) for each in (optimizer, scheduler))
    fit(optimizer=optimizer, scheduler=scheduler, callbacks=(seen := Seen()))
    assert seen.kind is torch.optim.RAdam
    assert (seen.group["lr"], list(seen.group["betas"])) == (0.01, [0.8, 0.9])
    fit(optimizer=torch.optim.SGD, lr=0.3, callbacks=seen)
    assert (seen.kind, seen.group["lr"]) == (torch.optim.SGD, 0.3)


class Activated(HetGTAN):
    def __init__(self, schema, activation=None, **settings):
        super().__init__(schema, **settings)
        self.activation = activation


@pytest.mark.parametrize("form", [dict, OmegaConf.create])
def test_a_dict_with_a_target_is_a_model_and_keywords_beat_it(form):
    config = {"_target_": "hetlab.models.het.HetGTAN", "_partial_": True, "layers": 2, "hidden": 4}
    expected = fit("hetgtan", layers=2, hidden=8).predictions.array
    assert (fit(form(config), hidden=8).predictions.array == expected).all()
    config |= {"_target_": f"{__name__}.Activated", "activation": {"_target_": "torch.nn.Tanh"}}
    model = fit(form(config), depth=3).models[0]
    assert (type(model.activation), len(model.layers)) == (torch.nn.Tanh, 3)
