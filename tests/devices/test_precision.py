import numpy as np
import pytest
import torch
from pytorch_lightning import Callback
from torch.utils._python_dispatch import TorchDispatchMode

import hetlab
from tests.devices.on_card import MODELS, SMALL, WHOLE_GRAPH_ONLY, without_dropout

SUMS = ("softmax", "embedding_bag", "index_add", "scatter", "segment_reduce", "sparse", "exp")


class HalfOperators(TorchDispatchMode, Callback):
    """The operators of a training step that give bfloat16."""

    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        first = result[0] if isinstance(result, tuple) else result
        if getattr(first, "dtype", None) == torch.bfloat16:
            self.names.add(operator.overloadpacket.__name__)
        return result

    def on_train_batch_start(self, *_):
        self.__enter__()

    def on_train_batch_end(self, *_):
        self.__exit__(None, None, None)


@pytest.mark.parametrize(
    ("model", "loader"),
    [(x, "full") for x in MODELS] + [(x, "sampled") for x in MODELS if x not in WHOLE_GRAPH_ONLY],
)
def test_mixed_precision_halves_products_and_keeps_sums_whole(model, loader):
    settings = SMALL | without_dropout(model) | {"loader": loader, "max_epochs": 1}
    half, trainer = HalfOperators(), {"accelerator": "cpu", "precision": "bf16-mixed"}
    mixed = hetlab.fit("synthetic", model, trainer=trainer, callbacks=[half], **settings)
    assert half.names & {"mm", "addmm", "bmm", "baddbmm"}
    assert not [x for x in half.names - {"expand"} if any(each in x for each in SUMS)]
    whole = hetlab.fit("synthetic", model, trainer="cpu", **settings)
    difference = np.abs(mixed.predictions.array - whole.predictions.array)
    assert difference.mean() < 0.02


def test_mixed_precision_clips_gradients():
    trainer = {"accelerator": "cpu", "precision": "bf16-mixed", "gradient_clip_val": 1.0}
    run = hetlab.fit("demo", trainer=trainer, max_epochs=40, report=False)
    assert run.validation_scores["macro_f1"] > 0.5
