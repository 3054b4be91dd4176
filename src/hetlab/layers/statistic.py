"""Quantities that a model computes from the whole graph."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class GraphStatistic(nn.Module):
    """Remembers its value in the latest evaluation pass, and repeats that value once frozen.

    A trained model is frozen, so that a node's prediction does not move when nodes that it is
    not connected to are added.
    """

    value: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.frozen = False
        self.register_buffer("value", torch.zeros(shape))

    def forward(self, compute: Callable[[], Tensor]) -> Tensor:
        if self.frozen:
            return self.value
        value = compute()
        if not self.training:
            self.value.copy_(value.detach())
        return value
