"""Scoring a trained seed, and writing a run's folder as its seeds finish."""

from bisect import insort
from typing import Any, NamedTuple

import numpy as np
import torch
import yaml
from torch import Tensor

from hetlab.data.module import GraphData
from hetlab.data.storage import save_graph
from hetlab.files import atomic_path
from hetlab.graph import Split
from hetlab.models.base import NodeModel
from hetlab.tasks import TASKS
from hetlab.training.cluster import is_first
from hetlab.training.folder import RunFolder
from hetlab.training.predictions import MeanOverSeeds, prediction_columns, write_csv
from hetlab.training.result import Result, SeedResult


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


def score_seed(
    model: NodeModel, data: GraphData, estimates: Tensor, scores_test: bool, *facts: Any
) -> SeedResult:
    """The only place where test labels are read. `facts` are the seed, epochs and seconds."""

    def scores(part: Split) -> dict[str, float]:
        asked = data.examples.part(part)
        return model.task.scores(estimates[asked.nodes], asked.labels) if len(asked) else {}

    seed, epochs, best_epoch, seconds = facts
    val, test = scores(Split.VAL), scores(Split.TEST) if scores_test else {}
    parameters = sum(each.numel() for each in model.parameters() if each.requires_grad)
    weights = model.relation_weights()
    return SeedResult(
        seed, epochs, best_epoch, val, test, seconds, parameters, weights, model.metric
    )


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
