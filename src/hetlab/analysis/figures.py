"""The report's figures, as SVG data addresses. Users' text is left to the page around them."""

import csv
import io
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

from hetlab.analysis.predictor import Predictor
from hetlab.analysis.saved import SavedRun
from hetlab.analysis.scores import largest_classes
from hetlab.analysis.style import COLOURS, data_address
from hetlab.tasks.classification import Classification

_CURVE_SEEDS = 10
_SCATTER_POINTS = 1500
_FEWEST_POINTS = 10


def curves(saved: SavedRun, monitor: str) -> str | None:
    figure, (loss, score) = _figure(9, 3, panels=2)
    seeds = [seed for seed in saved.seeds if saved.folder.curves(seed.seed).exists()]
    for seed in seeds[:_CURVE_SEEDS]:
        with saved.folder.curves(seed.seed).open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        style = {"linewidth": 1.2, "alpha": 1 if len(seeds) == 1 else 0.5}
        for axes, key, colour in (
            (loss, "train_loss", COLOURS[1]),
            (loss, "val_loss", COLOURS[0]),
            (score, f"val_{monitor}", COLOURS[0]),
        ):
            points = {int(row["epoch"]): float(row[key]) for row in rows if row.get(key)}
            axes.plot(list(points), list(points.values()), color=colour, **style)
        kept = [points[seed.epoch]] if seed.epoch in points else []
        score.plot([seed.epoch] * len(kept), kept, "o", color=COLOURS[5], markersize=4, zorder=3)
    if not seeds:
        return None
    loss.set(xlabel="epoch", ylabel="loss")
    loss.legend(["training", "validation"], frameon=False)
    score.set(xlabel="epoch", ylabel=f"validation {monitor}")
    return _address(figure)


def estimates_against_labels(estimates: Tensor, labels: Tensor) -> str:
    figure, (axes,) = _figure(5, 4.5)
    shown = sample(len(labels), _SCATTER_POINTS)
    axes.scatter(labels[shown], estimates[shown], s=8, color=COLOURS[0], alpha=0.5, linewidths=0)
    axes.axline((labels[0].item(),) * 2, slope=1, color=COLOURS[-1], linewidth=1)
    axes.set(xlabel="true", ylabel="predicted")
    return _address(figure)


def embedding_map(predictor: Predictor, nodes: Tensor, limit: int) -> dict[str, Any] | None:
    """t-SNE of up to `limit` labelled nodes, coloured by label, with the names of the colours."""
    nodes = nodes[sample(len(nodes), limit)]
    figure, (axes,) = _figure(6.5, 4.8)
    names = draw_map(axes, predictor, nodes)
    if names is None:
        return None
    return {"image": _address(figure), "legend": names, "points": len(nodes)}


def draw_map(
    axes: Any, predictor: Predictor, nodes: Tensor, size: float = 14, iterations: int = 400
) -> list[str] | None:
    """Returns what the first few `COLOURS` stand for, or None if there is nothing to draw."""
    from sklearn.manifold import TSNE

    axes.set_axis_off()
    schema, task = predictor.graph.schema, predictor.task
    embeddings, labels = predictor.embed()[nodes], predictor.examples.labels[nodes]
    if len(nodes) < _FEWEST_POINTS or (embeddings == embeddings[0]).all():
        return None
    perplexity = min(30, (len(nodes) - 1) / 3)
    start = "pca" if embeddings.shape[1] > 1 else "random"
    tsne = TSNE(perplexity=perplexity, init=start, max_iter=iterations, angle=0.8, random_state=0)
    x, y = tsne.fit_transform(embeddings.double().numpy()).T

    if not isinstance(task, Classification):
        axes.figure.colorbar(axes.scatter(x, y, c=labels, s=size, linewidths=0), label="true value")
        return []
    labels = task.one_class_each(labels)
    names, place = largest_classes(schema, labels, len(COLOURS) - 1)
    colours = [COLOURS[k] for k in place[labels.clamp(max=len(place) - 1)].tolist()]
    axes.scatter(x, y, c=colours, s=size, alpha=0.8, linewidths=0)
    return names


def sample(count: int, limit: int) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))[:limit]


def _figure(width: float, height: float, panels: int = 1) -> tuple[Figure, Any]:
    """Made without pyplot, so that a notebook's figures and back end are left alone."""
    figure = Figure(figsize=(width, height), layout="constrained")
    row = figure.subplots(1, panels, squeeze=False)[0]
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def _address(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    return data_address(content.getvalue(), "image/svg+xml")
