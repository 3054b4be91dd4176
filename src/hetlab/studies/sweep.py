"""Running what the studies of one command lack."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from hetlab.config import build
from hetlab.errors import HetlabError
from hetlab.studies.forecast import Workload, seconds_needed
from hetlab.studies.grid import Command, Request
from hetlab.studies.job import Job, OverTheLimit
from hetlab.studies.launchers import run_launched
from hetlab.studies.plan import Plan, Planner
from hetlab.studies.processes import Child, Outcome, run_here
from hetlab.studies.record import Cell


class Sweep:
    """Cells that are the same run, in one study or in several, are one job."""

    def __init__(self, command: Command, requests: list[Request]) -> None:
        self.command = command
        planner = Planner(command)
        self.plans = [Plan(request, planner) for request in requests]
        self.outcomes: dict[Path, Outcome] = {}
        jobs: dict[Path, Job] = {}
        for plan in self.plans:
            if not plan.jobs:
                cells = plan.request.study.cells
                raise HetlabError(min(cells, key=lambda cell: cell.status != "failed").reason)
            for _, job in plan.jobs:
                merged = jobs.setdefault(job.folder, replace(job))
                merged.seeds = sorted({*merged.seeds, *job.seeds})
        self.jobs = [job for job in jobs.values() if job.has_work() and self._within_limit(job)]
        self.workers = min(job.settings["workers"] for job in jobs.values())
        self._running: list[Job] = []
        self._to_train = {job.folder: job.missing() for job in self.jobs}
        self._seconds = {job.folder: job.finished() for job in jobs.values()}
        self._workloads = {
            folder: Workload.of(folder, job.settings) for folder, job in jobs.items()
        }
        self._save()

    @property
    def cells(self) -> list[Cell]:
        return [cell for plan in self.plans for cell in plan.request.study.cells]

    def run(self, show: Callable[[Job | None, Outcome | None], None]) -> None:
        """`show` is told of each job that ends, and is called about once a second besides."""
        self._show, self._start = show, time.monotonic()
        timed = [job for job in self.jobs if job.timed]
        others = [job for job in self.jobs if not job.timed]
        sharing = 1 if self.command.has_launcher else len(others)
        for job in others:
            job.workers = max(1, self.workers // sharing)
        try:
            if others and self.command.has_launcher:
                run_launched(others, self.command.for_hydra, self.plans[0].request.folder, self)
            else:
                run_here(others, self.workers, self)
            # Reading a data set's files into the cache is no part of a model's memory.
            datasets = [job.settings["dataset"] for job in timed]
            for dataset in {repr(each): each for each in datasets}.values():
                Child(partial(_fill_cache, dataset)).outcome()
            run_here(timed, 1, self)
        finally:
            self._save()

    def started(self, job: Job) -> None:
        self._running.append(job)

    def ended(self, job: Job, outcome: Outcome) -> None:
        self._running.remove(job)
        self.outcomes[job.folder], self._seconds[job.folder] = outcome, job.finished()
        self._save(job)
        self._show(job, outcome)

    def tick(self) -> None:
        for job in self._running:
            self._seconds[job.folder] = job.finished()
        self._show(None, None)

    def progress(self) -> tuple[int, int, float | None]:
        """Seeds that are dealt with, seeds in all, and the seconds left, if any seed can tell."""
        missing = {
            self._workloads[folder]: sum(seed not in self._seconds[folder] for seed in seeds)
            for folder, seeds in self._to_train.items()
            if folder not in self.outcomes
        }
        finished = {
            self._workloads[folder]: fmean(seconds.values())
            for folder, seconds in self._seconds.items()
            if seconds
        }
        left, total = sum(missing.values()), sum(map(len, self._to_train.values()))
        if not finished:
            return total - left, total, None
        seconds = seconds_needed(missing, finished)
        return total - left, total, seconds / min(self._at_once(), left or 1)

    def _at_once(self) -> float:
        """How many workers a launcher has shows only in what they get done."""
        if not self.command.has_launcher:
            return self.workers
        pairs = ((folder, seed) for folder, seeds in self._to_train.items() for seed in seeds)
        trained = sum(self._seconds[folder].get(seed, 0) for folder, seed in pairs)
        return max(1, trained / (time.monotonic() - self._start))

    def _within_limit(self, job: Job) -> bool:
        record = job.record()
        try:
            job.check_time(record.epoch_ms if record else None)
        except OverTheLimit as error:
            self.outcomes[job.folder] = Outcome.of(error)
        return job.folder not in self.outcomes

    def _save(self, ended: Job | None = None) -> None:
        for plan in self.plans:
            if ended is None or any(job.folder == ended.folder for _, job in plan.jobs):
                plan.save(self.outcomes)


def _fill_cache(dataset: dict[str, Any]) -> None:
    build.data(dataset).val_dataloader()
