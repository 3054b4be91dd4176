import pytest
import torch
from hetlab.training.checkpoint import Checkpoint, ModelSpec

from hetlab.data.prepare import prepare
from hetlab.errors import HetlabError
from tests.support.graphs import awkward


@pytest.fixture
def saved(tmp_path):
    schema = prepare(awkward("odd names")).schema
    spec = ModelSpec("hetlab.models.het.HetGTAN", {"layers": 1})
    Checkpoint(spec, schema, 0, 7, spec.build(schema).state_dict()).save(tmp_path / "best.ckpt")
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
        Checkpoint.load(saved)


@pytest.mark.parametrize("kept", [0, 100, -100])
def test_a_cut_file_is_refused(saved, kept):
    saved.write_bytes(saved.read_bytes()[:kept])
    with pytest.raises(HetlabError, match="damaged"):
        Checkpoint.load(saved)


def test_a_checkpoint_cannot_run_code(saved, tmp_path):
    rewrite(saved, model={"target": "builtins.print", "settings": {}})
    with pytest.raises(HetlabError, match="not a subclass"):
        Checkpoint.load(saved).model()
    rewrite(saved, extra=Payload(tmp_path / "ran"))
    with pytest.raises(HetlabError, match="not a hetlab checkpoint"):
        Checkpoint.load(saved)
    assert not (tmp_path / "ran").exists()


def test_a_failed_write_leaves_the_old_checkpoint(saved, monkeypatch):
    def fail_midway(stored, path):
        path.write_bytes(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(torch, "save", fail_midway)
    with pytest.raises(OSError, match="disk full"):
        Checkpoint.load(saved).save(saved)
    assert Checkpoint.load(saved).epoch == 7
    assert list(saved.parent.iterdir()) == [saved]
