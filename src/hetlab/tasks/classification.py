"""One class for each example, or any number of them."""

from abc import abstractmethod
from functools import partial
from itertools import compress
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional import classification as metrics

from hetlab.errors import HetlabError
from hetlab.graph import Schema
from hetlab.tasks.base import Task

_FEWEST_LABELS = 5
_SHARPENING = 2
_YES = {"1", "1.0", "true", "t", "yes", "y", "positive"}


class Classification(Task):
    monitor = "macro_f1"
    weights: Tensor

    def __init__(self, schema: Schema, class_balance: float = 0) -> None:
        super().__init__(schema, class_balance)
        self.register_buffer("weights", torch.ones(self.outputs))

    @abstractmethod
    def one_class_each(self, labels: Tensor) -> Tensor:
        """The class that stands for each example in a figure."""

    @abstractmethod
    def class_counts(self, decided: Tensor, labels: Tensor) -> Tensor:
        """Classes × 5: true and false positives, true and false negatives, and examples."""

    def _columns(self, names: list[str], confidence: Tensor, estimates: Tensor) -> dict[str, Any]:
        chances = {f"p_{name}": estimates[:, k].numpy() for k, name in enumerate(self.classes)}
        return {"prediction": names, "confidence": confidence.numpy(), **chances}


