"""`hetlab train -m`: a sweep on the terminal."""

from __future__ import annotations

import os
import sys
import time
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from rich import progress
from rich.console import Console

from hetlab.cli import even_if_unread
from hetlab.cli.report import report_after_sweep
from hetlab.cli.startup import import_libraries
from hetlab.errors import HetlabError
from hetlab.studies.grid import Command

if TYPE_CHECKING:
    from hetlab.studies.job import Job
    from hetlab.studies.processes import Outcome
    from hetlab.studies.sweep import Sweep

_SECONDS_BETWEEN_LINES = 60
_WORDS = {"not_run": "not run", "pending": "to do"}


def run_sweep(overrides: Sequence[str], config_folder: Path | None) -> None:
    command = Command(overrides, config_folder)
    requests = command.requests()
    import_libraries()
    from hetlab.studies.plan import label
    from hetlab.studies.sweep import Sweep
    from hetlab.training.tracking import wandb_settings

    os.environ.pop("WANDB_RUN_ID", None)  # One id cannot serve the jobs' many runs.
    sweep = Sweep(command, requests)
    for cell in sweep.cells:
        if cell.status != "pending" and cell.reason:
            _say(f"{label(cell.axes)}: {_word(cell.status)}. {cell.reason}")
    _summarise(sweep, "Results go to")
    try:
        with _Progress(sweep) as bar:
            sweep.run(bar.watch)
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        raise
    for plan in sweep.plans:
        settings = plan.jobs[0][1].settings
        if settings["report"] and (plan.request.store or wandb_settings(settings["logger"])):
            report_after_sweep(plan.request.folder, settings["logger"])
    _summarise(sweep, "For its tables: hetlab report")
    if failed := [cell for cell in sweep.cells if cell.status in ("failed", "pending")]:
        lines = (
            f"\n  {label(cell.axes)}: {cell.reason or 'seeds are missing.'}" for cell in failed
        )
        raise HetlabError(f"Not every job of the sweep finished.{''.join(lines)}")


class _Progress(progress.Progress):
    """A bar on a terminal, and plain lines elsewhere. It has no thread, since jobs are forked."""

    def __init__(self, sweep: Sweep) -> None:
        console = Console(stderr=True)
        super().__init__(
            progress.BarColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not console.is_terminal,
        )
        self.sweep, self.task, self.said_at = sweep, self.add_task(""), time.monotonic()

    def watch(self, job: Job | None, outcome: Outcome | None) -> None:
        done, total, seconds = self.sweep.progress()
        state = f"{done}/{total} seeds"
        if seconds is not None and done < total:
            state += f", about {timedelta(seconds=round(seconds))} left"
        self.update(self.task, completed=done, total=total, description=state, refresh=True)
        if job and outcome:
            self._line(f"[{state}] {job.label}: {_ending(job, outcome)}")
        elif self.disable and time.monotonic() - self.said_at > _SECONDS_BETWEEN_LINES:
            self._line(f"[{state}]")

    def _line(self, text: str) -> None:
        self.stop()
        _say(text)
        self.start()
        self.said_at = time.monotonic()


def _ending(job: Job, outcome: Outcome) -> str:
    from hetlab.analysis.formatting import format_score
    from hetlab.training.folder import RunFolder
    from hetlab.training.resuming import finished_seeds

    runs = [run for run in finished_seeds(RunFolder(job.folder)) if run.seed in job.seeds]
    if outcome.status != "done" or not runs:
        return f"{_word(outcome.status)}. {outcome.reason}"
    name = next(iter(runs[0].val))
    parts = {part: [getattr(run, part) for run in runs] for part in ("val", "test")}
    scores = ", ".join(
        f"{part} {format_score(name, fmean(each[name] for each in found))}"
        for part, found in parts.items()
        if all(found)
    )
    return f"{name} {scores} ({len(runs)} seed{'s' * (len(runs) > 1)})"


def _summarise(sweep: Sweep, before_folder: str) -> None:
    for request in (plan.request for plan in sweep.plans):
        counts = Counter(cell.status for cell in request.study.cells)
        cells = ", ".join(f"{number} {_word(status)}" for status, number in counts.items())
        _say(f"{request.study.name}: {cells}. {before_folder} {request.folder}")


def _word(status: str) -> str:
    return _WORDS.get(status, status)


def _say(text: str) -> None:
    with even_if_unread():
        print(text)
