"""Weights are never applied to types and relations at other positions than their own."""

from dataclasses import replace

import pytest
import torch
from pytorch_lightning import Trainer
from torch_geometric.data import HeteroData

from hetlab.data.pyg import PygData
from hetlab.errors import HetlabError
from hetlab.models import agreement
from hetlab.models.checkpoint import save_weights
from hetlab.models.het import HetGTAN


def shop(relations=("buys", "likes"), users=30, width=3, classes=3):
    data = HeteroData()
    data["user"].x, data["user"].y = torch.randn(users, width), torch.arange(users) % classes
    data["item"].num_nodes = 10
    for name in relations:
        data["user", name, "item"].edge_index = torch.randint(10, (2, 40))
    return PygData(data)


def trainer():
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return Trainer(accelerator="cpu", max_epochs=3, enable_checkpointing=False, **quiet)


class OwnHooks(HetGTAN):
    def setup(self, stage):
        pass

    def configure_callbacks(self):
        return []


@pytest.mark.parametrize("stage", ["fit", "validate", "test", "predict"])
def test_relations_in_another_order_are_refused(stage):
    model, other = OwnHooks(shop().schema, layers=1), shop(("likes", "buys"))
    for given in (other, other.val_dataloader()):
        with pytest.raises(HetlabError, match=r"in the relations.*same order.*hetlab\.load"):
            getattr(trainer(), stage)(model, given)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"width": 4}, "features"), ({"classes": 4}, "classes"), ({"users": 33}, "nodes")],
)
def test_other_sizes_are_refused(change, message):
    model = HetGTAN(shop().schema, layers=1, embeddings=True)
    with pytest.raises(HetlabError, match=f"{message}: "):
        trainer().test(model, shop(**change))


def test_another_encoding_is_refused():
    model = HetGTAN(replace(shop().schema, encoding={"mean": 1}), layers=1)
    with pytest.raises(HetlabError, match="not encoded"):
        trainer().test(model, shop())


def test_other_nodes_and_fewer_classes_pass_and_are_checked_once(monkeypatch):
    calls, check = [], agreement.check_schema
    monkeypatch.setattr(agreement, "check_schema", lambda *given: calls.append(check(*given)))
    trainer().fit(HetGTAN(shop().schema, layers=1), shop(users=40, classes=2))
    assert len(calls) == 1


def test_a_checkpoint_goes_only_into_a_schema_that_agrees(tmp_path):
    model, path = HetGTAN(shop().schema, layers=1), tmp_path / "best.ckpt"
    save_weights(model, model.state_dict(), path)
    larger, other = shop(users=40), shop(("likes", "buys"))
    loaded = HetGTAN.load_from_checkpoint(path, schema=larger.schema)
    assert loaded.schema is larger.schema
    torch.testing.assert_close(loaded.eval()(larger.graph), model.eval()(larger.graph))
    with pytest.raises(HetlabError, match="in the relations"):
        HetGTAN.load_from_checkpoint(path, schema=other.schema)
    with pytest.raises(HetlabError, match="in the relations"):
        trainer().test(HetGTAN(other.schema, layers=1), other, ckpt_path=path)
