"""Giving each cell its run, and keeping study.json true to the runs' folders."""

import logging
import os
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from hetlab.config import build
from hetlab.config.checking import checked
from hetlab.data.module import GraphData
from hetlab.errors import HetlabError
from hetlab.studies.grid import OWN_IN_PLAIN_SWEEPS, Command, Request
from hetlab.studies.identity import code_digest, content_checksum, machine, run_key
from hetlab.studies.job import Job, JobRecord
from hetlab.studies.processes import Child, Outcome
from hetlab.studies.record import FILE_NAME, Axes, Cell, Study
from hetlab.training.devices import kind_of

log = logging.getLogger(__name__)

_STALE = "Its settings, data or training code have changed since it was trained."
_DISTURBED = "Timed while the machine had other work. The same command times it again."


class Planner:
    """Makes the job that a cell's overrides stand for. A data set's files are read once."""

    def __init__(self, command: Command) -> None:
        self.command = command
        self._data: dict[str, tuple[GraphData, str]] = {}

    def job(self, cell: Cell, request: Request) -> Job:
        settings = checked(self.command.settings(cell.overrides))
        build.loader(settings["loader"])
        if (name := repr(settings["dataset"])) not in self._data:
            data = build.data(settings["dataset"])
            self._data[name] = data, data.checksum or _checksum_by_reading(data)
        (data, checksum), timed = self._data[name], request.experiment.timed
        device = settings["trainer"]["accelerator"]
        if not self.command.has_launcher:  # Its workers' cards cannot be seen from here.
            device = kind_of(settings["trainer"])
        own = None if request.store else [settings[each] for each in OWN_IN_PLAIN_SWEEPS]
        if own and "report" in cell.axes:  # One job for both cells would lose the second's report.
            own.append(cell.axes["report"])
        key = run_key(settings, data, checksum, device, machine() if timed else None, own)
        names = (settings[section]["name"] for section in ("model", "dataset"))
        folder = (request.store or request.folder).absolute() / "_".join([*names, key[:12]])
        seeds, limit = [*build.seeds(settings)], self.command.time_limit
        return Job(
            label(cell.axes),
            settings,
            key,
            folder,
            seeds,
            code_digest(),
            data.checksum,
            limit,
            timed,
        )


