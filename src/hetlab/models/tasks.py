"""What a model's outputs mean: the loss, predictions and scores of each kind of target."""

import copy
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchmetrics.functional import classification, regression

from hetlab.graph import Schema


class Task(nn.Module):
    """`estimates` are probabilities or, in regression, values in the user's units."""

    monitor = "macro_f1"
    """The validation score on which an epoch is chosen."""
    higher_is_better = True
    favour: Tensor
    """For each class, the factor on its odds when a prediction is decided."""

    def __init__(self, schema: Schema, class_balance: float = 0) -> None:
        super().__init__()
        self.outputs = len(schema.classes) or 1
        self.class_balance = class_balance
        self.register_buffer("favour", torch.ones(self.outputs), persistent=False)

    def store_favour(self) -> None:
        """Make `favour` a part of the checkpoint, for a model that changes it."""
        self.register_buffer("favour", self.favour)

    def favouring(self, *favours: Tensor) -> Self:
        """A copy with the mean of some seeds' favours, in whatever order they come."""
        changed = copy.deepcopy(self)
        changed.favour.copy_(torch.stack(favours).double().mean(0))
        return changed

    def adapt(self, labels: Tensor) -> None:
        """Take what the loss needs from the training labels."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def estimates(self, outputs: Tensor) -> Tensor:
        raise NotImplementedError

    def decide(self, estimates: Tensor) -> Tensor:
        """Predictions, in the form of the labels."""
        raise NotImplementedError

    def monitored_score(self, estimates: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def scores(self, estimates: Tensor, labels: Tensor) -> dict[str, float]:
        raise NotImplementedError


class Multiclass(Task):
    """One class per node. A label past the model's classes is one that it never saw: an error."""

    weights: Tensor

    def __init__(self, schema: Schema, class_balance: float = 0) -> None:
        super().__init__(schema, class_balance)
        self.register_buffer("weights", torch.ones(self.outputs))

    def adapt(self, labels: Tensor) -> None:
        counts = torch.bincount(labels, minlength=self.outputs).clamp(min=1)
        self.weights.copy_(counts.float() ** -self.class_balance)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(outputs, labels, self.weights)

    def estimates(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def decide(self, estimates: Tensor) -> Tensor:
        return (estimates * self.favour).argmax(1)

    def monitored_score(self, estimates: Tensor, labels: Tensor) -> Tensor:
        return classification.multiclass_f1_score(
            self.decide(estimates), labels, self.outputs, validate_args=False
        )

    def scores(self, estimates: Tensor, labels: Tensor) -> dict[str, float]:
        decided = self.decide(estimates)
        compared = decided, labels, max(self.outputs, int(labels.max()) + 1)
        return {
            "macro_f1": classification.multiclass_f1_score(*compared).item(),
            "micro_f1": classification.multiclass_f1_score(*compared, "micro").item(),
            "accuracy": classification.multiclass_accuracy(*compared, "micro").item(),
            "macro_recall": classification.multiclass_recall(*compared).item(),
            "calibration_error": _calibration_error(
                estimates.gather(1, decided[:, None]).squeeze(1), decided == labels
            ),
        }


class Multilabel(Task):
    """Any number of classes per node. Accuracy is the share of nodes with all of them right."""

    weights: Tensor

    def __init__(self, schema: Schema, class_balance: float = 0) -> None:
        super().__init__(schema, class_balance)
        self.register_buffer("weights", torch.ones(self.outputs))

    def adapt(self, labels: Tensor) -> None:
        odds_against = (1 - labels).sum(0).clamp(min=1) / labels.sum(0).clamp(min=1)
        self.weights.copy_(odds_against**self.class_balance)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, labels, pos_weight=self.weights)

    def estimates(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def decide(self, estimates: Tensor) -> Tensor:
        return (estimates > 1 / (1 + self.favour)).long()

    def monitored_score(self, estimates: Tensor, labels: Tensor) -> Tensor:
        return classification.multilabel_f1_score(
            self.decide(estimates), labels.long(), self.outputs, validate_args=False
        )

    def scores(self, estimates: Tensor, labels: Tensor) -> dict[str, float]:
        compared = self.decide(estimates), labels.long(), self.outputs
        return {
            "macro_f1": classification.multilabel_f1_score(*compared).item(),
            "micro_f1": classification.multilabel_f1_score(*compared, average="micro").item(),
            "accuracy": classification.multilabel_exact_match(*compared).item(),
            "macro_recall": classification.multilabel_recall(*compared).item(),
            "calibration_error": _calibration_error(estimates, labels),
        }


class Regression(Task):
    """A number per node, learned in units of the training labels' standard deviation."""

    monitor = "rmse"
    higher_is_better = False
    centre: Tensor
    scale: Tensor

    def __init__(self, schema: Schema, class_balance: float = 0) -> None:
        super().__init__(schema, class_balance)
        self.register_buffer("centre", torch.tensor(0.0))
        self.register_buffer("scale", torch.tensor(1.0))

    def adapt(self, labels: Tensor) -> None:
        self.centre.copy_(labels.double().mean())
        self.scale.fill_(labels.double().std(correction=0).item() or 1)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.mse_loss(outputs.squeeze(1), (labels - self.centre) / self.scale)

    def estimates(self, outputs: Tensor) -> Tensor:
        return outputs.squeeze(1) * self.scale + self.centre

    def decide(self, estimates: Tensor) -> Tensor:
        return estimates

    def monitored_score(self, estimates: Tensor, labels: Tensor) -> Tensor:
        return regression.mean_squared_error(estimates, labels, squared=False)

    def scores(self, estimates: Tensor, labels: Tensor) -> dict[str, float]:
        # r2_score subtracts sums of squares, which loses every digit far from zero, and takes
        # small ones for zero. R² is the same in any units, so it gets standard ones.
        found, true = ((x.double() - self.centre) / self.scale for x in (estimates, labels))
        scores = {
            "mae": regression.mean_absolute_error(estimates, labels).item(),
            "rmse": self.monitored_score(estimates, labels).item(),
        }
        return scores | ({"r2": regression.r2_score(found, true).item()} if len(labels) > 1 else {})


def _calibration_error(chances: Tensor, outcomes: Tensor) -> float:
    """The mean gap between the chances and the share that came true, in 15 bins of equal width."""
    # A mean over seeds can round to just above 1, which torchmetrics would take for logits.
    chances = chances.double().clamp(0, 1)
    return classification.binary_calibration_error(chances, outcomes.long()).item()


TASKS = {"multiclass": Multiclass, "multilabel": Multilabel, "regression": Regression}
