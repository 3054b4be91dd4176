"""Quantities that a model computes from the whole graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class GraphStatistic(nn.Module):
    """Remembers its value in the latest evaluation pass, and repeats that value once frozen.

    A trained model is frozen, so that a node's prediction does not move when nodes that it is
    not connected to are added.

    Args:
        shape: That of the value. Call the module with a function that computes it.
    """

    value: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.frozen = False
        self.register_buffer("value", torch.zeros(shape))

    def forward(self, compute: Callable[[], Tensor]) -> Tensor:
        if self.training:
            self.frozen = False  # The weights are about to change, and the value with them.
            self.value.zero_()
            return compute()
        if self.frozen:
            return self.value
        value = compute()
        self.value.copy_(value.detach())
        return value

    def freeze(self) -> None:
        """Only if there has been an evaluation pass since the last training pass."""
        self.frozen = bool(self.value.any())

    @contextmanager
    def held_at(self, value: Tensor) -> Iterator[None]:
        """Take a value that was found over all chunks of a graph, and repeat it for each."""
        self.value.copy_(value)
        self.frozen = True
        try:
            yield
        finally:
            self.frozen = False
