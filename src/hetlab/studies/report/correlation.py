"""The score with each relation alone, against the coefficient that it gets among all."""

from dataclasses import dataclass
from statistics import fmean

from hetlab.studies.record import Axes, Table
from hetlab.studies.report import names
from hetlab.studies.report.document import Heading, Sheet, Tabulation, Text
from hetlab.studies.report.names import RELATIONS
from hetlab.studies.report.results import Entry, Estimate, Results, grouped
from hetlab.studies.report.scores import Score
from hetlab.studies.report.significance import format_p
from hetlab.studies.report.tables import summary

_FEWEST_RELATIONS = 3
_COEFFICIENT = (
    "A coefficient is that of the model with all relations: the sum over a relation and its "
    "reverse, averaged over the layers."
)


@dataclass(frozen=True)
class Correlation:
    place: Axes
    whole: Score | None
    alone: list[tuple[Score, Estimate | None]]
    """Each with its coefficient."""

    @property
    def pairs(self) -> list[tuple[Score, Estimate, Estimate]]:
        return [(x, x.estimate, weight) for x, weight in self.alone if x.estimate and weight]

    def pearson(self) -> tuple[float, float] | None:
        """r and its two-sided p-value, unless the points are too few or one side is constant."""
        from scipy.stats import pearsonr

        sides = [x.mean for _, x, _ in self.pairs], [x.mean for _, _, x in self.pairs]
        if len(self.pairs) < _FEWEST_RELATIONS or any(len(set(side)) == 1 for side in sides):
            return None
        r, p = pearsonr(*sides)
        return float(r), float(p)


def correlations(results: Results, table: Table) -> list[Correlation]:
    found = []
    others = [axis for axis in results.varying if axis != RELATIONS]
    for place, entries in grouped(results.entries, others):
        measures = [*table.measures, *(x.main_measure for x in entries), "accuracy"]
        scores = [Score.of(results, x, next(filter(None, measures)), table) for x in entries]
        whole = next((x for x in scores if x.entry.axes.get(RELATIONS) is None), None)
        alone = [
            (x, _coefficient(x.entry, whole.entry) if whole else None)
            for x in scores
            if x is not whole
        ]
        found.append(Correlation(place, whole, alone))
    return found


def _coefficient(alone: Entry, whole: Entry) -> Estimate | None:
    if not (whole.counts and all(run["relation_weights"] for run in whole.runs)):
        return None
    given = alone.axes[RELATIONS]
    # The run knows a reverse of any name, but has no weight for what cannot reach the target.
    own = {x for run in alone.runs for stage in run["relation_weights"].values() for x in stage}
    marks = [
        f" -[{prefix}{name}]-> "
        for name in (given if isinstance(given, list) else [given])
        for prefix in ("", "rev_")
    ]

    def share(stage: dict[str, float]) -> float:
        return sum(
            x for label, x in stage.items() if label in own or any(m in label for m in marks)
        )

    return Estimate([fmean(map(share, run["relation_weights"].values())) for run in whole.runs])


def tabulate_correlation(results: Results, table: Table, name: str) -> Tabulation:
    tabulation = Tabulation(name, [], [])
    found = correlations(results, table)
    for number, each in enumerate(found, 1):
        lines = [*each.alone, *([(each.whole, None)] if each.whole else [])]
        pearson = each.pearson()
        tabulation.findings.append(_finding(results, each, lines[0][0].measure))
        tabulation.sheets.append(_sheet(each, lines, table, name + f"_{number}" * (len(found) > 1)))
        tabulation.records += [
            score.record() | {"coefficient": x and x.mean, "pearson_r": pearson and pearson[0]}
            for score, x in lines
        ]
    return tabulation


def _sheet(
    correlation: Correlation, lines: list[tuple[Score, Estimate | None]], table: Table, name: str
) -> Sheet:
    measure = names.with_unit(lines[0][0].measure)
    rows = [
        [
            Text(names.value_name(RELATIONS, score.entry.axes.get(RELATIONS))),
            Text(score.seeds),
            score.ours(),
            Text(f"{weight.mean:.3f} ± {weight.deviation:.3f}" if weight else ""),
        ]
        for score, weight in lines
    ]
    title = table.title or f"{names.capitalised(measure)} with each relation alone"
    title += f": {names.place_name(correlation.place)}" if correlation.place else ""
    headings = [*map(Heading, ("relations", "seeds", measure, "coefficient"))]
    notes = [summary([score for score, _ in lines], table.trimmed), _COEFFICIENT]
    return Sheet(name, title, headings, rows, 1, notes)


def _finding(results: Results, correlation: Correlation, measure: str) -> str:
    where = f" for {names.place_name(correlation.place)}" if correlation.place else ""
    subject = f"Pearson's r between {names.measure_name(measure)} and coefficient{where}"
    if (pearson := correlation.pearson()) is None:
        text = f"{subject} is not defined: it takes {_FEWEST_RELATIONS} relations that differ."
    else:
        r, p = pearson
        text = f"{subject} is {r:.2f} over {len(correlation.pairs)} relations ({format_p(p)})."
    shared = results.entries[0].axes | correlation.place
    published = results.published(shared, "pearson_r")
    return text + (f" Published: {published.value}." if published else "")
