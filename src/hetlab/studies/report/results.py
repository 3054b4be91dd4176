"""A study's cells, each with what its seeds scored. Reads result.json, and imports no torch."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from hetlab.errors import HetlabError
from hetlab.studies.record import Axes, Cell, Published, Study
from hetlab.training.folder import RunFolder
from hetlab.training.result import FORMAT_VERSION, summarise

if TYPE_CHECKING:
    from hetlab.analysis.predictor import Predictor

RunOpener = Callable[[Path], "Predictor"]
"""Gives the models in a run's folder, on their training data."""

_SEED_AXES = ("seed", "runs")


@dataclass(frozen=True)
class Estimate:
    values: list[float]
    """Of each seed."""
    trimmed: bool = False

    @property
    def mean(self) -> float:
        return summarise(self.values)["trimmed_mean" if self.trimmed else "mean"]

    @property
    def deviation(self) -> float:
        return summarise(self.values)["trimmed_std" if self.trimmed else "std"]

    def ties(self, other: "Estimate") -> bool:
        """Scores are single-precision, so equal ones can differ in their last digits."""
        return math.isclose(self.mean, other.mean, rel_tol=1e-6)


@dataclass(eq=False)
class Entry:
    axes: Axes
    cell: Cell
    runs: list[dict[str, Any]]
    """result.json's, of the cell's own seeds, each with its run's `folder`."""
    status: str
    """The cell's, or `missing` if it is done but its result has gone."""
    asked: int
    computed: dict[str, list[float]] = field(default_factory=dict)
    """Measures that the report works out from the checkpoints."""

    @property
    def counts(self) -> bool:
        """A failed cell's seeds do not: those that survived would flatter it."""
        return bool(self.runs) and self.status in ("done", "pending")

    @property
    def main_measure(self) -> str | None:
        """The score that chose the epoch."""
        if not self.runs:
            return None
        scores, named = self.runs[0]["val"], self.runs[0].get("metric")
        return next(name for name in (named, "rmse", *scores) if name in scores)

    @property
    def device(self) -> str:
        """Empty where it was not recorded."""
        return " and ".join(sorted({run.get("device") or "" for run in self.runs} - {""}))

    def estimate(self, measure: str, part: str = "test", trimmed: bool = False) -> Estimate | None:
        values = self._values(measure, part) if self.counts else []
        return Estimate(values, trimmed) if values else None

    def _values(self, measure: str, part: str) -> list[float]:
        if measure == "epoch_ms" and len({run.get("device") for run in self.runs}) > 1:
            return []  # The time would be true of neither device.
        if measure == "epoch_ms":
            return [
                self.cell.epoch_ms
                or fmean(1000 * run["fit_seconds"] / run["epochs"] for run in self.runs)
            ]
        if measure in ("peak_memory_mib", "peak_device_memory_mib"):
            return list(filter(None, [getattr(self.cell, measure)]))
        if measure == "parameters":
            return [self.runs[0]["parameters"]]
        scores = [run[part][measure] for run in self.runs if measure in run[part]]
        return self.computed.get(measure, scores)

    def at(self, axes: Iterable[str]) -> Axes:
        return {axis: self.axes.get(axis) for axis in axes}


@dataclass(frozen=True)
class Results:
    study: Study
    folder: Path

    @cached_property
    def entries(self) -> list[Entry]:
        """Cells that differ only in their seeds, as with `-m seed=0,1,2`, are one entry."""
        entries = [self._entry(cell) for cell in self.study.cells]
        return [_pooled(same) for _, same in grouped(entries, entries[0].axes if entries else ())]

    @cached_property
    def axes(self) -> list[str]:
        return list(self.entries[0].axes) if self.entries else []

    @cached_property
    def varying(self) -> list[str]:
        return [axis for axis in self.axes if len(grouped(self.entries, [axis])) > 1]

    def by_device(self) -> list["Results"]:
        """Times of different devices are never shown together. A cell without runs is in each."""
        devices = dict.fromkeys(entry.device for entry in self.entries if entry.runs)
        if len(devices) < 2:
            return [self]
        entries, found = [self._entry(cell) for cell in self.study.cells], []
        for device in devices:
            cells = [each.cell for each in entries if each.device == device or not each.runs]
            found.append(Results(replace(self.study, cells=cells), self.folder))
        return found

    def measured_on(self) -> list[str]:
        """A sentence for a table or figure of times, if their device was recorded."""
        devices = {entry.device for entry in self.entries} - {""}
        return [f"Device: {device}." for device in devices]

    def part(self, wanted: str = "test") -> str:
        """Validation stands in for test where no run has test nodes."""
        runs = [run for entry in self.entries for run in entry.runs]
        return wanted if not runs or any(run[wanted] for run in runs) else "val"

    def published(self, axes: Axes, measure: str) -> Published | None:
        for each in self.study.published:
            if each.measure == measure and all(axes.get(k) == v for k, v in each.axes.items()):
                return each
        return None

    def _entry(self, cell: Cell) -> Entry:
        folder = self.folder / cell.run if cell.run else None
        stored = (folder and read_result(folder)) or {}
        runs = [x | {"folder": folder} for x in stored.get("runs", ()) if x["seed"] in cell.seeds]
        status = "missing" if cell.status == "done" and not runs else cell.status
        axes = {axis: value for axis, value in cell.axes.items() if axis not in _SEED_AXES}
        return Entry(axes, cell, runs, status, len(cell.seeds))


def read_result(folder: Path) -> dict[str, Any] | None:
    path = RunFolder(folder).result
    if not path.exists():
        return None
    try:
        stored = json.loads(path.read_text("utf-8"))
        if stored["format_version"] > FORMAT_VERSION:
            raise HetlabError(f"{path} was written by a later hetlab. Upgrade to open it.")
        if all(run["val"] and run["epochs"] for run in stored["runs"]):
            return stored
    except (ValueError, LookupError, TypeError):
        pass
    raise HetlabError(f"{path} is damaged, or was not written by hetlab.")


def grouped(entries: Sequence[Entry], axes: Iterable[str]) -> list[tuple[Axes, list[Entry]]]:
    """In the order of first appearance. Values may be lists, so they are compared as text."""
    axes = list(axes)
    groups: dict[str, tuple[Axes, list[Entry]]] = {}
    for entry in entries:
        place = entry.at(axes)
        key = repr([float(x) if type(x) is int else x for x in place.values()])
        groups.setdefault(key, (place, []))[1].append(entry)
    return list(groups.values())


def is_about_data(axis: str) -> bool:
    """Cells that differ in such an axis solve different problems, and are never rivals."""
    return axis.partition(".")[0] == "dataset"


def _pooled(entries: list[Entry]) -> Entry:
    if len(entries) == 1:
        return entries[0]
    order = ["failed", "pending", "missing", "done", "not_run", "skipped"]
    worst = min(entries, key=lambda entry: order.index(entry.status))
    runs = {run["seed"]: run for entry in entries for run in entry.runs}
    asked = len({seed for entry in entries for seed in entry.cell.seeds})
    return Entry(worst.axes, worst.cell, list(runs.values()), worst.status, asked)
