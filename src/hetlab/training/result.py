"""The scores of a run's seeds, and their statistics."""

import json
import platform
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

from hetlab import __version__
from hetlab.files import atomic_path

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SeedResult:
    seed: int
    epochs: int
    best_epoch: int
    """Counted from 0, as in the learning curves."""
    val: dict[str, float]
    test: dict[str, float]
    """Empty when the split has no labelled test node."""
    fit_seconds: float
    parameters: int
    relation_weights: dict[str, dict[str, float]]
    metric: str | None = None
    """What chose the epoch, if `metric=` named it."""
    device: str | None = None


@dataclass
class Result:
    model: str
    dataset: str
    data_checksum: str | None
    runs_requested: int
    runs: list[SeedResult] = field(default_factory=list)

    def statistics(self, part: str) -> dict[str, dict[str, float]]:
        """For each score on "val" or "test", its statistics over the seeds."""
        by_name = common_scores([getattr(run, part) for run in self.runs])
        return {name: summarise(values) for name, values in by_name.items()}

    def to_dict(self) -> dict[str, Any]:
        libraries = ("torch", "pytorch-lightning", "torch-geometric")
        versions = {"hetlab": __version__, "python": platform.python_version()}
        return {
            "format_version": FORMAT_VERSION,
            **asdict(self),
            "val": self.statistics("val"),
            "test": self.statistics("test"),
            "versions": versions | {name: metadata.version(name) for name in libraries},
        }

    def save(self, path: Path) -> None:
        with atomic_path(path) as scratch:
            scratch.write_text(json.dumps(self.to_dict(), indent=2) + "\n", "utf-8")


def common_scores(by_seed: list[dict[str, float]]) -> dict[str, list[float]]:
    """Those that every seed has: a run may have been resumed by a release with more."""
    first = by_seed[0] if by_seed else {}
    names = [name for name in first if all(name in each for each in by_seed)]
    return {name: [each[name] for each in by_seed] for name in names}


def summarise(values: list[float]) -> dict[str, float]:
    """Mean and deviation, also without the top and bottom 10% as in the tree-network paper."""
    cut = len(values) // 10
    trimmed = sorted(values)[cut : len(values) - cut]
    return {
        "mean": fmean(values),
        "std": pstdev(values),
        "trimmed_mean": fmean(trimmed),
        "trimmed_std": pstdev(trimmed),
    }
