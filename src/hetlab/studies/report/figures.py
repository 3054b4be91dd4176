"""Curves, speed against score, and coefficient bars. Each is None while it has nothing to show."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from hetlab.analysis.style import COLOURS
from hetlab.studies.record import Axes, Figure, Table
from hetlab.studies.report import names
from hetlab.studies.report.correlation import correlations
from hetlab.studies.report.document import Picture
from hetlab.studies.report.plotting import legend, panels, picture
from hetlab.studies.report.results import Entry, Results, grouped, is_about_data
from hetlab.studies.report.scores import Score

_RATIO_FOR_LOG_SCALE = 8
_DASHES = ("-", "--", ":", "-.")
_ERROR_BARS = {"elinewidth": 0.8, "ecolor": "#555555"}
_FILLS = ("full", "none", "left", "top")


class _Plot:
    """A figure's scores by panel, and a style for each series."""

    def __init__(self, results: Results, spec: Figure, entries: Sequence[Entry]) -> None:
        self.results, self.spec = results, spec
        apart = [axis for axis in results.axes if axis == spec.panels]
        apart += [x for x in results.varying if is_about_data(x) and x not in (*apart, spec.x)]
        self.series = [x for x in results.axes if x == "model"]
        self.series += [x for x in results.varying if x not in (*apart, spec.x, "model")]
        self.panels = [
            (place, {entry: self._score(entry, own) for entry in own})
            for place, own in grouped(entries, apart)
            if any(entry.counts for entry in own)
        ]
        variants = [place for place, _ in grouped(entries, self.series[1:])]
        self._variants = list(zip(variants, cycle(_DASHES), cycle(_FILLS)))

    def _score(self, entry: Entry, panel: list[Entry]) -> Score:
        measure = self.spec.measure or next(x.main_measure for x in panel if x.counts) or ""
        return Score.of(self.results, entry, measure, Table("scores", trimmed=self.spec.trimmed))

    def style(self, series: Axes) -> dict[str, Any]:
        dashes, fill = next(x[1:] for x in self._variants if x[0].items() <= series.items())
        return names.style(str(series.get("model"))) | {"linestyle": dashes, "fillstyle": fill}

    def y_label(self, scores: dict[Entry, Score]) -> str:
        score = next(iter(scores.values()))
        part = "Test" if score.part == "test" else "Validation"
        return f"{part} {names.with_unit(score.measure)}"

    def caption(self, spread: str) -> str:
        counts = [len(x.runs) for _, scores in self.panels for x in scores if x.counts]
        seeds = " to ".join(map(str, dict.fromkeys((min(counts), max(counts)))))
        if max(counts) == 1:
            return "One seed each."
        trimmed = self.spec.trimmed and max(counts) > 9
        trimming = ", without the top and bottom 10%" if trimmed else ""
        return f"Means of {seeds} seeds{trimming}. {spread} show one standard deviation."


def curves(results: Results, spec: Figure, name: str) -> Picture | None:
    x = spec.x or "depth"
    numbered = [each for each in results.entries if type(each.axes.get(x)) in (int, float)]
    plot = _Plot(results, spec, sorted(numbered, key=lambda each: each.axes[x]))
    if not plot.panels:
        return None
    beside = any(score.published for _, scores in plot.panels for score in scores.values())
    figure, columns = panels(len(plot.panels), 2.0 if beside else 2.3, 1 + beside)
    handles = {}
    for (place, scores), column in zip(plot.panels, columns, strict=True):
        ours, theirs = column[0], column[-1]
        lines = grouped(list(scores), plot.series)
        for order, (series, entries) in enumerate(lines):
            xs, style = [each.axes[x] for each in entries], plot.style(series)
            style["zorder"] = 3 - order / len(lines)
            means, spreads = np.transpose([_point(scores[each]) for each in entries])
            if not np.isnan(means).all():
                (handles[names.place_name(series)],) = ours.plot(xs, means, **style)
                low, high = means - spreads, means + spreads
                ours.fill_between(xs, low, high, color=style["color"], alpha=0.15, linewidth=0)
            if beside:
                printed = [scores[each].published for each in entries]
                (line,) = theirs.plot(xs, [y.value if y else np.nan for y in printed], **style)
                if any(printed):
                    handles.setdefault(names.place_name(series), line)
        if beside:
            theirs.sharey(ours)
            theirs.set_title(f"{names.place_name(place)}, published")
            theirs.autoscale(axis="y")
        ours.set_title(names.place_name(place))
        for axes in column:
            _ticks_at(axes, x, sorted({each.axes[x] for each in scores}))
            axes.grid(axis="y")
        theirs.set_xlabel(names.capitalised(names.axis_name(x)))
    _label_y(plot, columns)
    legend(figure, handles)
    measure = names.measure_name(next(iter(plot.panels[0][1].values())).measure)
    title = spec.title or f"{names.capitalised(measure)} against {names.axis_name(x)}"
    return picture(figure, name, title, plot.caption("Bands"))