class Multiclass(Classification):
    """A label past the model's classes is one that it never saw, and counts as an error."""

    def __init__(self, schema: Schema, class_balance: float = 0) -> None:
        super().__init__(schema, class_balance)
        self.scorers = {
            "macro_f1": partial(_compared, metrics.multiclass_f1_score, "macro"),
            "micro_f1": partial(_compared, metrics.multiclass_f1_score, "micro"),
            "accuracy": partial(_compared, metrics.multiclass_accuracy, "micro"),
            "macro_recall": partial(_compared, metrics.multiclass_recall, "macro"),
            "calibration_error": _confidence_error,
        }
        if self.outputs == 2:
            ranked = {"roc_auc": metrics.binary_auroc}
            ranked["average_precision"] = metrics.binary_average_precision  # type: ignore[assignment]
            self.scorers |= {name: partial(_ranked, ranked[name], self.classes) for name in ranked}

    @staticmethod
    def read_labels(y: Tensor) -> Tensor:
        return y.reshape(len(y)).nan_to_num(-1).long().clamp(min=-1)

    @staticmethod
    def count_classes(labels: Tensor) -> int:
        return int(labels.max()) + 1 if len(labels) else 0

    @staticmethod
    def strata(labels: Tensor) -> Tensor:
        return labels

    @staticmethod
    def label_matrix(labels: Tensor, outputs: int) -> Tensor:
        return (labels[:, None] == torch.arange(outputs, device=labels.device)).double()

    def adapt(self, labels: Tensor) -> None:
        counts = torch.bincount(labels, minlength=self.outputs).clamp(min=1)
        self.weights.copy_(counts.float() ** -self.class_balance)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels, self.weights)

    def evaluation_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """A class that training did not see has no output, and is left out."""
        unseen = self.outputs
        return F.cross_entropy(logits, labels.clamp(max=unseen), self.weights, ignore_index=unseen)

    def estimates(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def soft_labels(self, logits: Tensor) -> Tensor:
        return self.estimates(_SHARPENING * logits)

    def decide(self, estimates: Tensor) -> Tensor:
        return (estimates * self.decision_weights).argmax(1)

    def aim_at_macro_f1(self, estimates: Tensor, labels: Tensor) -> None:
        shares = estimates.mean(0).clamp(min=1e-6)
        common = labels.bincount(minlength=self.outputs) >= _FEWEST_LABELS
        rarity = (shares.max() / shares).where(common, 1)
        tried = rarity ** torch.linspace(0, 1, 11, device=estimates.device)[:, None]
        decisions = (F.one_hot((estimates * each).argmax(1), self.outputs) for each in tried)
        scores = torch.stack([_expected_f1(each, estimates)[common].sum() for each in decisions])
        self.decision_weights.copy_(tried[scores.argmax()])

    def leading_output(self, estimates: Tensor) -> int:
        return int(self.decide(estimates[None]))

    def baseline(self, labels: Tensor, examples: int) -> Tensor:
        return (torch.bincount(labels, minlength=self.outputs) / len(labels)).expand(examples, -1)

    def columns(self, estimates: Tensor) -> dict[str, Any]:
        decided = self.decide(estimates)
        names = [self.classes[index] for index in decided.tolist()]
        return self._columns(names, estimates.gather(1, decided[:, None]).squeeze(1), estimates)

    def one_class_each(self, labels: Tensor) -> Tensor:
        return labels

    def class_counts(self, decided: Tensor, labels: Tensor) -> Tensor:
        known = labels.clamp(max=self.outputs)
        return metrics.multiclass_stat_scores(decided, known, self.outputs + 1, None)[:-1]


class Multilabel(Classification):
    """Accuracy is the share of examples with all their classes right."""

    def __init__(self, schema: Schema, class_balance: float = 0) -> None:
        super().__init__(schema, class_balance)
        self.scorers = {
            "macro_f1": partial(_each_label, metrics.multilabel_f1_score),
            "micro_f1": partial(_each_label, partial(metrics.multilabel_f1_score, average="micro")),
            "accuracy": partial(_each_label, metrics.multilabel_exact_match),
            "macro_recall": partial(_each_label, metrics.multilabel_recall),
            "calibration_error": _calibration_error,
        }

    @staticmethod
    def read_labels(y: Tensor) -> Tensor:
        if ((y != 0) & (y != 1) & ~y.isnan()).any():
            raise HetlabError("Multi-label targets must be 0 or 1, or NaN for an unlabelled node.")
        return y.float()

    @staticmethod
    def count_classes(labels: Tensor) -> int:
        return labels.shape[1]

    @staticmethod
    def strata(labels: Tensor) -> Tensor:
        return labels.unique(dim=0, return_inverse=True)[1]

    @staticmethod
    def label_matrix(labels: Tensor, outputs: int) -> Tensor:
        return labels.double()

    def adapt(self, labels: Tensor) -> None:
        odds_against = (1 - labels).sum(0).clamp(min=1) / labels.sum(0).clamp(min=1)
        self.weights.copy_(odds_against**self.class_balance)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, labels, pos_weight=self.weights)

    def estimates(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def decide(self, estimates: Tensor) -> Tensor:
        return (estimates > 1 / (1 + self.decision_weights)).long()

    def aim_at_macro_f1(self, estimates: Tensor, labels: Tensor) -> None:
        thresholds = torch.linspace(0.5, 0.1, 21, device=estimates.device)
        scores = torch.stack([_expected_f1(estimates > each, estimates) for each in thresholds])
        weights = 1 / thresholds[scores.argmax(0)] - 1
        self.decision_weights.copy_(weights.where(labels.sum(0) >= _FEWEST_LABELS, 1))

    def columns(self, estimates: Tensor) -> dict[str, Any]:
        decided = self.decide(estimates)
        names = ["|".join(compress(self.classes, row)) for row in decided.tolist()]
        return self._columns(names, estimates.where(decided == 1, 1 - estimates).prod(1), estimates)

    def one_class_each(self, labels: Tensor) -> Tensor:
        """The rarest of its classes says most about it. Having none counts as one more class."""
        rarest = (labels / labels.sum(0).clamp(min=1)).argmax(1)
        return rarest.where(labels.any(1), self.outputs)

    def class_counts(self, decided: Tensor, labels: Tensor) -> Tensor:
        return metrics.multilabel_stat_scores(decided, labels.long(), self.outputs, 0.5, None)


def _compared(metric: Any, mean: str, estimates: Tensor, decided: Tensor, labels: Tensor) -> Tensor:
    classes = max(estimates.shape[1], int(labels.max()) + 1)
    return metric(decided, labels, classes, mean, validate_args=False)


def _each_label(metric: Any, estimates: Tensor, decided: Tensor, labels: Tensor) -> Tensor:
    return metric(decided, labels.long(), labels.shape[1], validate_args=False)


def _ranked(
    metric: Any, classes: tuple[str, ...], estimates: Tensor, decided: Tensor, labels: Tensor
) -> Tensor | None:
    """The positive class is the one whose name means yes, or else the rarer one."""
    counts = labels.bincount(minlength=2).tolist()
    positive = min((1, 0), key=lambda k: (classes[k].lower() not in _YES, counts[k]))
    if not (counts[0] and counts[1]):
        return None
    return metric(estimates[:, positive].clamp(0, 1), (labels == positive).long())


def _confidence_error(estimates: Tensor, decided: Tensor, labels: Tensor) -> Tensor:
    confidence = estimates.gather(1, decided[:, None]).squeeze(1)
    return _calibration_error(confidence, decided, decided == labels)


def _calibration_error(chances: Tensor, decided: Tensor, outcomes: Tensor) -> Tensor:
    """The mean gap between the chances and the share that came true, in 15 bins of equal width."""
    # A mean over seeds can round to just above 1, which torchmetrics would take for logits.
    return metrics.binary_calibration_error(chances.double().clamp(0, 1), outcomes.long())


def _expected_f1(decided: Tensor, probabilities: Tensor) -> Tensor:
    shares = probabilities.mean(0).clamp(min=1e-6)
    return 2 * (decided * probabilities).mean(0) / (decided.float().mean(0) + shares)
