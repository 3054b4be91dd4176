"""From the members' outputs to calibrated ones."""

import torch
from torch import Tensor, nn

from hetlab.ops.precision import full_precision
from hetlab.tasks import Task

_BIAS_SPREAD = 0.3
"""The prior's standard deviation for a bias. For a log weight, it is 1."""
_LARGEST_LOG = 8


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

    @full_precision
    @torch.enable_grad()
    def fit(self, outputs: Tensor, labels: Tensor, task: Task) -> None:
        """The search reads a number at each step, so its arguments are to be on the CPU."""
        logs, bias = (outputs.new_zeros(each.shape, requires_grad=True) for each in self.buffers())
        optimizer = torch.optim.LBFGS([logs, bias], max_iter=30, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimizer.zero_grad()
            loss = task.negative_log_likelihood(_mixed(outputs, _weights(logs), bias), labels)
            prior = logs.square().sum() + (bias / _BIAS_SPREAD).square().sum()
            loss = loss + prior / (2 * labels.numel())
            loss.backward()
            return loss

        optimizer.step(objective)
        self.weights.copy_(_weights(logs.detach()))
        self.bias.copy_(bias.detach())


def _weights(logs: Tensor) -> Tensor:
    # The line search tries far points, and does not come back from an overflow.
    return logs.clamp(max=_LARGEST_LOG).exp() / len(logs)


@full_precision
def _mixed(outputs: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    return torch.einsum("m,mnc->nc", weights, outputs) + bias
