"""Task heads: what a model's outputs mean, for each kind of target."""

from hetlab.tasks.base import EpochScores, Task
from hetlab.tasks.classification import Multiclass, Multilabel
from hetlab.tasks.regression import Regression

__all__ = ["TASKS", "EpochScores", "Task"]

TASKS: dict[str, type[Task]] = {
    "multiclass": Multiclass,
    "multilabel": Multilabel,
    "regression": Regression,
}
