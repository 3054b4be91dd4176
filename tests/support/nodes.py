"""Run once as each of two machines: trains many cases with trainer=ddp, for one start-up.

It works in the current folder, and leaves what its process saw in seen.pt.
"""

import math
from contextlib import suppress
from pathlib import Path

import torch
from pytorch_lightning import Callback

import hetlab.train
from hetlab.config.compose import compose
from hetlab.testing.graphs import Given, make_data
from hetlab.training import resuming
from hetlab.training.cluster import launcher_of, together

SHARED = ["trainer.max_epochs=3", "loader.batch_size=8", "loader.fanout=2", "loader.chunk_size=300"]
VECTORS = ["model.embeddings=true", "depth=2"]
NO_CHANCE = ["loader.fanout=999", "model.dropout=0", "model.class_balance=0"]
NO_DROPOUT = ["model.feature_dropout=0", "model.projection_dropout=0"]
TREE = ["model=hetgtcn", "aggregator=mean", *VECTORS, *NO_CHANCE, *NO_DROPOUT]
TRAINER = {"accelerator": "cpu", "devices": 1, "num_nodes": 2}
RESUMED = [*VECTORS, "runs=2", "trainer.max_epochs=4", "resume=true"]


def graph(training=41, task="multiclass", width=3):
    """Few nodes have a `rare` neighbour, so many a batch leaves its parameters unused."""
    types = {"a": (123, width), "b": (60, 0), "rare": (1, 0)}
    relations = {("b", "r", "a"): 400, ("a", "s", "b"): 300, ("rare", "t", "a"): 3}
    data, random = make_data(types, relations), torch.Generator().manual_seed(0)
    data["a"].train_mask &= data["a"].train_mask.cumsum(0) <= training
    if task == "multilabel":
        data["a"].y = torch.rand(123, 3, generator=random).round()
    if task == "regression":
        data["a"].y = 50 + 9 * torch.randn(123, generator=random)
        del data.classes
    return Given(data)


CASES = {
    "vectors": (VECTORS, {}),
    "weights for each node": (["model=rgcn"], {"width": 0}),
    "batch norm": (["model=sehgnn"], {}),
    "values on edges": (["model=simplehgn"], {}),
    "multilabel": (["model=hgt"], {"task": "multilabel"}),
    "regression": (["depth=2"], {"task": "regression"}),
    "an empty last batch": ([*VECTORS, "loader.batch_size=1"], {"training": 3}),
    "one training node": (VECTORS, {"training": 1}),
    "early stopping": (["model=mlp", "patience=2", "trainer.max_epochs=99"], {}),
    "tree without chance": (TREE, {"training": 5}),
    "rgcn without chance": (["model=rgcn", *NO_CHANCE], {"training": 5, "width": 0}),
    "unbroken": (RESUMED, {}),
}


def run(case, folder, *overrides, callbacks=()):
    settings, data = CASES[case]
    config = compose([*SHARED, *settings, *overrides])
    hetlab.train.train(config, Path(folder), graph(**data), callbacks=callbacks)


class Stopped(Exception):
    pass


class Witness(Callback):
    def __init__(self, stop_in=None):
        self.seen, self.stop_in = {"epochs": []}, stop_in

    def setup(self, trainer, model, stage):
        if stage == "fit":
            self.seen["initial"] = {k: v.clone() for k, v in model.state_dict().items()}

    def on_train_epoch_start(self, trainer, model):
        self.seen.setdefault("random", torch.get_rng_state())
        self.seen["epochs"].append([])

    def on_train_batch_start(self, trainer, model, batch, index):
        self.seen["epochs"][-1].append(batch.graph.node_index(0)[batch.nodes].tolist())
        if (len(self.seen["epochs"]), index) == (self.stop_in, 1):
            raise Stopped

    def on_fit_end(self, trainer, model):
        self.seen["final"] = model.state_dict()


def train(case, folder, stop_in=None):
    witness = Witness(stop_in)
    with suppress(Stopped):
        run(
            case,
            folder,
            "trainer=ddp",
            *(f"trainer.{k}={v}" for k, v in TRAINER.items()),
            callbacks=[witness],
        )
    return witness.seen


if __name__ == "__main__":
    launcher, _ = launcher_of(TRAINER, gpus=0)
    with together(launcher, **TRAINER):
        seen = {case: train(case, case) for case in CASES}
        # Only the first process's clock may count.
        if not launcher.global_rank():
            resuming._SECONDS_BETWEEN_WRITES, resuming._SHARE_SPENT_WRITING = 0, math.inf
        train("unbroken", "resumed", stop_in=7)
        seen["resumed"] = train("unbroken", "resumed")
    torch.save(seen, "seen.pt")
