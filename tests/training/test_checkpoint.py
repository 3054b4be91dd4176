import pytest
import torch

from hetlab.data.prepare import prepare
from hetlab.errors import HetlabError
from hetlab.models.base import NodeModel
from hetlab.models.checkpoint import read_checkpoint, save_weights
from hetlab.models.het import HetGTAN
from tests.support.graphs import awkward


@pytest.fixture
def saved(tmp_path):
    schema = prepare(awkward("odd names")).graph.schema
    model = HetGTAN(schema, layers=1)
    save_weights(model, model.state_dict(), tmp_path / "best.ckpt", seed=0, epoch=7)
    return tmp_path / "best.ckpt"


def rewrite(path, **changes):
    torch.save(torch.load(path, weights_only=True) | changes, path)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_newer_format_asks_for_an_upgrade(saved):
    rewrite(saved, format_version=99)
    with pytest.raises(HetlabError, match=r"version 99.*Upgrade"):
        NodeModel.load_from_checkpoint(saved)


@pytest.mark.parametrize("kept", [0, 100, -100])
def test_a_cut_file_is_refused(saved, kept):
    saved.write_bytes(saved.read_bytes()[:kept])
    with pytest.raises(HetlabError, match="damaged"):
        NodeModel.load_from_checkpoint(saved)


def test_a_checkpoint_cannot_run_code(saved, tmp_path):
    rewrite(saved, model={"target": "builtins.print", "settings": {}})
    with pytest.raises(HetlabError, match="not a subclass"):
        NodeModel.load_from_checkpoint(saved)
    call = {"_target_": "os.mkdir", "_args_": [str(tmp_path / "ran")]}
    for layers in (call, [call], {"_target_": "torch.nn.Identity", "x": f"${{oc.create:{call}}}"}):
        rewrite(
            saved, model={"target": "hetlab.models.het.HetGTAN", "settings": {"layers": layers}}
        )
        with pytest.raises(HetlabError, match="opening the run would call it"):
            NodeModel.load_from_checkpoint(saved)
    rewrite(saved, extra=Payload(tmp_path / "ran"))
    with pytest.raises(HetlabError, match="Opening it can run code"):
        NodeModel.load_from_checkpoint(saved)
    assert not (tmp_path / "ran").exists()


def test_a_failed_write_leaves_the_old_checkpoint(saved, monkeypatch):
    def fail_midway(stored, path):
        path.write_bytes(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(torch, "save", fail_midway)
    with pytest.raises(OSError, match="disk full"):
        save_weights(HetGTAN.load_from_checkpoint(saved), {}, saved)
    assert read_checkpoint(saved)["epoch"] == 7
    assert list(saved.parent.iterdir()) == [saved]
