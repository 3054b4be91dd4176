"""What every task head does, and its scores over an epoch."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torchmetrics import Metric

from hetlab.errors import HetlabError, unknown
from hetlab.graph import Schema
from hetlab.ops.transfer import on_host
from hetlab.settings import LOWER_IS_BETTER

Scorer = Callable[[Tensor, Tensor, Tensor], Tensor | None]
"""Takes the estimates, the decisions and the labels. None where the score has no meaning."""


class Task(nn.Module, ABC):
    """A task head owns the loss, the scores, the decision and the columns of the predictions.

    Args:
        schema: Gives the names of the classes.
        class_balance: The loss weighs each class by its frequency to the power of minus this.

    Shapes:
        `logits` are examples × `outputs`. `estimates` are as many probabilities or, in regression,
        a value for each example in the user's units. `labels` are as in `Examples`.
    """

    monitor: str
    """The validation score on which an epoch is chosen."""
    scorers: dict[str, Scorer]
    decision_weights: Tensor
    """For each class, the factor on its odds when a prediction is decided."""

    def __init__(self, schema: Schema, class_balance: float = 0) -> None:
        super().__init__()
        self.classes, self.outputs = schema.classes, len(schema.classes) or 1
        self.class_balance = class_balance
        self.register_buffer("decision_weights", torch.ones(self.outputs), persistent=False)

    @staticmethod
    @abstractmethod
    def read_labels(y: Tensor) -> Tensor:
        """PyG's `y` in the form of `Examples.labels`."""

    @staticmethod
    @abstractmethod
    def count_classes(labels: Tensor) -> int: ...

    @staticmethod
    @abstractmethod
    def strata(labels: Tensor) -> Tensor:
        """A number for each label, which a split spreads evenly over its parts."""

    @staticmethod
    @abstractmethod
    def label_matrix(labels: Tensor, outputs: int) -> Tensor:
        """Labels as inputs, in float64: classes as 0 or 1 or, in regression, a value and 1."""

    def standardised(self, sums: Tensor) -> Tensor:
        """Weighted sums of rows of `label_matrix`, in the units of the logits."""
        return sums

    @abstractmethod
    def adapt(self, labels: Tensor) -> None:
        """Take what the loss needs from the training labels."""

    @abstractmethod
    def loss(self, logits: Tensor, labels: Tensor) -> Tensor: ...

    def evaluation_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.loss(logits, labels)

    def negative_log_likelihood(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.loss(logits, labels)

    @abstractmethod
    def estimates(self, logits: Tensor) -> Tensor: ...

    def soft_labels(self, logits: Tensor) -> Tensor:
        """A teacher's outputs as labels for the loss."""
        return self.estimates(logits)

    @abstractmethod
    def decide(self, estimates: Tensor) -> Tensor:
        """Predictions, in the form of the labels."""

    def aim_at_macro_f1(self, estimates: Tensor, labels: Tensor) -> None:
        """Set the decision weights with the best macro-F1, if these probabilities are right.

        The score that they lead one to expect is far less noisy than the one on a few hundred
        labels. The labels only say which classes are too rare for their probabilities to count.
        """

    def deciding_by(self, *weights: Tensor) -> Self:
        """A copy with the mean of some seeds' decision weights, in whatever order they come."""
        changed = copy.deepcopy(self)
        changed.decision_weights.copy_(torch.stack(weights).double().mean(0))
        return changed

    def leading_output(self, estimates: Tensor) -> int:
        """For one example, the output that an explanation is about unless another is named."""
        return int(estimates.argmax())

    def baseline(self, labels: Tensor, examples: int) -> Tensor:
        """Estimates that ignore the data: the shares or the mean of these training labels."""
        return labels.mean(0).expand(examples, *labels.shape[1:])

    @abstractmethod
    def columns(self, estimates: Tensor) -> dict[str, Any]:
        """Those of predictions.csv: by name, a list of text or an array of numbers."""

    @property
    def higher_is_better(self) -> bool:
        return self.monitor not in LOWER_IS_BETTER

    def choose_by(self, metric: str) -> None:
        if metric not in self.scorers:
            raise unknown("metric for this target:", metric, [*self.scorers, "loss"])
        self.monitor = metric

    def scores(self, estimates: Tensor, labels: Tensor, *only: str) -> dict[str, float]:
        """All scores, or `only` some. The monitored one comes first."""
        return self.scores_of((estimates, self.decide(estimates), labels), *only)

    def scores_of(self, given: tuple[Tensor, Tensor, Tensor], *only: str) -> dict[str, float]:
        found = {name: self.scorers[name](*given) for name in only or [self.monitor, *self.scorers]}
        return {name: value.item() for name, value in found.items() if value is not None}


class EpochScores(Metric):
    """The loss and the scores over all batches of an epoch, which no mean of batches' gives."""

    full_state_update = False
    logits: list[Tensor]
    labels: list[Tensor]

    def __init__(self) -> None:
        # Each process of a distributed run sees every example.
        super().__init__(sync_on_compute=False)
        for name in ("logits", "labels"):
            self.add_state(name, [], dist_reduce_fx="cat")

    def start(self, task: Task, *only: str, train_losses: Sequence[Tensor] = ()) -> None:
        """Begin an epoch, for all of the task's scores or `only` some."""
        self.reset()
        self.asked, self.train_losses = (task, only), list(train_losses)

    def update(self, logits: Tensor, labels: Tensor) -> None:
        self.logits.append(logits.detach())
        self.labels.append(labels)

    def compute(self) -> dict[str, float]:
        """Scores are counted on the CPU, so that an epoch waits for the device only once."""
        (task, only), logits, labels = self.asked, torch.cat(self.logits), torch.cat(self.labels)
        estimates, losses = task.estimates(logits), {"loss": task.evaluation_loss(logits, labels)}
        if self.train_losses:
            losses["train_loss"] = torch.stack(self.train_losses).mean()
        losses, given = on_host((losses, (estimates, task.decide(estimates), labels)))
        scores = task.scores_of(given, *only)
        for name in set(only) - scores.keys():
            raise HetlabError(f"The validation labels are too few or too alike for metric={name}.")
        return {name: loss.item() for name, loss in losses.items()} | scores