def speed(results: Results, spec: Figure, name: str) -> Picture | None:
    plot = _Plot(results, spec, results.entries)
    if not plot.panels:
        return None
    figure, columns = panels(len(plot.panels), 2.4)
    handles = {}
    for (place, scores), (axes,) in zip(plot.panels, columns, strict=True):
        for entry, score in scores.items():
            if score.estimate and (time := entry.estimate("epoch_ms")):
                series = entry.at(plot.series)
                style = plot.style(series) | {"linestyle": "none", "markersize": 5.5}
                bars = axes.errorbar(time.mean, *_point(score), elinewidth=0.8, **style)
                handles[names.place_name(series)] = bars.lines[0]
        axes.set(title=names.place_name(place), xlabel="Time per epoch (ms)")
        axes.margins(0.08)
        axes.grid()
        low, high = axes.dataLim.intervalx
        if high >= _RATIO_FOR_LOG_SCALE * low > 0:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 100 * low else (1,)))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
            axes.xaxis.set_minor_locator(NullLocator())
    _label_y(plot, columns)
    legend(figure, handles)
    title = spec.title or "Score against the time of an epoch"
    caption = f"{plot.caption('Bars')} Times are those of the runs, whatever else the machine did."
    caption = " ".join([caption, *results.measured_on()])
    return picture(figure, name, title, caption) if handles else None


def coefficients(results: Results, spec: Figure, name: str) -> Picture | None:
    table = Table("correlation", measures=[*filter(None, [spec.measure])], trimmed=spec.trimmed)
    found = [each for each in correlations(results, table) if each.pairs]
    if not found:
        return None
    height = 0.7 + 0.25 * max(len(each.pairs) for each in found)
    figure, _ = panels(2, height * len(found))
    figure.clear()
    rows = figure.subplots(len(found), 2, sharey="row", squeeze=False)
    for each, (left, right) in zip(found, rows, strict=True):
        pairs = sorted(each.pairs, key=lambda pair: pair[2].mean)
        scores, places = [score for score, _, _ in pairs], range(len(pairs))
        means, spreads = zip(*map(_point, scores), strict=True)
        weights, weight_spreads = zip(*((x.mean, x.deviation) for _, _, x in pairs), strict=True)
        colour = names.style(str(scores[0].entry.axes.get("model")))["color"]
        printed = [names.format_measure(x.measure, score.mean) for x, score, _ in pairs]
        for axes, values, errors, shade, texts in (
            (left, means, spreads, COLOURS[-1], printed),
            (right, weights, weight_spreads, colour, [f"{weight:.3f}" for weight in weights]),
        ):
            bars = axes.barh(places, values, 0.65, xerr=errors, color=shade, error_kw=_ERROR_BARS)
            axes.bar_label(bars, texts, padding=3)
            axes.margins(x=0.2)
        labels = (names.value_name(names.RELATIONS, x.entry.axes[names.RELATIONS]) for x in scores)
        left.set_yticks(places, labels)
        measure = names.capitalised(names.with_unit(scores[0].measure))
        left.set(xlabel=f"{measure} with the relation alone", title=names.place_name(each.place))
        right.set_xlabel("Coefficient among all relations")
        right.tick_params(left=False)
        if pearson := each.pearson():
            right.set_title(f"Pearson's r = {pearson[0]:.2f}")
    caption = "Means over the seeds, with one standard deviation."
    return picture(figure, name, spec.title or "Relations and their coefficients", caption)


def _point(score: Score) -> tuple[float, float]:
    """The mean and deviation. NaN leaves a gap in a line."""
    if score.estimate is None:
        return np.nan, np.nan
    scale = names.scale(score.measure)
    return scale * score.estimate.mean, scale * score.estimate.deviation


def _ticks_at(axes: Any, axis: str, values: list[float]) -> None:
    if values[-1] >= _RATIO_FOR_LOG_SCALE * values[0] > 0:
        axes.set_xscale("log")
    axes.set_xticks(values, [names.value_name(axis, value) for value in values])
    axes.xaxis.set_minor_locator(NullLocator())


def _label_y(plot: _Plot, columns: list[Any]) -> None:
    """On the left, and wherever the measure changes."""
    before = None
    for (_, scores), column in zip(plot.panels, columns, strict=True):
        label = plot.y_label(scores)
        if label != before or column[0].get_subplotspec().is_first_col():
            for axes in column:
                axes.set_ylabel(label)
        before = label
