"""A model under test, and ways to train it."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
import yaml
from omegaconf import OmegaConf
from pytorch_lightning import Callback
from torch import Tensor

from hetlab.config import build
from hetlab.config.checking import checked
from hetlab.config.compose import compose
from hetlab.data.module import GraphData
from hetlab.errors import HetlabError
from hetlab.graph import Batch, Graph, Split
from hetlab.models.base import NodeModel
from hetlab.train import train
from hetlab.training.folder import RunFolder
from hetlab.training.result import SeedResult


@dataclass(frozen=True)
class Trained:
    """What a run leaves behind: its scores, the text of its files, and its checkpoint's model."""

    result: SeedResult
    predictions: str
    curves: str
    model: NodeModel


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

    def build(self, data: GraphData) -> NodeModel:
        torch.manual_seed(0)
        return build.model(checked(_composed() | {"model": self.config}), data.schema)

    def train(
        self, data: GraphData, epochs: int, *overrides: str, callbacks: Sequence[Callback] = ()
    ) -> Trained:
        """Train as `hetlab train` does."""
        config = _composed(f"patience={epochs}", f"trainer.max_epochs={epochs}", *overrides)
        with tempfile.TemporaryDirectory() as path:
            folder, config = RunFolder(Path(path)), config | {"model": self.config}
            (result,) = train(config, folder.path, data, callbacks=callbacks).runs
            files = folder.predictions, folder.curves(result.seed)
            predictions, curves = (each.read_text("utf-8") for each in files)
            model = NodeModel.load_from_checkpoint(folder.checkpoint(result.seed))
            return Trained(result, predictions, curves, model)

    def step(self, data: GraphData, steps: int) -> NodeModel:
        """A model after a few steps of its optimizer, with the last one's gradients."""
        model, batch = self.build(data), data.batch(Split.TRAIN)
        model.adapt(batch)
        optimizer = model.make_optimizer()
        for _ in range(steps):
            optimizer.zero_grad()
            model.loss(batch).backward()
            optimizer.step()
        return model


@torch.no_grad()
def logits(model: NodeModel, data: GraphData, graph: Graph | None = None) -> Tensor:
    """An evaluation pass for all examples."""
    return model.eval().logits(Batch.of_all(graph or data.graph, data.examples))


@cache
def _composed(*overrides: str) -> dict[str, Any]:
    return compose(["trainer=cpu", *overrides])
