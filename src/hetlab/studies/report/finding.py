"""The studies in a folder. Runs that belong to none are made into one."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from hetlab.errors import HetlabError
from hetlab.migration import upgraded_config
from hetlab.settings import SHORTHANDS, flattened, training_settings
from hetlab.studies.record import FILE_NAME, Cell, Study
from hetlab.studies.report.names import LABEL_FRACTION
from hetlab.studies.report.results import Results, is_about_data, read_result
from hetlab.training.folder import RunFolder

_SHORT = {f"{group}.name": group for group in ("model", "dataset", "loader")}
_SHORT |= {f"model.{setting}": group for group, (_, setting) in SHORTHANDS.items()}
_UNLESS_RECORDED = {LABEL_FRACTION: 1}


def find_studies(folder: Path) -> list[Results]:
    if not folder.is_dir():
        raise HetlabError(f"{folder} is not a folder. Give that of a study, a sweep or a run.")
    found = list(_walk(folder))
    studies = [Results(Study.load(path), path) for path in found if (path / FILE_NAME).exists()]
    # A store also keeps runs that no study wants any more.
    stores = {
        (each.folder / cell.run).resolve().parent
        for each in studies
        for cell in each.study.cells
        if cell.run
    }
    loose = [
        _Run.read(path)
        for path in found
        if not (path / FILE_NAME).exists() and path.resolve().parent not in stores
    ]
    if loose:
        studies.append(Results(_study_of(loose, folder), folder))
    if not studies:
        raise HetlabError(f"{folder} holds no {FILE_NAME} and no folder of a run.")
    return studies


def _walk(folder: Path) -> Iterator[Path]:
    """Folders of studies and of runs. What they have set aside within is not looked at."""
    for name, inner, files in os.walk(folder):
        run = RunFolder(Path(name))
        has_trained = run.result.exists() or any(each.startswith("seed_") for each in inner)
        inner.sort(key=lambda each: re.sub(r"\d+", lambda x: x[0].zfill(9), each))  # 2 before 10
        if FILE_NAME in files or (run.config.exists() and has_trained):
            inner.clear()
            yield run.path


@dataclass(frozen=True)
class _Run:
    path: Path
    settings: dict[str, Any]
    seeds: list[int]
    finished: bool

    @classmethod
    def read(cls, path: Path) -> "_Run":
        file, result = RunFolder(path).config, read_result(path) or {"runs": []}
        try:
            config = yaml.safe_load(file.read_text("utf-8"))
            asked = {*range(config["seed"], config["seed"] + config["runs"])}
            named = flattened(training_settings(upgraded_config(config)))
            settings = {_SHORT.get(k, k): v for k, v in named if not k.endswith("._target_")}
            settings["model"], settings["dataset"]
        except (yaml.YAMLError, ValueError, LookupError, TypeError) as error:
            raise HetlabError(f"{file} is damaged, or was not written by hetlab.") from error
        if checksum := result.get("data_checksum"):
            settings["dataset.checksum"] = checksum[:8]
        # A resumed run also holds the seeds that earlier commands asked for.
        finished = {run["seed"] for run in result["runs"]}
        return cls(path, _UNLESS_RECORDED | settings, sorted(asked | finished), finished >= asked)


def _study_of(runs: list[_Run], folder: Path) -> Study:
    axes = ["model", "dataset", *_differences(runs)]
    cells = []
    for run in runs:
        cell = Cell({axis: run.settings.get(axis) for axis in axes}, seeds=run.seeds)
        cell.run = run.path.relative_to(folder).as_posix()
        cell.status = "done" if run.finished else "pending"
        cells.append(cell)
    trained = [(repr(cell.axes), seed) for cell in cells for seed in cell.seeds]
    if len(set(trained)) < len(trained):  # One seed twice: perhaps by different code.
        for cell in cells:
            cell.axes["run"] = cell.run
    name = folder.resolve().name
    return Study(name, name, cells=cells)


def _differences(runs: list[_Run]) -> list[str]:
    """The settings that tell apart runs of one model on one data set, or two readings of data.

    A model's settings also differ between data sets, where they were tuned. That makes no axis.
    """

    def differs(key: str, within: list[str]) -> bool:
        seen: dict[str, Any] = {}
        known = [run for run in runs if key != "dataset.checksum" or key in run.settings]
        values = ((repr([*map(x.settings.get, within)]), x.settings.get(key)) for x in known)
        return any(seen.setdefault(group, value) != value for group, value in values)

    keys = dict.fromkeys(key for run in runs for key in run.settings if key != "dataset.checksum")
    axes = [k for k in keys if differs(k, ["dataset", *([] if is_about_data(k) else ["model"])])]
    if differs("dataset.checksum", ["dataset", *filter(is_about_data, axes)]):
        axes.append("dataset.checksum")
    return axes
