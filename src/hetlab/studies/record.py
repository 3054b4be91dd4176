"""study.json: a study's cells, and what its report shows. Every later release must read it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from hetlab.errors import HetlabError
from hetlab.files import atomic_path

FORMAT_VERSION = 1
FILE_NAME = "study.json"

Axes = dict[str, Any]
"""A place in a grid, by the keys of the command line: `model`, `dataset`, `depth`, `aggregator`,
`dataset.label_fraction`, `dataset.relations` (None for all), or any other setting."""

Status = Literal["pending", "done", "failed", "skipped", "not_run"]
"""`skipped`: there is no such combination. `not_run`: it would pass the time limit."""


@dataclass
class Cell:
    axes: Axes
    run: str | None = None
    """Its run's folder, relative to the study's. It may hold more seeds than the cell's."""
    seeds: list[int] = field(default_factory=list)
    """Those asked for. Unless the cell is done, its run may lack some of them, or not exist."""
    status: Status = "pending"
    reason: str | None = None
    """Why it is not done, or what else a reader of its figures must know."""
    peak_memory_mib: float | None = None
    """Of the process that trained it, and nothing else."""
    epoch_ms: float | None = None
    """The median, of a training step with its evaluation pass."""
    overrides: list[str] = field(default_factory=list)
    """With these, `hetlab train` trains the same model."""
    device: str | None = None
    """The name of the card, or `cpu`."""
    peak_device_memory_mib: float | None = None
    """Of its tensors on the card."""


@dataclass(frozen=True)
class Published:
    """A paper's figure, for the cells that agree with `axes`. Without axes, it is the study's."""

    axes: Axes
    measure: str
    """A score of result.json, `epoch_ms`, `peak_memory_mib`, `silhouette` or `pearson_r`."""
    value: float
    """Scores are in percent, as printed."""
    deviation: float | None = None


@dataclass(frozen=True)
class Table:
    kind: Literal["scores", "efficiency", "correlation"]
    """`scores`: the mean and deviation of `measures`.
    `efficiency`: `measures` are among `epoch_ms`, `peak_memory_mib`, `peak_device_memory_mib`
    and `parameters`.
    `correlation`: the score with each value of `dataset.relations` alone, against the coefficient
    that the cell with all relations gives to the relations of that run; and Pearson's r."""
    title: str = ""
    rows: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    """Axes. Any other axis that varies belongs with the rows."""
    measures: list[str] = field(default_factory=list)
    """Empty: the score that chose the epoch."""
    part: Literal["val", "test"] = "test"
    trimmed: bool = False
    """Whether the top and bottom 10% of seeds are left out."""
    baseline: str | None = None
    """With a model's name: say which model is best on validation, and whether it beats this one."""


@dataclass(frozen=True)
class Figure:
    kind: Literal["curves", "speed", "coefficients", "embeddings"]
    """`curves`: `measure` against the axis `x`, a line for each model.
    `speed`: `measure` against `epoch_ms`, a point for each model.
    `coefficients`: the correlation table as bars.
    `embeddings`: a t-SNE map with its silhouette for each cell."""
    title: str = ""
    x: str | None = None
    panels: str | None = "dataset"
    """The axis with a panel for each value."""
    measure: str | None = None
    trimmed: bool = False


@dataclass
class Study:
    name: str
    title: str
    tables: list[Table] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    """A plain sweep names no tables or figures, and leaves the choice to the report."""
    source: str | None = None
    """Where the published figures come from."""
    published: list[Published] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    """The overrides from the command line that all cells were trained with."""
    cells: list[Cell] = field(default_factory=list)
    """In the order of the grid. All have the same axes."""

    def save(self, folder: Path) -> None:
        stored = {"format_version": FORMAT_VERSION, **asdict(self)}
        with atomic_path(folder / FILE_NAME) as scratch:
            scratch.write_text(json.dumps(stored, indent=1) + "\n", "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Study":
        path = folder / FILE_NAME
        try:
            stored = json.loads(path.read_text("utf-8"))
            if stored["format_version"] > FORMAT_VERSION:
                raise HetlabError(
                    f"{path} has format version {stored['format_version']}, and this hetlab reads "
                    f"up to {FORMAT_VERSION}. Upgrade hetlab to open it."
                )
            return TypeAdapter(cls).validate_python(stored)
        except (ValueError, LookupError, TypeError) as error:
            raise HetlabError(f"{path} is damaged, or was not written by hetlab.") from error
