"""Scores in detail by class."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchmetrics.functional import classification

from hetlab.graph import Schema
from hetlab.tasks.classification import Classification


@dataclass(frozen=True)
class ClassScores:
    name: str
    nodes: int
    precision: float
    recall: float
    f1: float
    majority_f1: float


def class_scores(
    task: Classification, decided: Tensor, majority: Tensor, labels: Tensor
) -> list[ClassScores]:
    """The largest class first."""

    def f1(tp: Tensor, fp: Tensor, tn: Tensor, fn: Tensor, support: Tensor) -> Tensor:
        return 2 * tp / (2 * tp + fp + fn)

    tp, fp, _, _, nodes = ours = task.class_counts(decided, labels).T
    guessed = task.class_counts(majority, labels).T
    columns = nodes, tp / (tp + fp), tp / nodes, f1(*ours), f1(*guessed)
    rows = map(ClassScores, task.classes, *(each.nan_to_num().tolist() for each in columns))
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
