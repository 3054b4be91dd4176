"""From a command line to studies whose cells have axes and overrides. Imports no torch."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import metadata
from itertools import product
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from hetlab.config.checking import check_value
from hetlab.config.compose import CONF, compose, compose_config, explaining_mistakes, search_path
from hetlab.errors import HetlabError, NoSuchCombination, unknown
from hetlab.settings import BESIDE_TRAINING, Positive
from hetlab.studies.choices import AXIS_OF, Choices, add_choices, grid_choices, parse, typed_choices
from hetlab.studies.experiment import Experiment, load_experiment
from hetlab.studies.record import Cell, Study

_ALWAYS_AXES = ("model", "dataset")
OWN_IN_PLAIN_SWEEPS = ("seed", "logger")
"""There, a run's folder holds the seeds of its own job, and each has been logged as asked."""


@dataclass
class Request:
    """One study, with the cells that this command asks for."""

    study: Study
    folder: Path
    store: Path | None
    """Where runs are shared. A plain sweep has none, and keeps its runs in its folder."""
    experiment: Experiment
    fixed: dict[str, str]
    """The command's overrides that are no axes, by key."""


@dataclass
class Command:
    """The arguments of `hetlab train -m`."""

    arguments: Sequence[str]
    config_folder: Path | None = None
    _composed: dict[tuple[str, ...], dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._search = search_path(self.config_folder)
        self.choices: Choices = {}
        self.for_hydra: list[str] = []
        for_study = []
        for override in parse(self.arguments):
            if override.is_hydra_override():
                self.for_hydra.append(str(override.input_line))
            elif override.key_or_group.startswith("study."):
                for_study.append(str(override.input_line))
            else:
                add_choices(self.choices, override)
        self.experiments = [str(name) for name, _ in self.choices.pop("experiment", [])]
        if any(each.startswith("hydra.run.dir=") for each in self.for_hydra):
            raise HetlabError("hydra.run.dir is for one run. A sweep takes hydra.sweep.dir.")
        _check_launcher_is_installed(self.for_hydra)
        config = self._hydra_config(for_study)
        sweeper = config.hydra.sweeper
        if not sweeper._target_.endswith(".BasicSweeper") or sweeper.params:
            raise HetlabError("A sweep is a grid of overrides. To search, use `hetlab tune`.")
        self.root = Path(str(config.study.root)).expanduser()
        self.time_limit: float | None = config.study.time_limit
        check_value("study.time_limit", self.time_limit, Positive | None)
        self.has_launcher = not config.hydra.launcher._target_.endswith(".BasicLauncher")

    def settings(self, overrides: Sequence[str]) -> dict[str, Any]:
        if (key := tuple(overrides)) not in self._composed:
            self._composed[key] = compose([*self._search, *overrides])
        return self._composed[key]

    def subfolder(self, cell: Cell, number: int) -> str:
        """Hydra's name for a job of a plain sweep."""
        with explaining_mistakes(cell.overrides):
            config = self._hydra_config(cell.overrides)
            config.hydra.job.num = config.hydra.job.id = number
            return str(config.hydra.sweep.subdir)

    def requests(self) -> list[Request]:
        folders = [CONF, *filter(None, [self.config_folder])]
        if not self.experiments:
            return [self._request(None, Experiment(title="Sweep", grid={}))]
        names = dict.fromkeys(self.experiments)
        return [self._request(name, load_experiment(name, folders)) for name in names]

    def as_today(self, earlier: Cell, request: Request) -> Cell:
        """Another command's cell, with the settings that this one would give it."""
        choices = typed_choices(earlier.overrides)
        place = {axis: choices[axis][0] for axis in earlier.axes if axis in choices}
        return self._cell(request.experiment, place, request.fixed)

    def _request(self, name: str | None, experiment: Experiment) -> Request:
        if experiment.timed and self.has_launcher:
            raise HetlabError(f"{name} times one job at a time, here. Leave out hydra/launcher.")
        grid = grid_choices(experiment.grid)
        swept = {axis for axis, values in self.choices.items() if len(values) > 1}
        axes = {*grid, *swept, *_ALWAYS_AXES}
        grid |= {axis: values for axis, values in self.choices.items() if axis in axes}
        fixed = {key: values[0][1] for key, values in self.choices.items() if key not in axes}
        free = [key for key in BESIDE_TRAINING if name or key not in OWN_IN_PLAIN_SWEEPS]
        deciding = sorted(text for key, text in fixed.items() if key.split(".")[0] not in free)

        for axis in sorted(experiment.axes_shown() - axes):
            raise unknown(f"axis in the tables or figures of {name}:", axis, sorted(axes))
        study = experiment.study(name or "sweep", deciding)
        study.cells = [
            self._cell(experiment, dict(zip(grid, chosen, strict=True)), fixed)
            for chosen in product(*grid.values())
        ]
        live = [cell for cell in study.cells if cell.status != "skipped"]
        if not live:
            raise HetlabError(study.cells[0].reason)
        for cell in study.cells:
            named = {axis: self.settings(live[0].overrides)[axis]["name"] for axis in _ALWAYS_AXES}
            cell.axes = named | cell.axes

        with explaining_mistakes(live[0].overrides):
            given = self._hydra_config(live[0].overrides).hydra.sweep.dir
        if given:
            folder = Path(str(given)).expanduser() / (study.name if self.experiments[1:] else "")
        elif name is None:
            texts = sorted(text for values in grid.values() for _, text in values)
            folder = Path("outputs", f"{_short_digest([*deciding, *texts])}_sweep")
        else:
            unlike = [*deciding, *sorted(swept - {*grid_choices(experiment.grid), *_ALWAYS_AXES})]
            folder = self.root / (f"{name}_{_short_digest(unlike)}" if unlike else name)
        return Request(study, folder, self.root / "runs" if name else None, experiment, fixed)

    def _cell(
        self, experiment: Experiment, place: dict[str, tuple[Any, str]], fixed: dict[str, str]
    ) -> Cell:
        cell = Cell({axis: value for axis, (value, _) in place.items()})
        synonyms = {key: cell.axes.get(axis) for key, axis in AXIS_OF.items()}
        cases = [case for case in experiment.cases if case.covers(cell.axes | synonyms)]
        own = experiment.settings | {k: v for case in cases for k, v in case.settings.items()}
        texts = {key: each[0][1] for key, each in grid_choices({k: [own[k]] for k in own}).items()}
        texts |= {axis: text for axis, (_, text) in place.items()} | fixed
        cell.overrides = list(texts.values())
        cell.reason = next((case.skip for case in cases if case.skip), None)
        try:
            if not cell.reason:
                self.settings(cell.overrides)
        except NoSuchCombination as error:
            cell.reason = str(error)
        cell.status = "skipped" if cell.reason else "pending"
        return cell

    def _hydra_config(self, overrides: Sequence[str]) -> DictConfig:
        with explaining_mistakes(overrides):
            return compose_config([*self._search, *self.for_hydra, *overrides], with_hydra=True)


def _check_launcher_is_installed(for_hydra: Sequence[str]) -> None:
    for extra in ("joblib", "ray", "submitit"):
        if any(each.startswith(f"hydra/launcher={extra}") for each in for_hydra):
            try:
                metadata.version(f"hydra-{extra}-launcher")
            except metadata.PackageNotFoundError as error:
                raise HetlabError(
                    f"This launcher is not installed. In hetlab's folder: pip install '.[{extra}]'"
                ) from error


def _short_digest(texts: list[str]) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:8]
