"""Torch's everyday layers, on the faster kernels and for sparse input too."""

import torch
from torch import Tensor, nn

from hetlab import ops
from hetlab.ops.dropout import Droppable


class Linear(nn.Module):
    """x W + b, started as `torch.nn.Linear` is. The weight is inputs × outputs.

    It takes rows × `inputs`, dense or an `ops.SparseMatrix`, and gives a dense rows × `outputs`.
    """

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound)) if bias else None

    def forward(self, x: ops.Features) -> Tensor:
        return ops.linear(x, self.weight, self.bias)


class Dropout(nn.Module):
    """Zeroes each value with probability `rate` in training, of a dense or a sparse matrix."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Droppable) -> Droppable:
        return ops.dropout(x, self.rate) if self.training else x