class Plan:
    """One study. Each cell that was asked for has a job, or a status that says why it has none."""

    def __init__(self, request: Request, planner: Planner) -> None:
        self.request, self._planner = request, planner
        self.jobs: list[tuple[Cell, Job]] = []
        self._keys: dict[tuple[str, ...], str | None] = {}
        for cell in request.study.cells:
            try:
                if cell.status == "pending":
                    self.jobs.append((cell, planner.job(cell, request)))
            except (HetlabError, OSError) as error:
                outcome = Outcome.of(error)
                cell.status, cell.reason = outcome.status, outcome.reason
        if request.store is None:
            self._number_folders()

    def _number_folders(self) -> None:
        """A plain sweep's jobs keep Hydra's names, unless their runs are here under other ones."""
        home = self.request.folder.absolute()
        records = {path.parent: JobRecord.load(path.parent) for path in home.rglob("job.json")}
        held = {record.key: path for path, record in records.items() if record}
        earlier = self._stored()
        wanted = [job.key for _, job in self.jobs]
        wanted += [self._key(cell) or "" for cell in earlier if not self._is_asked(cell)]
        taken = {key: held[key] for key in wanted if key in held}
        for cell, job in self.jobs:
            if job.key not in taken:
                number = self.request.study.cells.index(cell)
                first = home / self._planner.command.subfolder(cell, number)
                names = (first.with_name(f"{first.name}_{n}") if n > 1 else first for n in count(1))
                taken[job.key] = next(name for name in names if name not in taken.values())
            job.folder = taken[job.key]

    def save(self, outcomes: dict[Path, Outcome]) -> None:
        """Cells that other commands asked for stay, for as long as their runs are current."""
        study, folder = self.request.study, self.request.folder
        with FileLock(folder / f".{FILE_NAME}.lock"):
            stored = self._stored(set_aside=True)
            for cell, job in self.jobs:
                before = next((each.seeds for each in stored if each.axes == cell.axes), [])
                self._update(cell, job, before, outcomes.get(job.folder))
            others = [self._checked(cell) for cell in stored if not self._is_asked(cell)]
            replace(study, cells=self._in_order([*study.cells, *others], stored)).save(folder)

    def _update(self, cell: Cell, job: Job, before: list[int], outcome: Outcome | None) -> None:
        settings = self._planner.command.settings(cell.overrides)
        asked = range(settings["seed"], settings["seed"] + settings["runs"])
        finished, record = job.finished(), job.record()
        cell.seeds = sorted({*asked, *(seed for seed in before if seed in finished)})
        kept = [seed for seed in cell.seeds if seed in finished]
        # Until its job starts, a plain sweep's folder may still hold another run.
        relative = os.path.relpath(job.folder.resolve(), self.request.folder.resolve())
        cell.run = Path(relative).as_posix() if record or self.request.store else None
        for name in ("epoch_ms", "peak_memory_mib", "device", "peak_device_memory_mib"):
            setattr(cell, name, getattr(record, name, None))
        if record and kept == cell.seeds:
            disturbed = job.timed and not record.undisturbed
            cell.status, cell.reason = "done", _DISTURBED if disturbed else None
        elif outcome is None or outcome.status == "done":
            cell.status, cell.reason = "pending", None
        elif outcome.status == "not_run" and kept:
            cell.seeds, cell.status = kept, "done"
            cell.reason = f"It has fewer seeds than were asked for. {outcome.reason}"
        else:
            cell.status, cell.reason = outcome.status, outcome.reason

    def _stored(self, set_aside: bool = False) -> list[Cell]:
        """The cells of study.json, unless it is another study."""
        study, folder = self.request.study, self.request.folder
        if not (folder / FILE_NAME).exists():
            return []
        stored = Study.load(folder)
        same_axes = all(cell.axes.keys() == study.cells[0].axes.keys() for cell in stored.cells)
        if same_axes and (stored.name, stored.settings) == (study.name, study.settings):
            return stored.cells
        if set_aside:
            names = (folder / f"earlier_{number}.json" for number in count(1))
            aside = (folder / FILE_NAME).rename(next(each for each in names if not each.exists()))
            log.warning(f"{folder} held a study with other settings. Its record is now {aside}.")
        return []

    def _is_asked(self, cell: Cell) -> bool:
        return any(cell.axes == each.axes for each in self.request.study.cells)

    def _checked(self, cell: Cell) -> Cell:
        record = JobRecord.load(self.request.folder / cell.run) if cell.run else None
        if record.key == self._key(cell) if record else cell.status != "done":
            return cell
        reason = _STALE if record else "Its run's folder is gone."
        return Cell(cell.axes, None, cell.seeds, "pending", reason, overrides=cell.overrides)

    def _key(self, cell: Cell) -> str | None:
        """What its run's key would be today."""
        if (overrides := tuple(cell.overrides)) not in self._keys:
            try:
                today = self._planner.command.as_today(cell, self.request)
                self._keys[overrides] = self._planner.job(today, self.request).key
            except (HetlabError, OSError):
                self._keys[overrides] = None
        return self._keys[overrides]

    def _in_order(self, cells: list[Cell], stored: list[Cell]) -> list[Cell]:
        """Numbers ascend. Other values follow the experiment, and then their first appearance."""
        grid, seen = self.request.experiment.grid, [*stored, *cells]
        orders = {
            axis: [*grid.get(axis, ()), *(cell.axes[axis] for cell in seen)]
            for axis in cells[0].axes
        }

        def rank(axis: str, value: Any) -> tuple[bool, float]:
            number = isinstance(value, int | float)
            return number, value if number else orders[axis].index(value)

        return sorted(cells, key=lambda cell: [rank(axis, cell.axes[axis]) for axis in orders])


def label(axes: Axes) -> str:
    return " ".join(f"{axis}={'null' if value is None else value}" for axis, value in axes.items())


def _checksum_by_reading(data: GraphData) -> str:
    outcome = Child(partial(content_checksum, data)).outcome()
    if outcome.status != "done":
        raise HetlabError(outcome.reason)
    return outcome.value
