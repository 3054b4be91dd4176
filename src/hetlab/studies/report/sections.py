"""From a study to the tables and figures of its report."""

import logging
import re
from collections import Counter
from collections.abc import Callable

from hetlab.errors import HetlabError
from hetlab.studies.record import Figure, Table
from hetlab.studies.report import names
from hetlab.studies.report.correlation import tabulate_correlation
from hetlab.studies.report.document import Section
from hetlab.studies.report.results import Results, RunOpener, is_about_data
from hetlab.studies.report.tables import tabulate

log = logging.getLogger(__name__)

_BASELINE = "mlp"
_MOST_CELLS_NAMED = 6

Namer = Callable[[str], str]


def file_names() -> Namer:
    """Gives names that are safe in a path, a link and LaTeX, and never the same one twice."""
    uses: Counter[str] = Counter()

    def name(wanted: str) -> str:
        safe = re.sub(r"[^a-z0-9]+", "_", wanted.lower()).strip("_")[-100:] or "study"
        uses[safe] += 1
        return safe if uses[safe] == 1 else f"{safe}-{uses[safe]}"

    return name


def section_of(results: Results, namer: Namer, open_run: RunOpener) -> Section:
    study = results.study
    section = Section(namer(study.name), study.title, _notes(results), remarks=_remarks(results))
    section.remarks += _unmeasured(results)
    if not results.entries:
        return section
    tables, figures = study.tables, study.figures
    if not (tables or figures):
        tables, figures = _usual_tables(results), _usual_figures(results)

    def name(kind: str) -> str:
        return namer(f"{section.name}_{kind}")

    for figure in figures:
        for alike in results.by_device() if figure.kind == "speed" else [results]:
            _draw(section, alike, figure, name(figure.kind), open_run)
    if any(entry.computed for entry in results.entries):
        tables = [*tables, Table("scores", "", ["model"], ["dataset"], ["silhouette"])]
    for table in tables:
        make = tabulate_correlation if table.kind == "correlation" else tabulate
        kind = "silhouette" if table.measures == ["silhouette"] else table.kind
        for alike in results.by_device() if table.kind == "efficiency" else [results]:
            section.tabulations.append(
                make(alike, table, name("validation" if table.part == "val" else kind))
            )
    return section


def _draw(
    section: Section, results: Results, figure: Figure, name: str, open_run: RunOpener
) -> None:
    from hetlab.studies.report import figures, plotting

    with plotting.paper_style():
        if figure.kind != "embeddings":
            section.pictures += filter(None, [getattr(figures, figure.kind)(results, figure, name)])
            return
        from hetlab.studies.report.embeddings import Embeddings

        try:
            embeddings = Embeddings(results, open_run)
            embeddings.add_silhouettes()
            section.pictures += embeddings.maps(figure, name)
        except (HetlabError, OSError) as error:  # The tables need neither data nor checkpoints.
            section.remarks.append(f"The embedding maps are left out. {error}")
            log.warning(section.remarks[-1])


def _usual_tables(results: Results) -> list[Table]:
    """For a plain sweep, or a folder of runs."""
    rows = [axis for axis in ("model",) if axis in results.axes]
    across = [x for x in results.axes if x == "dataset"]
    across += [x for x in results.varying if is_about_data(x) and x != "dataset"]
    measures = []
    if not any(map(is_about_data, results.varying)):
        measures = [*{x: 0 for entry in results.entries for run in entry.runs for x in run["val"]}]
    models = {entry.axes.get("model") for entry in results.entries}
    baseline = _BASELINE if len(models) > 1 and _BASELINE in models else None
    tables = [Table("scores", "", rows, across, measures, baseline=baseline)]
    if results.part() == "test":
        tables.append(Table("scores", "", rows, across, measures, part="val"))
    if any(entry.counts for entry in results.entries):
        tables.append(Table("efficiency", "", rows, across))
    return tables


def _usual_figures(results: Results) -> list[Figure]:
    along = [axis for axis in ("depth", names.LABEL_FRACTION) if axis in results.varying]
    curves = [Figure("curves", x=axis) for axis in along]
    return curves or [Figure("speed")] * ("model" in results.varying)


def _notes(results: Results) -> list[str]:
    study = results.study
    notes = [f"Trained with {' '.join(study.settings)}."] if study.settings else []
    if study.source and study.published:
        notes.append(f"Published figures: {study.source.rstrip('.')}.")
    return notes


def _remarks(results: Results) -> list[str]:
    """Cells with the same status for the same reason share a line."""
    cells: dict[tuple[str, str], list[str]] = {}
    for entry in results.entries:
        reason = "Its result.json is gone." if entry.status == "missing" else entry.cell.reason
        if entry.status != "done" or reason:
            place = names.place_name(entry.at(results.varying or results.axes))
            cells.setdefault((entry.status, reason or ""), []).append(place)
    remarks = []
    for (status, reason), places in cells.items():
        more = len(places) - _MOST_CELLS_NAMED
        listed = "; ".join(places[:_MOST_CELLS_NAMED]) + (f"; and {more} more" if more > 0 else "")
        heading = "Note" if status == "done" else names.capitalised(status.replace("_", " "))
        remarks.append(f"{heading}: {listed}. {reason}".strip())
    return remarks


def _unmeasured(results: Results) -> list[str]:
    """As with a mistyped score, or accuracy in a regression."""
    study, runs = results.study, (run for entry in results.entries for run in entry.runs)
    scores = dict.fromkeys(name for run in runs for name in run["val"])
    named = [x for table in study.tables for x in table.measures]
    named += filter(None, (figure.measure for figure in study.figures))
    known = [*scores, *names.COSTS, "silhouette"]
    return [
        f"No run has the score {name}. Theirs are {', '.join(scores)}."
        for name in dict.fromkeys(named)
        if scores and name not in known
    ]
