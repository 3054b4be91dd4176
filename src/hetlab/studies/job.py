"""A job trains the seeds that one run's folder lacks, and measures what they cost."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median
from typing import Any

import psutil
import torch
import yaml
from filelock import FileLock
from pytorch_lightning import Callback, Trainer

from hetlab.analysis.report import report_after_training
from hetlab.config import build
from hetlab.errors import HetlabError
from hetlab.files import atomic_path
from hetlab.studies.identity import code_digest
from hetlab.train import train
from hetlab.training.devices import name_of
from hetlab.training.folder import RunFolder
from hetlab.training.resuming import finished_seeds

_EPOCHS_TO_JUDGE = 5
_EPOCHS_PER_PATIENCE = 3
"""A guess at a seed's length, until one has finished."""
_QUIET_CORES = 0.25


class OverTheLimit(HetlabError):
    """A job would take longer than study.time_limit."""


@dataclass
class JobRecord:
    """job.json, in a run's folder: which run it is, and what was measured of it."""

    key: str
    epoch_ms: float | None = None
    peak_memory_mib: float | None = None
    undisturbed: bool = False
    """Whether it was timed while nothing else ran on the machine."""
    device: str | None = None
    peak_device_memory_mib: float | None = None

    @classmethod
    def load(cls, folder: Path) -> "JobRecord | None":
        try:
            return cls(**json.loads((folder / "job.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def save(self, folder: Path) -> None:
        with atomic_path(folder / "job.json") as scratch:
            scratch.write_text(json.dumps(asdict(self), indent=2) + "\n", "utf-8")


@dataclass
class Job:
    label: str
    settings: dict[str, Any]
    key: str
    folder: Path
    seeds: list[int]
    code: str
    data_checksum: str | None
    time_limit: float | None = None
    """In minutes, for the seeds that are missing."""
    timed: bool = False
    workers: int = 1
    """Of its own seeds at once."""
    worker: int = 0
    """Its number among the jobs that run at once, which decides its cards."""

    @property
    def lock(self) -> FileLock:
        return FileLock(self.folder.parent / ".locks" / self.folder.name)

    def record(self) -> JobRecord | None:
        """None unless the folder holds this very run."""
        found = JobRecord.load(self.folder)
        return found if found and found.key == self.key else None

    def finished(self) -> dict[int, float]:
        """The seconds of each seed that the folder holds."""
        runs = finished_seeds(RunFolder(self.folder)) if self.record() else []
        return {run.seed: run.fit_seconds for run in runs}

    def missing(self) -> list[int]:
        record = self.record()
        usable = record and (record.undisturbed or not self.timed)
        finished = self.finished() if usable else {}
        return [seed for seed in self.seeds if seed not in finished]

    def has_work(self) -> bool:
        unreported = self._reports and not RunFolder(self.folder).report.exists()
        return bool(self.missing()) or unreported or self._data_have_moved()

    def check_time(self, epoch_ms: float | None) -> None:
        if self.time_limit is None or epoch_ms is None:
            return
        lengths = [run.epochs for run in finished_seeds(RunFolder(self.folder))]
        most, patience = self.settings["trainer"]["max_epochs"], self.settings["patience"]
        epochs = fmean(lengths or [min(most, _EPOCHS_PER_PATIENCE * patience)])
        seeds = len(self.missing())
        if (minutes := seeds * epochs * epoch_ms / 60_000) > self.time_limit:
            raise OverTheLimit(
                f"At {epoch_ms:,.0f} ms an epoch, {seeds} seed{'s' * (seeds > 1)} would take about "
                f"{minutes:.3g} minutes, and the limit is {self.time_limit:g}."
            )

    def train(self) -> None:
        """Meant for a process of its own, since it measures the process's memory."""
        if code_digest() != self.code:
            raise HetlabError("This worker has other training code than the command. Reinstall.")
        if self.settings["workers"] > 1 and not self.timed:
            torch.set_num_threads(1)
        folder = RunFolder(self.folder)
        with self.lock:
            if not self.has_work():
                return  # Another command did it meanwhile.
            data = build.data(self.settings["dataset"])
            if data.checksum != self.data_checksum:
                raise HetlabError("Its data changed while the sweep ran. Run the command again.")
            build.model(self.settings, data.schema)  # What is refused leaves no folder.
            if self.record() is None or (self.timed and self.missing()):
                folder.set_aside_earlier_run()
                JobRecord(self.key).save(self.folder)
            config, meter = self.settings | {"resume": True}, _Meter(self)
            config["check_memory"] &= not self.timed  # The check has a peak of its own.
            folder.report.unlink(missing_ok=True)
            with self._noting_disturbance():
                train(
                    config,
                    self.folder,
                    data,
                    seeds=self.seeds,
                    workers=range(self.worker * self.workers, (self.worker + 1) * self.workers),
                    callbacks=[meter],
                    shows_progress=False,
                )
            if self._reports:
                report_after_training(folder, data.labelled_graph, self.settings["report"])

    def _data_have_moved(self) -> bool:
        """Then config.yaml is written anew, so that `hetlab predict` finds them."""
        try:
            recorded = yaml.safe_load(RunFolder(self.folder).config.read_bytes())["dataset"]
        except (OSError, yaml.YAMLError, LookupError, TypeError):
            return False
        return recorded != self.settings["dataset"]

    @property
    def _reports(self) -> bool:
        return self.settings["report"] not in ("auto", False)

    @contextmanager
    def _noting_disturbance(self) -> Iterator[None]:
        start, others = time.perf_counter(), _cpu_seconds_of_others()
        yield
        cores = (_cpu_seconds_of_others() - others) / (time.perf_counter() - start)
        if self.timed and cores < _QUIET_CORES and (record := self.record()):
            replace(record, undisturbed=True).save(self.folder)


class _Meter(Callback):
    """Keeps the record up to date, and stops a job that turns out to be over the time limit."""

    def __init__(self, job: Job) -> None:
        self.job, self.judged = job, False

    def on_fit_start(self, trainer: Trainer, model: Any) -> None:
        self.ends: list[float] = []
        self.device = trainer.strategy.root_device

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        self.ends.append(time.perf_counter())
        if len(self.ends) == _EPOCHS_TO_JUDGE and not self.judged:
            self.judged = True
            self.job.check_time(self._record())

    def on_fit_end(self, trainer: Trainer, model: Any) -> None:
        self._record()

    def _record(self) -> float | None:
        """The first epoch also prepares the graph, so it is never counted."""
        record = self.job.record() or JobRecord(self.job.key)
        if spans := [after - before for before, after in pairwise(self.ends)]:
            record.epoch_ms = 1000 * median(spans)
        record.peak_memory_mib = max(_peak_memory_mib(), record.peak_memory_mib or 0)
        record.device = name_of(self.device)
        if self.device.type != "cpu":
            peak = torch.cuda.max_memory_allocated(self.device.index) / 2**20
            record.peak_device_memory_mib = max(peak, record.peak_device_memory_mib or 0)
        record.save(self.job.folder)
        return record.epoch_ms


def _peak_memory_mib() -> float:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 2**20
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def _cpu_seconds_of_others() -> float:
    times = psutil.cpu_times()
    return times.user + times.system + getattr(times, "nice", 0) - time.process_time()
