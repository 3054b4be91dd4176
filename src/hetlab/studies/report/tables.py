"""Tables of scores and of costs."""

from dataclasses import dataclass

from hetlab.studies.record import Axes, Table
from hetlab.studies.report import names
from hetlab.studies.report.document import Heading, Sheet, Tabulation, Text
from hetlab.studies.report.results import Entry, Results, grouped, is_about_data
from hetlab.studies.report.scores import Score, explanation, rank, verdicts

_MOST_COLUMNS = 8


@dataclass(frozen=True)
class _Column:
    place: Axes
    measure: str
    scores: dict[Entry, Score]

    @property
    def has_published(self) -> bool:
        return any(score.published for score in self.scores.values())


def tabulate(results: Results, table: Table, name: str) -> Tabulation:
    across = [axis for axis in table.columns if axis in results.axes]
    down = [axis for axis in table.rows if axis in results.axes]
    down += [axis for axis in results.varying if axis not in (*across, *down)]
    columns = [
        _Column(place, measure, {x: Score.of(results, x, measure, table) for x in entries})
        for place, entries in grouped(results.entries, across)
        for measure in table.measures or _usual_measures(table, entries, results)
    ]
    scores = [score for column in columns for score in column.scores.values()]
    measures = list(dict.fromkeys(column.measure for column in columns))
    if table.kind == "scores":
        apart = [*filter(is_about_data, results.axes), *(x for x in across if x != "model")]
        for _, rivals in grouped(results.entries, apart):
            for measure in measures:
                rank([x for x in scores if x.entry in rivals and x.measure == measure])

    if sum(1 + column.has_published for column in columns) <= _MOST_COLUMNS or len(measures) == 1:
        sheets = [_sheet(results, table, name, down, columns)]
    else:
        sheets = [
            _sheet(results, table, f"{name}_{x}", down, [c for c in columns if c.measure == x])
            for x in measures
        ]
    findings = verdicts(results, table) if table.baseline else []
    return Tabulation(name, sheets, [score.record() for score in scores], findings)


def _usual_measures(table: Table, entries: list[Entry], results: Results) -> list[str]:
    if table.kind == "efficiency":
        return [x for x in names.COSTS if any(each.estimate(x) for each in results.entries)]
    for among in (entries, results.entries):
        if found := [each.main_measure for each in among if each.main_measure]:
            return list(dict.fromkeys(found))
    return ["macro_f1"]


def _sheet(
    results: Results, table: Table, name: str, down: list[str], columns: list[_Column]
) -> Sheet:
    measures = list(dict.fromkeys(column.measure for column in columns))
    scores = [score for column in columns for score in column.scores.values()]
    rows = [
        (place, [next((c.scores[x] for x in entries if x in c.scores), None) for c in columns])
        for place, entries in _in_blocks(results.entries, down)
    ]
    seeds = [{score.seeds for score in row if score and score.seeds} for _, row in rows]
    in_cells = table.kind == "scores" and any(len(each) > 1 for each in seeds)
    in_column = table.kind == "scores" and not in_cells

    headings = [Heading(names.axis_name(axis)) for axis in down] + [Heading("seeds")] * in_column
    beside = any(column.has_published for column in columns)
    for column in columns:
        place = names.place_name(column.place)
        if len(measures) > 1 or not place:
            headings.append(Heading(names.with_unit(column.measure), place))
        else:
            headings.append(Heading("ours", place) if beside else Heading(place))
        headings += [Heading("published", place)] * column.has_published
    cells = []
    for (labels, row), counts in zip(rows, seeds, strict=True):
        line = [Text(names.value_name(axis, value)) for axis, value in labels.items()]
        line += [Text("".join(counts))] * in_column
        for column, score in zip(columns, row, strict=True):
            line.append(score.ours(in_cells) if score else Text())
            line += [score.theirs() if score else Text()] * column.has_published
        cells.append(line)

    if table.kind == "scores":
        notes = [summary(scores, table.trimmed, in_cells), *explanation(scores, table.trimmed)]
    else:
        notes = _cost_notes(results, measures)
    return Sheet(name, _title(results, table, measures), headings, cells, len(down), notes)


def _in_blocks(entries: list[Entry], axes: list[str]) -> list[tuple[Axes, list[Entry]]]:
    """Grouped by the first axis, within that by the second, and so on."""
    if not axes:
        return [({}, entries)]
    return [
        (outer | inner, found)
        for outer, block in grouped(entries, axes[:1])
        for inner, found in _in_blocks(block, axes[1:])
    ]


def _title(results: Results, table: Table, measures: list[str]) -> str:
    what = " and ".join(map(names.with_unit, measures))
    if len(measures) > 2:
        what = "scores" if table.kind == "scores" else "costs"
    if table.kind == "scores":
        part = "Test" if results.part(table.part) == "test" else "Validation"
        return f"{part} {what}" if table.title in ("", part) else f"{table.title}: {what}"
    if table.title.lower() in ("", what):
        return names.capitalised(what)
    return f"{table.title}: {what}"


def summary(scores: list[Score], trimmed: bool, seeds_in_cells: bool = False) -> str:
    most = max((len(each.estimate.values) for each in scores if each.estimate), default=0)
    text = "Mean ± standard deviation over the seeds" if most != 1 else "One seed each"
    text += ", whose number is in brackets." if seeds_in_cells else "."
    if trimmed and most >= 10:
        text += " The top and bottom 10% of seeds are left out (none below 10 seeds)."
    lower = dict.fromkeys(x.measure for x in scores if names.lower_is_better(x.measure))
    if lower:
        text += f" Lower is better for {' and '.join(map(names.measure_name, lower))}."
    return text


def _cost_notes(results: Results, measures: list[str]) -> list[str]:
    notes = []
    if "epoch_ms" in measures:
        timed = all(entry.cell.epoch_ms for entry in results.entries if entry.counts)
        how = "The median" if timed else "The median or, where none was recorded, the mean time"
        notes.append(f"{how} of a training step with its evaluation pass.")
    if "peak_memory_mib" in measures:
        notes.append("Memory is that of the whole process, with its libraries and the data.")
    if "peak_device_memory_mib" in measures:
        notes.append("GPU memory is that of the run's tensors.")
    return notes + results.measured_on()
