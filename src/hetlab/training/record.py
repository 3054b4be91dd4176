"""Scoring a trained seed, and writing a run's folder as its seeds finish."""

from bisect import insort
from typing import Any, NamedTuple

import numpy as np
import torch
import yaml
from pytorch_lightning import Callback
from torch import Tensor

from hetlab.data.module import GraphData
from hetlab.data.storage import save_graph
from hetlab.files import atomic_path
from hetlab.graph import Split
from hetlab.models.base import NodeModel
from hetlab.tasks import TASKS
from hetlab.training.cluster import is_first
from hetlab.training.devices import name_of
from hetlab.training.folder import RunFolder
from hetlab.training.predictions import MeanOverSeeds, prediction_columns, write_csv
from hetlab.training.result import Result, SeedResult
from hetlab.training.resuming import Resumable
from hetlab.training.selection import KeepBest
from hetlab.training.tracking import log_summary


class SeedOutcome(NamedTuple):
    """In NumPy, since tensors would leave a worker by way of shared memory."""

    result: SeedResult
    estimates: np.ndarray
    split: np.ndarray
    decision_weights: np.ndarray

    @classmethod
    def of(cls, result: SeedResult, estimates: Tensor, data: GraphData, model: NodeModel) -> Any:
        tensors = estimates, data.examples.split, model.task.decision_weights
        return cls(result, *(each.numpy() for each in tensors))


@torch.no_grad()
def estimate_all(model: NodeModel, data: GraphData, device: torch.device) -> Tensor:
    """Not by `Trainer.predict`, since a model's own `predict_step` may give anything."""
    (batch,) = GraphData.predict_dataloader(data)
    estimates = NodeModel.predict_step(model.to(device).eval(), batch.to(device), 0).cpu()
    model.cpu()
    return estimates


class ScoreAtEnd(Callback):
    """Predicts and scores with the weights that are kept, before Lightning closes the loggers.

    It is the only place where test labels are read.
    """

    outcome: SeedOutcome

    def __init__(self, keep_best: KeepBest, resumable: Resumable, scores_test: bool) -> None:
        self.keep_best, self.resumable, self.scores_test = keep_best, resumable, scores_test

    def on_fit_end(self, trainer: Any, model: Any) -> None:
        data, seconds = trainer.datamodule, self.resumable.seconds()
        best_epoch = self.keep_best.restore(trainer, model)
        estimates = estimate_all(model, data, trainer.strategy.root_device)
        self.keep_best.finish(model, best_epoch, estimates)

        def scores(part: Split) -> dict[str, float]:
            asked = data.examples.part(part)
            return model.task.scores(estimates[asked.nodes], asked.labels) if len(asked) else {}

        result = SeedResult(
            self.keep_best.seed,
            max(trainer.current_epoch, best_epoch + 1),
            best_epoch,
            scores(Split.VAL),
            scores(Split.TEST) if self.scores_test else {},
            seconds,
            sum(each.numel() for each in model.parameters() if each.requires_grad),
            model.relation_weights(),
            model.metric,
            name_of(trainer.strategy.root_device),
        )
        log_summary(trainer.loggers, result)
        self.outcome = SeedOutcome.of(result, estimates, data, model)


class RunRecord:
    """Of several processes, only the first writes."""

    def __init__(
        self,
        folder: RunFolder,
        config: dict[str, Any],
        data: GraphData,
        finished: list[SeedResult],
        missing: list[int],
    ) -> None:
        names = config["model"]["name"], config["dataset"]["name"]
        self.result = Result(*names, data.checksum, len(finished) + len(missing))
        self._folder, self._graph, self._finished = folder, data.graph, len(finished)
        self._mean, self._decision_weights = MeanOverSeeds(), list[Tensor]()
        if not is_first():
            return
        if not config["resume"]:
            folder.set_aside_earlier_run()
        with atomic_path(folder.config) as scratch:
            scratch.write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")
        if data.in_memory:
            save_graph(data.labelled_graph, folder.graph)
            folder.graph.chmod(folder.config.stat().st_mode)  # safetensors makes it private.

    def add(self, outcome: SeedOutcome) -> None:
        insort(self.result.runs, outcome.result, key=lambda each: each.seed)
        self._mean.add(outcome.estimates, outcome.split)
        self._decision_weights.append(torch.from_numpy(outcome.decision_weights))
        if not is_first() or len(self.result.runs) < self._finished:
            return
        schema = self._graph.schema
        task = TASKS[schema.task](schema).deciding_by(*self._decision_weights)
        columns = prediction_columns(self._graph, self._mean.estimates(), self._mean.splits, task)
        write_csv(columns, self._folder.predictions)
        self.result.save(self._folder.result)
        self._folder.remove_state(outcome.result.seed)
