"""A model under test, and ways to train it."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
import yaml
from omegaconf import OmegaConf
from pytorch_lightning import Callback
from torch import Tensor

from hetlab.config.build import build_run
from hetlab.config.compose import compose
from hetlab.data.module import GraphData
from hetlab.errors import HetlabError
from hetlab.models.base import NodeModel
from hetlab.training.checkpoint import Checkpoint
from hetlab.training.folder import RunFolder
from hetlab.training.result import SeedResult
from hetlab.training.run import Run


@dataclass(frozen=True)
class Trained:
    """What a run leaves behind: its scores, the text of its predictions, and its checkpoint."""

    result: SeedResult
    predictions: str
    checkpoint: Checkpoint


@dataclass(frozen=True)
class Candidate:
    config: dict[str, Any]
    """As in a file of conf/model: `_target_`, `name`, and the class's settings."""
    demo_score: float = 0.7
    """The macro-F1 to reach on the demo graph. A node's features alone allow 0.5; chance, 0.25."""

    @classmethod
    def from_file(cls, path: Path | str, demo_score: float = demo_score) -> Candidate:
        try:
            config: Any = OmegaConf.to_container(OmegaConf.load(path), resolve=True)
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise HetlabError(f"Cannot read {path}: {error}") from error
        if not (isinstance(config, dict) and {"_target_", "name"} <= config.keys()):
            raise HetlabError(f"{path} must give the model's class as `_target_`, and its `name`.")
        return cls(config, demo_score)

    def run(self, data: GraphData, epochs: int, seed: int = 0) -> Run:
        settings: dict[str, Any] = _defaults() | {"model": self.config, "seed": seed}
        settings["patience"] = epochs
        settings["trainer"] = settings["trainer"] | {"max_epochs": epochs}
        return build_run(settings, data)

    def train(
        self, data: GraphData, epochs: int, seed: int = 0, callbacks: Sequence[Callback] = ()
    ) -> Trained:
        """Train as `hetlab train` does."""
        run = replace(self.run(data, epochs, seed), callbacks=callbacks)
        with tempfile.TemporaryDirectory() as path:
            folder = RunFolder(Path(path))
            (result,) = run.train(folder).runs
            predictions = folder.predictions.read_text("utf-8")
            return Trained(result, predictions, Checkpoint.load(folder.checkpoint(seed)))

    def step(self, data: GraphData, steps: int) -> NodeModel:
        """A model after a few steps of its optimiser, with the last one's gradients."""
        torch.manual_seed(0)
        model = self.run(data, steps).model.build(data.graph.schema)
        (batch,) = data.train_dataloader()
        optimiser = model.configure_optimizers()
        for number in range(steps):
            optimiser.zero_grad()
            model.training_step(batch, number).backward()
            optimiser.step()
        return model


def logits(model: NodeModel, data: GraphData) -> Tensor:
    """An evaluation pass."""
    with torch.no_grad():
        return model.eval()(data.visible_graph)


@cache
def _defaults() -> dict[str, Any]:
    return compose(["trainer=cpu"])
