"""A cell's score beside its rivals' and the published one, and the verdict on a baseline."""

from dataclasses import dataclass
from typing import Any

from hetlab.studies.record import Published, Table
from hetlab.studies.report import names
from hetlab.studies.report.document import Text
from hetlab.studies.report.results import Entry, Estimate, Results, grouped, is_about_data
from hetlab.studies.report.significance import FEWEST_SEEDS, LEVEL, against, describe, format_p

WORSE = "†"
_SEEDS_FOR_POWER = 5


@dataclass
class Score:
    entry: Entry
    measure: str
    part: str
    estimate: Estimate | None
    published: Published | None
    has_rivals: bool = False
    is_best: bool = False
    p_value: float | None = None
    """Of its gap to the best, corrected. None if either has too few seeds."""

    @classmethod
    def of(cls, results: Results, entry: Entry, measure: str, table: Table) -> "Score":
        part = results.part(table.part)
        published = results.published(entry.axes, measure) if part == "test" else None
        return cls(entry, measure, part, entry.estimate(measure, part, table.trimmed), published)

    @property
    def seeds(self) -> str:
        if self.estimate is None:
            return ""
        done, asked = len(self.entry.runs), self.entry.asked
        return f"{done} of {asked}" if done < asked else str(done)

    def ours(self, with_seeds: bool = False) -> Text:
        if self.estimate is None:
            return Text(absence(self.entry), faint=True)
        text = names.format_measure(self.measure, self.estimate.mean)
        if len(self.estimate.values) > 1:
            text += f" ± {names.format_measure(self.measure, self.estimate.deviation)}"
        if self.p_value is not None and self.p_value < LEVEL:
            text += WORSE
        return Text(f"{text} ({self.seeds})" if with_seeds else text, bold=self.is_best)

    def theirs(self) -> Text:
        if self.published is None:
            return Text()
        whole = self.measure in ("peak_memory_mib", "peak_device_memory_mib", "parameters")
        figures = [x for x in (self.published.value, self.published.deviation) if x is not None]
        return Text(" ± ".join(f"{x:,.0f}" if whole else f"{x:,}" for x in figures), faint=True)

    def record(self) -> dict[str, Any]:
        found, published, scale = self.estimate, self.published, names.scale(self.measure)
        return self.entry.axes | {
            "status": self.entry.status,
            "measure": self.measure,
            "unit": names.unit(self.measure),
            "part": None if self.measure in names.COSTS else self.part,
            "seeds": len(self.entry.runs) if found else 0,
            "trimmed": found and found.trimmed,
            "mean": found and scale * found.mean,
            "deviation": scale * found.deviation if found and len(found.values) > 1 else None,
            "published": published and published.value,
            "published_deviation": published and published.deviation,
            "best": self.is_best if self.has_rivals else None,
            "p_against_best": self.p_value,
            "epoch_ms": self.entry.cell.epoch_ms,
            "reason": self.entry.cell.reason,
        }


def absence(entry: Entry) -> str:
    if entry.counts:
        return "–"
    if entry.status == "not_run" and entry.cell.epoch_ms:
        return f"not run ({names.format_measure('epoch_ms', entry.cell.epoch_ms)} ms/epoch)"
    return entry.status.replace("_", " ")


def rank(scores: list[Score]) -> None:
    """Mark the best of these rivals, and test each other one against it."""
    found = {k: each.estimate for k, each in enumerate(scores) if each.estimate}
    if len(found) < 2:
        return
    choose = min if names.lower_is_better(scores[0].measure) else max
    # Of equal means, the one with most seeds can be tested against most.
    best = choose(sorted(found, key=lambda k: -len(found[k].values)), key=lambda k: found[k].mean)
    p_values = against(best, found)
    for k, estimate in found.items():
        scores[k].has_rivals, scores[k].is_best = True, estimate.ties(found[best])
        scores[k].p_value = p_values.get(k)


def verdicts(results: Results, table: Table) -> list[str]:
    """For each data set, which model is best on validation, and whether it beats the baseline."""
    about_data = list(filter(is_about_data, results.axes))
    found = []
    for place, entries in grouped(results.entries, about_data):
        where = names.place_name(
            {axis: x for axis, x in place.items() if axis == "dataset" or axis in results.varying}
        )
        verdict = _verdict(results, entries, table)
        found.append(f"On {where}, {verdict}" if where else verdict)
    return found


def _verdict(results: Results, entries: list[Entry], table: Table) -> str:
    finished = [entry for entry in entries if entry.counts]
    if not finished:
        return "no model has finished."
    measure = finished[0].main_measure or ""
    spec = Table("scores", part="val", trimmed=table.trimmed)
    scores = [Score.of(results, entry, measure, spec) for entry in finished]
    rank(scores)
    best = next((each for each in scores if each.is_best), scores[0])
    own = [each for each in scores if each.entry.axes.get("model") == table.baseline]
    own.sort(key=_mean, reverse=not names.lower_is_better(measure))
    if own and own[0].is_best:
        best = own[0]

    def name(score: Score) -> str:
        axes = (axis for axis in results.varying if axis != "model" and not is_about_data(axis))
        rest = names.place_name(score.entry.at(axes))
        return f"{score.entry.axes.get('model')}" + (f" ({rest})" if rest else "")

    left = sum(entry.status != "skipped" for entry in entries) - len(finished)
    among = f" among the {len(finished)} of {len(finished) + left} that finished" if left else ""
    direction = "; lower is better" if names.lower_is_better(measure) else ""
    opening = (
        f"{name(best)} is best on validation{among} "
        f"({names.measure_name(measure)} {names.format_measure(measure, _mean(best))}{direction})"
    )
    if not own:
        return f"{opening}. {table.baseline} has no result to compare it with."
    if own[0] is best:
        return f"{opening}: no other model beats it."
    baseline = f"{name(own[0])} ({names.format_measure(measure, _mean(own[0]))})"
    if (p := own[0].p_value) is None:
        return (
            f"{opening}. It is ahead of {baseline}, but there are too few seeds to tell that from "
            f"chance: use runs={FEWEST_SEEDS} or more."
        )
    if p < LEVEL:
        return f"{opening}, and beats {baseline} significantly ({format_p(p)})."
    return f"{opening}, but its lead over {baseline} is not significant ({format_p(p)})."


def _mean(score: Score) -> float:
    assert score.estimate is not None
    return score.estimate.mean


def explanation(scores: list[Score], trimmed: bool) -> list[str]:
    """What the marks of a table of scores mean."""
    compared = [each for each in scores if each.has_rivals]
    notes = ["Bold: the best mean."] if compared else []
    tested = [len(each.entry.runs) for each in compared if each.p_value is not None]
    if tested:
        notes.append(f"{WORSE} Worse than it at p < {LEVEL}, by {describe(trimmed)}.")
    if any(each.p_value is None and not each.is_best for each in compared):
        which = "some" if tested else "the"
        notes.append(f"Too few seeds to test {which} gaps: it takes {FEWEST_SEEDS} on both sides.")
    if tested and min(tested) < _SEEDS_FOR_POWER:
        notes.append(f"With under {_SEEDS_FOR_POWER} seeds, the test misses all but wide gaps.")
    return notes
