"""The checks. Each takes a `Candidate`, and raises `ConformanceError` with the reason."""

import re
from collections.abc import Callable
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric.data import HeteroData

from hetlab.data.loaders import Sampled, in_chunks
from hetlab.data.synthetic import Synthetic
from hetlab.errors import HetlabError
from hetlab.graph import Batch, Split
from hetlab.host import quiet_lightning
from hetlab.models.base import NodeModel
from hetlab.models.pyg import PygModel
from hetlab.targets import dotted_path, locate
from hetlab.testing.candidate import Candidate, logits
from hetlab.testing.graphs import AWKWARD, Given, awkward, make_data

_DEMO_NODES, _SMALL_NODES = 2000, 200
_ACTIVE_HOOKS = re.compile("_model_|_transfer")
"""Lightning's own versions of these do something."""
_MOST_EPOCHS, _FEW_EPOCHS = 300, 3


class ConformanceError(AssertionError):
    """A model does not do what hetlab relies on."""


def learns_the_demo_graph(candidate: Candidate) -> None:
    enough = _StopAt(candidate.demo_score + 0.1)
    trained = candidate.train(Synthetic(_DEMO_NODES), _MOST_EPOCHS, callbacks=[enough])
    score = trained.result.test["macro_f1"]
    _expect(score >= candidate.demo_score, f"macro-F1 is {score:.2f}, not {candidate.demo_score}")


def repeats_with_its_seed(candidate: Candidate) -> None:
    data = Given(_small())
    first, other, again = (candidate.train(data, _FEW_EPOCHS, f"seed={seed}") for seed in (0, 1, 0))
    _expect(first.predictions == again.predictions, "two runs of one seed predict differently")
    _expect(first.predictions != other.predictions, "two seeds predict the same")


def survives_save_and_load(candidate: Candidate) -> None:
    data = Given(_small())
    watcher = _Watcher(data)
    torch.manual_seed(1)  # What is not saved must not be drawn again the same.
    trained = candidate.train(data, _FEW_EPOCHS, callbacks=[watcher])
    # A graph of its own, so that nothing derived during training is at hand.
    loaded = logits(trained.model, Given(_small()))
    _expect(
        torch.allclose(loaded, watcher.logits[trained.result.best_epoch], atol=1e-5),
        "the loaded model predicts differently from the one that was saved",
    )


def gives_every_parameter_a_gradient(candidate: Candidate) -> None:
    # Attention needs several neighbours to choose from, in every relation.
    types = {"a": (30, 4), "b": (20, 8), "c": (10, 0)}
    relations = {(ends[0], ends, ends[1]): 90 for ends in ("ab", "ba", "ac", "ca")}
    # Several steps, since a gate that starts at zero lets nothing through in the first.
    model = candidate.step(Given(make_data(types, relations)), _FEW_EPOCHS)
    idle = [
        name
        for name, each in model.named_parameters()
        if each.requires_grad and (each.grad is None or not each.grad.any())
    ]
    if isinstance(model, PygModel) and not any(name.startswith("project") for name in idle):
        return  # Stock layers also compute the node types that no longer reach the target.
    _expect(not idle, f"no gradient reaches {', '.join(idle)}")


def ignores_test_labels(candidate: Candidate) -> None:
    changed = _small()
    papers = changed[changed.target]
    papers.y = torch.where(papers.test_mask, (papers.y + 1) % len(changed.classes), papers.y)
    first, second = (candidate.train(Given(data), _FEW_EPOCHS) for data in (_small(), changed))
    _expect(first.predictions == second.predictions, "other test labels give other predictions")


def learns_multilabel_targets(candidate: Candidate) -> None:
    data = _small()
    kind, region = data[data.target].y // 2, data[data.target].y % 2
    data[data.target].y = torch.stack([kind, region, 1 - kind], dim=1).float()
    data.classes = ["applied", "south", "pure"]
    _expect_to_fit(candidate, data)


def learns_regression_targets(candidate: Candidate) -> None:
    data = _small()
    data[data.target].y, data.classes = 1000 + 50.0 * data[data.target].y, []
    _expect_to_fit(candidate, data)


def is_exact_in_parts(candidate: Candidate) -> None:
    data = Given(_small())
    model = candidate.step(data, _FEW_EPOCHS).eval().requires_grad_(False)
    if not model.can_sample:
        return
    graph, seeds = data.graph, data.batch(Split.VAL).nodes
    chunked, whole = logits(model, data, in_chunks(graph, _SMALL_NODES)), logits(model, data)
    _expect(torch.allclose(chunked, whole, atol=1e-4), "chunks give other outputs")
    model.freeze_statistics()
    block = Sampled(fanout=graph.extent).sample(graph, seeds, model.hops, torch.Generator())
    sampled = model.logits(
        replace(data.batch(Split.VAL), graph=block, nodes=torch.arange(len(seeds)))
    )
    _expect(torch.allclose(sampled, whole[seeds], atol=1e-4), "a sample gives other outputs")


def trains_on_awkward_graphs(candidate: Candidate) -> str:
    """A model may refuse a graph with a `HetlabError`. Returns a line on those that it refused."""
    refusals = []
    for name in AWKWARD:
        data = Given(awkward(name))
        try:
            outputs = logits(candidate.step(data, 2), data)
        except HetlabError as error:
            refusals.append(f"refuses {name}: {error}")
            continue
        except Exception as error:
            raise ConformanceError(f"on {name} it raises {error!r}") from error
        shape = len(data.examples), len(data.schema.classes)
        _expect(outputs.shape == shape, f"on {name} it gives {tuple(outputs.shape)}, not {shape}")
        _expect(bool(outputs.isfinite().all()), f"on {name} it gives NaN or infinity")
    _expect(len(refusals) < len(AWKWARD), f"it refuses every graph, as in: {refusals[:1]}")
    return "; ".join(refusals)


