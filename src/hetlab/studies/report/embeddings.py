"""Embedding maps and silhouettes: the only part of a report that opens checkpoints."""

from collections.abc import Iterator
from statistics import fmean

from matplotlib.lines import Line2D
from sklearn.metrics import silhouette_score
from torch import Tensor

from hetlab.analysis.figures import draw_map, sample
from hetlab.analysis.predictor import Predictor
from hetlab.analysis.style import COLOURS
from hetlab.graph import Split
from hetlab.studies.record import Figure
from hetlab.studies.report import names
from hetlab.studies.report.document import Picture
from hetlab.studies.report.plotting import legend, panels, picture
from hetlab.studies.report.results import Entry, Results, RunOpener, grouped, is_about_data
from hetlab.tasks.classification import Classification

_MAP_POINTS, _SILHOUETTE_POINTS = 1000, 5000


class Embeddings:
    """Of the test nodes or, without any, the validation nodes."""

    def __init__(self, results: Results, open_run: RunOpener) -> None:
        self.results, self._open_run = results, open_run
        self.entries = [entry for entry in results.entries if entry.counts]
        self._part = Split.TEST if results.part() == "test" else Split.VAL

    def add_silhouettes(self) -> None:
        for entry in self.entries:
            values = (self._silhouette(each) for each in self._predictors(entry))
            entry.computed["silhouette"] = [value for value in values if value is not None]

    def maps(self, spec: Figure, name: str) -> list[Picture]:
        """A picture for each data set, since each has classes of its own."""
        groups = grouped(self.entries, filter(is_about_data, self.results.varying))
        return [
            self._map(
                entries, spec, name + f"_{number}" * (len(groups) > 1), names.place_name(place)
            )
            for number, (place, entries) in enumerate(groups, 1)
        ]

    def _map(self, entries: list[Entry], spec: Figure, name: str, place: str) -> Picture:
        figure, columns = panels(len(entries), 1.9 if len(entries) > 2 else 2.8)
        shown = [x for x in self.results.varying if not is_about_data(x)] or ["model"]
        classes: list[str] = []
        for entry, (axes,) in zip(entries, columns, strict=True):
            predictor = next(self._predictors(entry))
            nodes = self._nodes(predictor, _MAP_POINTS)
            classes = draw_map(axes, predictor, nodes, size=4, iterations=600) or classes
            values = entry.computed.get("silhouette")
            silhouette = f"\nsilhouette {fmean(values):.3f}" if values else ""
            axes.set_title(names.place_name(entry.at(shown)) + silhouette)
        dots = (Line2D([], [], color=colour, marker="o", linestyle="none") for colour in COLOURS)
        labels = (f"class {each}" if each.isdecimal() else each for each in classes)
        legend(figure, dict(zip(labels, dots, strict=False)))
        caption = (
            f"t-SNE of {len(nodes):,} {'test' if self._part == Split.TEST else 'validation'} nodes "
            "in each model's first seed, coloured by their true labels. A silhouette is the mean "
            "over the seeds, taken before t-SNE."
        )
        title = spec.title or "Embedding maps"
        return picture(figure, name, f"{title}: {place}" if place else title, caption)

    def _predictors(self, entry: Entry) -> Iterator[Predictor]:
        """One for each of the entry's own seeds."""
        for folder in dict.fromkeys(run["folder"] for run in entry.runs):
            whole, own = self._open_run(folder), {run["seed"] for run in entry.runs}
            yield from (whole.only(k) for k, seed in enumerate(whole.seeds) if seed.seed in own)

    def _nodes(self, predictor: Predictor, limit: int) -> Tensor:
        nodes = predictor.labelled_nodes(0, self._part)
        return nodes[sample(len(nodes), limit)]

    def _silhouette(self, predictor: Predictor) -> float | None:
        """Euclidean. A regression has no classes, and so no silhouette."""
        if not isinstance(predictor.task, Classification):
            return None
        nodes = self._nodes(predictor, _SILHOUETTE_POINTS)
        labels = predictor.task.one_class_each(predictor.examples.labels[nodes])
        if not 1 < len(labels.unique()) < len(nodes):
            return None
        return float(silhouette_score(predictor.embed()[nodes].numpy(), labels.numpy()))
