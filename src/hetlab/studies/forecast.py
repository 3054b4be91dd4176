"""How long the missing seeds will take, judged by those that have finished."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

_USUAL_LAYERS = 2
"""For `layers: auto`, and for a model without that setting."""


@dataclass(frozen=True)
class Workload:
    """What bears most on the time of a job's seeds."""

    kinds: tuple[Hashable, ...]
    """The groups that the job belongs to, from itself alone to all jobs."""
    layers: int

    @classmethod
    def of(cls, folder: Path, settings: Mapping[str, Any]) -> "Workload":
        model, data = settings["model"]["name"], repr(settings["dataset"])
        layers = settings["model"].get("layers")
        return cls(
            kinds=(folder, (model, data), model, data, "any"),
            layers=max(1, layers) if isinstance(layers, int) else _USUAL_LAYERS,
        )


def seconds_needed(missing: Mapping[Workload, int], finished: Mapping[Workload, float]) -> float:
    """A seed takes as long per layer as the finished ones of its narrowest kind that has any."""
    samples = defaultdict(list)
    for work, seconds in finished.items():
        for kind in work.kinds:
            samples[kind].append(seconds / work.layers)
    per_layer = {kind: fmean(each) for kind, each in samples.items()}
    return sum(
        seeds * work.layers * next(per_layer[kind] for kind in work.kinds if kind in per_layer)
        for work, seeds in missing.items()
    )
