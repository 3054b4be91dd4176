"""Scores in detail: by class, and beside a guess that ignores the data."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchmetrics.functional import classification

from hetlab.graph import Schema, Split
from hetlab.training.roster import Roster


def majority_estimates(roster: Roster, schema: Schema, nodes: int) -> Tensor:
    """For every node, the training labels' class shares or, in regression, their mean."""
    labels = roster.labels[roster.split == Split.TRAIN]
    if schema.task == "multiclass":
        mean = torch.bincount(labels, minlength=len(schema.classes)) / len(labels)
    else:
        mean = labels.mean(0)
    return mean.expand(nodes, *mean.shape)


@dataclass(frozen=True)
class ClassScores:
    name: str
    nodes: int
    precision: float
    recall: float
    f1: float
    majority_f1: float


def class_scores(
    schema: Schema, decided: Tensor, majority: Tensor, labels: Tensor
) -> list[ClassScores]:
    """The largest class first."""

    def counts(predictions: Tensor) -> Tensor:
        classes = len(schema.classes)
        if schema.task == "multilabel":
            found = classification.multilabel_stat_scores(
                predictions, labels.long(), classes, 0.5, None
            )
        else:
            known = labels.clamp(max=classes)
            found = classification.multiclass_stat_scores(predictions, known, classes + 1, None)
        return found[:classes].T

    def f1(hits: Tensor, false_alarms: Tensor, _: Tensor, misses: Tensor, __: Tensor) -> Tensor:
        return 2 * hits / (2 * hits + false_alarms + misses)

    hits, false_alarms, _, _, nodes = ours = counts(decided)
    columns = nodes, hits / (hits + false_alarms), hits / nodes, f1(*ours), f1(*counts(majority))
    rows = map(ClassScores, schema.classes, *(each.nan_to_num().tolist() for each in columns))
    return sorted(rows, key=lambda row: -row.nodes)


def largest_classes(schema: Schema, labels: Tensor, limit: int) -> tuple[list[str], Tensor]:
    """The names of the `limit` most frequent classes, and each class's place among these.

    The other classes share the place after them. So does the table's last entry, which stands for
    any class that training did not see.
    """
    count = len(schema.classes)
    sizes = torch.bincount(labels, minlength=count)[:count]
    shown = sizes.argsort(descending=True, stable=True)[:limit].sort().values
    place = torch.full((count + 1,), len(shown))
    place[shown] = torch.arange(len(shown))
    names = [schema.classes[k] for k in shown.tolist()]
    return names + ["(other)"] * (count > limit or int(labels.max()) >= count), place


def confusion(
    schema: Schema, decided: Tensor, labels: Tensor, limit: int
) -> list[tuple[str, list[int]]]:
    """For each true class, how often each class was predicted."""
    names, place = largest_classes(schema, labels, limit)
    true = place[labels.clamp(max=len(place) - 1)]
    matrix = classification.multiclass_confusion_matrix(place[decided], true, len(names))
    return list(zip(names, matrix.tolist(), strict=True))
