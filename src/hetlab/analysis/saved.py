"""Opening the folder of a run, finished or interrupted."""

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import yaml

from hetlab.data.loaders import ChunkSize
from hetlab.errors import HetlabError, unknown
from hetlab.graph import Schema
from hetlab.graph.graph import CPU
from hetlab.models.base import NodeModel
from hetlab.models.checkpoint import read_checkpoint
from hetlab.settings import flattened
from hetlab.training.devices import named_device, usual_device
from hetlab.training.folder import RunFolder
from hetlab.training.result import common_scores
from hetlab.training.seen import SeenNodes


@dataclass(frozen=True)
class SavedSeed:
    seed: int
    epoch: int
    model: NodeModel
    seen_nodes: SeenNodes
    chunk_size: ChunkSize | None = None
    """That of its evaluation, if it was trained on samples."""
    device: torch.device = CPU

    @cached_property
    def on_device(self) -> NodeModel:
        """For passes over a graph. The `model` itself stays on the CPU, with the outputs."""
        return self.model if self.device == CPU else copy.deepcopy(self.model).to(self.device)


class SavedRun:
    """Its seeds are those that finished or, if none did, the one that was interrupted."""

    def __init__(self, path: Path, only_seed: int | None = None, device: Any = None) -> None:
        self.folder = RunFolder(path)
        if not self.folder.config.is_file():
            raise HetlabError(_not_a_run(path))
        self.config = _read(self.folder.config, yaml.safe_load, "dataset")
        self.device = named_device(device) if device else usual_device(self.config["trainer"])
        self.result = self.read_result()
        if self.result:
            self.seed_numbers = [run["seed"] for run in self.result["runs"]]
        else:
            self.seed_numbers = self.folder.seeds_with_checkpoints()
        if not self.seed_numbers:
            raise HetlabError(f"{path} holds no checkpoint: training stopped before its first one.")
        if only_seed is not None:
            if only_seed not in self.seed_numbers:
                raise unknown("seed", only_seed, map(str, self.seed_numbers))
            self.seed_numbers = [only_seed]
        self.seeds = [self._read_seed(seed) for seed in self.seed_numbers]

    def read_result(self) -> dict[str, Any] | None:
        path = self.folder.result
        return _read(path, json.loads, "runs") if path.exists() else None

    def _read_seed(self, seed: int) -> SavedSeed:
        kept = read_checkpoint(self.folder.checkpoint(seed))
        seen_nodes = SeenNodes.load(self.folder.seen_nodes(seed))
        chunk_size = dict(flattened(self.config)).get("loader.chunk_size")
        return SavedSeed(
            seed,
            kept["epoch"],
            NodeModel.from_checkpoint(kept),
            seen_nodes,
            chunk_size,
            self.device,
        )

    def mean_scores(self, part: str) -> dict[str, float]:
        """On "val" or "test", over the seeds. Empty if none finished."""
        runs = self.result["runs"] if self.result else []
        scores = [run[part] for run in runs if run["seed"] in self.seed_numbers]
        return {name: fmean(values) for name, values in common_scores(scores).items()}

    @property
    def schema(self) -> Schema:
        return self.seeds[0].model.schema


def _read(path: Path, parse: Callable[[str], Any], key: str) -> dict[str, Any]:
    try:
        content = parse(path.read_text("utf-8"))
        content[key]
    except (ValueError, yaml.YAMLError, LookupError, TypeError) as error:
        raise HetlabError(f"{path} is damaged, or was not written by hetlab.") from error
    return content


def _not_a_run(path: Path) -> str:
    if not path.exists():
        return f"{path} does not exist. Give the folder that `hetlab train` named at its end."
    inside = sorted(config.parent for config in path.glob("*/config.yaml"))
    hint = f" It holds {len(inside)} runs; give one, such as {inside[-1]}." if inside else ""
    return f"{path} is not the folder of a run: it has no config.yaml.{hint}"
