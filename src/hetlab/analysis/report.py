"""report.html: one file, with no script and nothing to fetch."""

import logging
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

import torch
import yaml
from torch import Tensor

from hetlab.analysis.predictor import Predictor
from hetlab.analysis.relations import relation_importance
from hetlab.analysis.saved import SavedRun
from hetlab.analysis.scores import class_scores, confusion
from hetlab.analysis.style import write_page
from hetlab.graph import LabelledGraph, Split
from hetlab.settings import ReportSetting
from hetlab.tasks import Task
from hetlab.tasks.classification import Classification
from hetlab.training.folder import RunFolder
from hetlab.training.result import common_scores

log = logging.getLogger(__name__)

_RELATION_SECONDS = 20
_MAP_POINTS = 800
_MATRIX_CLASSES = 20
_TABLE_ROWS = 200


def report_after_training(folder: RunFolder, data: LabelledGraph, setting: ReportSetting) -> None:
    """The run is complete before this starts, and no failure here makes it a failed one."""
    if not setting:
        return
    try:
        saved = SavedRun(folder.path)
        write_report(saved, Predictor.of(saved.seeds, data), folder.report, setting == "quick")
    except Exception as error:
        log.warning(f"The run is saved, but its report failed: {type(error).__name__}: {error}")


def write_report(saved: SavedRun, predictor: Predictor, path: Path, quick: bool = False) -> None:
    """A `quick` report has no embedding map, and does not try the model without each relation."""
    from hetlab.analysis import figures

    schema, examples = predictor.graph.schema, predictor.examples
    # Each seed is judged on its own nodes: with random splits, they are others' training nodes.
    part = Split.TEST if len(predictor.labelled_nodes(0, Split.TEST)) else Split.VAL
    nodes = [predictor.labelled_nodes(k, part) for k in range(len(predictor.seeds))]
    estimates = predictor.estimates(nodes)
    labels = [examples.labels[own] for own in nodes]
    baseline = [
        predictor.task.baseline(seen.labels[seen.split == Split.TRAIN], len(own))
        for seen, own in zip((seed.seen_nodes for seed in predictor.seeds), nodes, strict=True)
    ]
    page: dict[str, Any] = {
        "config": saved.config,
        "settings": yaml.safe_dump(saved.config, sort_keys=False, allow_unicode=True),
        "seeds": saved.seed_numbers,
        "finished": saved.result is not None,
        "schema": schema,
        "split_sizes": {
            x.name.lower(): int((predictor.visible[0].split == x).sum()) for x in Split
        },
        "unlabelled": int((~examples.labelled()).sum()) - schema.node_types[schema.target].context,
        "part": "test" if part == Split.TEST else "validation",
        "monitor": predictor.task.monitor,
        "chosen_by_loss": predictor.seeds[0].model.chosen_by_loss,
        "validation": saved.mean_scores("val"),
        "curves": figures.curves(saved, predictor.task.monitor),
        "importance": relation_importance(predictor.only(0), 0 if quick else _RELATION_SECONDS),
        "rows": _TABLE_ROWS,
    }
    if all(map(len, nodes)):
        tasks = [seed.model.task for seed in predictor.seeds]
        plain = [predictor.task.deciding_by(torch.ones(1))] * len(tasks)
        page["scores"] = _mean_scores(tasks, estimates, labels)
        page["baseline"] = _mean_scores(plain, baseline, labels)
        decided = _decided(tasks, estimates), _decided(plain, baseline)
        page |= _errors(predictor, *decided, torch.cat(labels))
    if not quick:
        page["map"] = figures.embedding_map(predictor, nodes[0], _MAP_POINTS)
    write_page("analysis/report.html", page, path)


def _mean_scores(
    tasks: list[Task], estimates: list[Tensor], labels: list[Tensor]
) -> dict[str, tuple[float, float]]:
    """The mean and deviation over the seeds."""
    by_seed = [task.scores(x, y) for task, x, y in zip(tasks, estimates, labels, strict=True)]
    return {name: (fmean(each), pstdev(each)) for name, each in common_scores(by_seed).items()}


def _decided(tasks: list[Task], estimates: list[Tensor]) -> Tensor:
    return torch.cat([task.decide(x) for task, x in zip(tasks, estimates, strict=True)])


def _errors(
    predictor: Predictor, decided: Tensor, baseline: Tensor, labels: Tensor
) -> dict[str, Any]:
    from hetlab.analysis import figures

    if not isinstance(predictor.task, Classification):
        return {"scatter": figures.estimates_against_labels(decided, labels)}
    found: dict[str, Any] = {"classes": class_scores(predictor.task, decided, baseline, labels)}
    if labels.dim() == 1:
        found["confusion"] = confusion(predictor.graph.schema, decided, labels, _MATRIX_CLASSES)
    return found