@quiet_lightning()
def works_with_a_stock_trainer(candidate: Candidate) -> None:
    """Evaluation comes first, so that training meets what was derived in inference mode."""
    data = Given(_small())
    model, whole = candidate.build(data), data.batch(Split.VAL)
    halves: Any = [
        Batch(whole.graph, whole.nodes[k::2], whole.labels[k::2], whole.known) for k in (0, 1)
    ]
    with TemporaryDirectory() as folder:
        quiet: Any = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
        trainer: Any = Trainer(accelerator="cpu", max_epochs=2, default_root_dir=folder, **quiet)
        trainer.predict(model, data)
        trainer.fit(model, data.train_dataloader(), DataLoader(halves, batch_size=None))
        loaded = type(model).load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
        logged = {**trainer.callback_metrics, **trainer.test(model, data, verbose=False)[0]}
        (estimates,) = trainer.predict(loaded, Given(_small()))
        logged["again_macro_f1"] = trainer.validate(loaded, data, verbose=False)[0]["val_macro_f1"]
    for name, part in {"val": Split.VAL, "again": Split.VAL, "test": Split.TEST}.items():
        asked = data.examples.part(part)
        true = model.task.scores(estimates[asked.nodes], asked.labels)["macro_f1"]
        found = float(logged[f"{name}_macro_f1"])
        _expect(abs(found - true) < 1e-5, f"it logs {name} macro-F1 {found:.3f} for {true:.3f}")


def takes_its_own_steps_and_hooks(candidate: Candidate) -> None:
    """A subclass that calls `super()` in none of them must train and log as its parent does."""
    parent: Any = locate(candidate.config["_target_"], NodeModel)
    hooks = [
        name for name in dir(NodeModel) if name.startswith("on_") and not _ACTIVE_HOOKS.search(name)
    ]
    own: dict[str, Any] = dict.fromkeys(hooks, lambda *arguments, **keywords: None)
    own |= dict.fromkeys(["validation_step", "configure_callbacks"], own[hooks[0]])
    own["training_step"] = lambda self, batch, batch_idx: self.loss(batch)
    own = {name: own[name] for name in own if getattr(parent, name) is getattr(NodeModel, name)}
    child = candidate.config | {"_target_": dotted_path(type("Subclass", (parent,), own))}
    first, second = (
        np.genfromtxt(
            each.train(Given(_small()), _FEW_EPOCHS).curves.splitlines()[1:], delimiter=","
        )
        for each in (candidate, replace(candidate, config=child))
    )
    _expect(np.allclose(first, second, atol=1e-4, equal_nan=True), "a subclass logs other curves")


def takes_other_optimizers_and_callbacks(candidate: Candidate) -> None:
    data, others = Given(_small()), ["optimizer=adamw", "scheduler=cosine", "callbacks=swa"]
    if type(candidate.build(data)).configure_optimizers is not NodeModel.configure_optimizers:
        others = others[2:]
    usual, changed = (candidate.train(data, 5, *each, "metric=accuracy") for each in ([], others))
    _expect("val_accuracy" in changed.curves, "it does not log the metric that was asked for")
    _expect(usual.predictions != changed.predictions, f"{' '.join(others)} change nothing")


CHECKS: tuple[Callable[[Candidate], str | None], ...] = (
    learns_the_demo_graph,
    repeats_with_its_seed,
    survives_save_and_load,
    gives_every_parameter_a_gradient,
    ignores_test_labels,
    learns_multilabel_targets,
    learns_regression_targets,
    is_exact_in_parts,
    trains_on_awkward_graphs,
    works_with_a_stock_trainer,
    takes_its_own_steps_and_hooks,
    takes_other_optimizers_and_callbacks,
)


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ConformanceError(otherwise)


def _small() -> HeteroData:
    return Synthetic(_SMALL_NODES, features=8).read()


def _expect_to_fit(candidate: Candidate, graph: HeteroData) -> None:
    """The loss on the training nodes must fall well below that of outputs which say nothing."""
    data = Given(graph)
    nodes, labels = data.batch(Split.TRAIN).nodes, data.batch(Split.TRAIN).labels
    for steps in (20, _MOST_EPOCHS):
        model = candidate.step(data, steps)
        outputs = logits(model, data)[nodes]
        share = model.task.loss(outputs, labels) / model.task.loss(0 * outputs, labels)
        if share < 0.9:
            return
    raise ConformanceError(f"the training loss stays at {share:.0%} of that of a blind guess")


class _StopAt(Callback):
    def __init__(self, score: float) -> None:
        self.score = score

    def on_validation_end(self, trainer: Trainer, model: Any) -> None:
        trainer.should_stop |= trainer.callback_metrics["val_macro_f1"].item() >= self.score


class _Watcher(Callback):
    """Keeps the live model's logits after each epoch."""

    def __init__(self, data: Given) -> None:
        self.data = data
        self.logits: list[Tensor] = []

    def on_validation_end(self, trainer: Trainer, model: Any) -> None:
        self.logits.append(logits(model, self.data))
