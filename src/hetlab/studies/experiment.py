"""An experiment's file: a grid, its settings, what its report shows, and the published figures."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import yaml
from annotated_types import MinLen
from omegaconf import OmegaConf
from pydantic import BaseModel, ValidationError

from hetlab.errors import HetlabError, unknown
from hetlab.studies.record import Axes, Figure, Published, Study, Table

Grid = dict[str, Annotated[list[Any], MinLen(1)]]


class Case(BaseModel, extra="forbid"):
    """What is special about the cells whose axes have one of these values."""

    where: Grid
    settings: dict[str, Any] = {}
    skip: str | None = None

    def covers(self, axes: Axes) -> bool:
        return all(axes.get(axis) in values for axis, values in self.where.items())


class Paper(BaseModel, extra="forbid"):
    source: str
    axes: list[str] = []
    values: dict[str, Any]
    """By measure, then by each axis in turn: a number, or [mean, deviation]."""

    def figures(self) -> Iterator[Published]:
        for measure, nested in self.values.items():
            yield from self._below({}, measure, nested)

    def _below(self, axes: Axes, measure: str, nested: Any) -> Iterator[Published]:
        if len(axes) == len(self.axes):
            numbers = nested if isinstance(nested, list) else [nested]
            yield Published(axes, measure, *map(float, numbers))
            return
        for value, inner in nested.items():
            yield from self._below(axes | {self.axes[len(axes)]: value}, measure, inner)


class Experiment(BaseModel, extra="forbid"):
    title: str
    grid: Grid
    settings: dict[str, Any] = {}
    cases: list[Case] = []
    timed: bool = False
    """Whether its jobs run one at a time, and share their runs with no other experiment."""
    tables: list[Table] = []
    figures: list[Figure] = []
    published: Paper | None = None

    def axes_shown(self) -> set[str]:
        shown = [axis for table in self.tables for axis in (*table.rows, *table.columns)]
        drawn = [axis for figure in self.figures for axis in (figure.x, figure.panels) if axis]
        return {*shown, *drawn, *(self.published.axes if self.published else ())}

    def study(self, name: str, settings: list[str]) -> Study:
        paper = self.published
        source, figures = (paper.source, list(paper.figures())) if paper else (None, [])
        return Study(name, self.title, self.tables, self.figures, source, figures, settings)


def load_experiment(name: str, config_folders: Sequence[Path]) -> Experiment:
    files = {path.stem: path for conf in config_folders for path in conf.glob("experiment/*.yaml")}
    if name not in files:
        raise unknown("experiment", name, sorted(files))
    path = files[name]
    try:
        # OmegaConf reads 1e-3 as a number, as the command line does.
        content = OmegaConf.load(path)
        if "grid" not in content and ("defaults" in content or b"@package" in path.read_bytes()):
            raise HetlabError(
                f"{path} is a Hydra config, but experiment/ holds grids with a title. "
                f"Move it to a group of your own, as preset/{path.name}, and add +preset={name}."
            )
        experiment = Experiment.model_validate(OmegaConf.to_container(content))
    except ValidationError as error:
        mistake = error.errors()[0]
        key = ".".join(map(str, mistake["loc"]))
        raise HetlabError(f"{path}: {key}: {mistake['msg']}.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise HetlabError(f"{path} is not valid YAML: {error}") from error
    try:
        experiment.study(name, [])
    except (AttributeError, TypeError, ValueError) as error:
        raise HetlabError(
            f"{path}: published.values must give, by measure and then by each of published.axes, "
            "a number or [mean, deviation]."
        ) from error
    for case in experiment.cases:
        for axis in case.where.keys() - experiment.grid.keys():
            raise unknown(f"axis in the cases of {path}:", axis, experiment.grid)
    return experiment
