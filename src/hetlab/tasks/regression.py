"""A number for each example."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional import regression as metrics

from hetlab.errors import HetlabError
from hetlab.graph import Schema
from hetlab.tasks.base import Task

_QUANTILES = 10


class Regression(Task):
    """Labels are learned in units of the training labels' standard deviation."""

    monitor = "rmse"
    centre: Tensor
    scale: Tensor

    def __init__(self, schema: Schema, class_balance: float = 0) -> None:
        super().__init__(schema, class_balance)
        self.register_buffer("centre", torch.tensor(0.0))
        self.register_buffer("scale", torch.tensor(1.0))
        self.scorers = {"mae": _mae, "rmse": _rmse, "r2": _r2}

    @staticmethod
    def read_labels(y: Tensor) -> Tensor:
        if y.isinf().any():
            raise HetlabError("The labels hold infinity.")
        return y.reshape(len(y)).float()

    @staticmethod
    def count_classes(labels: Tensor) -> int:
        return 0

    @staticmethod
    def strata(labels: Tensor) -> Tensor:
        return labels.argsort(stable=True).argsort() * _QUANTILES // max(len(labels), 1)

    @staticmethod
    def label_matrix(labels: Tensor, outputs: int) -> Tensor:
        return torch.stack([labels, torch.ones_like(labels)], dim=1).double()

    def standardised(self, sums: Tensor) -> Tensor:
        values, weights = sums.split(1, dim=1)
        return (values - self.centre * weights) / self.scale

    def adapt(self, labels: Tensor) -> None:
        self.centre.copy_(labels.double().mean())
        self.scale.fill_(labels.double().std(correction=0).item() or 1)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.mse_loss(logits.squeeze(1), (labels - self.centre) / self.scale)

    def negative_log_likelihood(self, logits: Tensor, labels: Tensor) -> Tensor:
        """That of normal errors whose variance is unknown."""
        return (self.loss(logits, labels) + 1e-8).log() / 2

    def estimates(self, logits: Tensor) -> Tensor:
        return logits.squeeze(1) * self.scale + self.centre

    def decide(self, estimates: Tensor) -> Tensor:
        return estimates

    def columns(self, estimates: Tensor) -> dict[str, Any]:
        return {"prediction": estimates.numpy()}


def _mae(estimates: Tensor, decided: Tensor, labels: Tensor) -> Tensor:
    return metrics.mean_absolute_error(estimates, labels)


def _rmse(estimates: Tensor, decided: Tensor, labels: Tensor) -> Tensor:
    return metrics.mean_squared_error(estimates, labels, squared=False)


def _r2(estimates: Tensor, decided: Tensor, labels: Tensor) -> Tensor | None:
    # r2_score subtracts sums of squares, which loses every digit far from zero, and takes small
    # ones for zero. R² is the same in any units, so it gets standard ones.
    true = labels.double()
    centre, scale = true.mean(), true.std(correction=0).item() or 1
    found, true = ((x.double() - centre) / scale for x in (estimates, labels))
    return metrics.r2_score(found, true) if len(labels) > 1 else None
