"""Running what the studies of one command lack."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from hetlab.config.build import instantiate
from hetlab.errors import HetlabError
from hetlab.studies.grid import Command, Request
from hetlab.studies.job import Job, OverTheLimit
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
        self.running: list[Job] = []
        self._to_train = {job.folder: job.missing() for job in self.jobs}
        self._seconds = {job.folder: job.finished() for job in jobs.values()}
        self._models = {job.folder: job.settings["model"]["name"] for job in jobs.values()}
        self._save()

    @property
    def cells(self) -> list[Cell]:
        return [cell for plan in self.plans for cell in plan.request.study.cells]

    def run(self, watch: Callable[[Job | None, Outcome | None], None]) -> None:
        """`watch` is told of each job that ends, and is called about once a second besides."""
        try:
            with closing(self._events()) as events:
                for event in events:
                    for job in self.running:
                        self._seconds[job.folder] = job.finished()
                    if event:
                        job, self.outcomes[job.folder] = event
                        self.running.remove(job)
                        self._save(job)
                    watch(*event or (None, None))
        finally:
            self._save()

    def progress(self) -> tuple[int, int, float | None]:
        """Seeds that are dealt with, seeds in all, and the seconds left, if any seed can tell."""
        means = {folder: fmean(each.values()) for folder, each in self._seconds.items() if each}
        left, seconds = 0, 0.0
        for folder, seeds in self._to_train.items():
            if folder not in self.outcomes:
                model = self._models[folder]
                alike = [mean for other, mean in means.items() if self._models[other] == model]
                missing = sum(seed not in self._seconds[folder] for seed in seeds)
                left += missing
                seconds += missing * means.get(folder, fmean(alike or means.values() or [0]))
        total = sum(map(len, self._to_train.values()))
        return total - left, total, seconds / min(self.workers, left or 1) if means else None

    def _events(self) -> Any:
        timed = [job for job in self.jobs if job.timed]
        others = [job for job in self.jobs if not job.timed]
        for job in others:
            job.workers = max(1, self.workers // len(others))
        yield from run_here(others, self.workers, self.running.append)
        yield from self._one_by_one(timed)

    def _one_by_one(self, jobs: list[Job]) -> Iterator[tuple[Job, Outcome] | None]:
        # Reading a data set's files into the cache is no part of a model's memory.
        for dataset in {
            repr(job.settings["dataset"]): job.settings["dataset"] for job in jobs
        }.values():
            Child(partial(_fill_cache, dataset)).outcome()
        yield from run_here(jobs, 1, self.running.append)

    def _within_limit(self, job: Job) -> bool:
        receipt = job.receipt()
        try:
            job.check_time(receipt.epoch_ms if receipt else None)
        except OverTheLimit as error:
            self.outcomes[job.folder] = Outcome.of(error)
        return job.folder not in self.outcomes

    def _save(self, ended: Job | None = None) -> None:
        for plan in self.plans:
            if ended is None or any(job.folder == ended.folder for _, job in plan.jobs):
                plan.save(self.outcomes)


def _fill_cache(dataset: dict[str, Any]) -> None:
    instantiate("dataset", dataset).train_dataloader()
