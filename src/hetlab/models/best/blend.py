"""From the members' outputs to calibrated ones, and from those to decisions."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hetlab.models.tasks import Multilabel, Regression, Task

_BIAS_SPREAD = 0.3
"""The prior's standard deviation for a bias. For a log weight, it is 1."""
_LARGEST_LOG = 8
_FEWEST_LABELS = 5


class Blend(nn.Module):
    """Σ_m w_m z_m + b, by maximum likelihood with a prior at the plain mean."""

    weights: Tensor
    bias: Tensor

    def __init__(self, members: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.full((members,), 1 / members))
        self.register_buffer("bias", torch.zeros(outputs))

    def forward(self, outputs: Tensor) -> Tensor:
        """`outputs` is members × nodes × classes."""
        return _mixed(outputs, self.weights, self.bias)

    @torch.enable_grad()
    def fit(self, outputs: Tensor, labels: Tensor, task: Task) -> None:
        logs, bias = (torch.zeros_like(each, requires_grad=True) for each in self.buffers())
        optimiser = torch.optim.LBFGS([logs, bias], max_iter=30, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimiser.zero_grad()
            loss = task.loss(_mixed(outputs, _weights(logs), bias), labels)
            if isinstance(task, Regression):
                loss = (loss + 1e-8).log() / 2  # That of normal errors whose variance is unknown.
            prior = logs.square().sum() + (bias / _BIAS_SPREAD).square().sum()
            loss = loss + prior / (2 * labels.numel())
            loss.backward()
            return loss

        optimiser.step(objective)
        self.weights.copy_(_weights(logs.detach()))
        self.bias.copy_(bias.detach())


def _weights(logs: Tensor) -> Tensor:
    # The line search tries far points, and does not come back from an overflow.
    return logs.clamp(max=_LARGEST_LOG).exp() / len(logs)


def _mixed(outputs: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    return torch.einsum("m,mnc->nc", weights, outputs) + bias


def favour_for_macro_f1(probabilities: Tensor, labels: Tensor, task: Task) -> Tensor:
    """The `Task.favour` with the best macro-F1, if these probabilities are right.

    The score that they lead one to expect is far less noisy than the one on a few hundred labels.
    The labels only say which classes are too rare to favour: their probabilities mean little.
    """
    shares, device = probabilities.mean(0).clamp(min=1e-6), probabilities.device

    def expected_f1(decided: Tensor) -> Tensor:
        return 2 * (decided * probabilities).mean(0) / (decided.float().mean(0) + shares)

    if isinstance(task, Multilabel):
        thresholds = torch.linspace(0.5, 0.1, 21, device=device)
        scores = torch.stack([expected_f1(probabilities > each) for each in thresholds])
        return (1 / thresholds[scores.argmax(0)] - 1).where(labels.sum(0) >= _FEWEST_LABELS, 1)
    common = labels.bincount(minlength=len(shares)) >= _FEWEST_LABELS
    rarity = (shares.max() / shares).where(common, 1)
    tried = rarity ** torch.linspace(0, 1, 11, device=device)[:, None]
    decisions = (F.one_hot((probabilities * each).argmax(1), len(shares)) for each in tried)
    return tried[torch.stack([expected_f1(each)[common].sum() for each in decisions]).argmax()]
