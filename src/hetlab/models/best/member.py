"""One model of the ensemble, with its mean over epochs and its own early stopping."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from hetlab.graph import Batch, Examples, Graph
from hetlab.models.base import NodeModel

_STEPS_BEFORE_TEACHING = 20
_LEAST_GAIN = 0.001
"""The share by which the validation loss must fall to count as progress."""


class MemberModel(NodeModel):
    """A model whose `forward` reads no label."""

    def with_labels(self, graph: Graph, known: Examples) -> Tensor | None:
        """The outputs when the training labels are read too, if the model can read them."""
        return None

    def both_ways(self, graph: Graph, known: Examples) -> Tensor:
        """2 × nodes × classes: the outputs with labels, and those without."""
        informed, plain = self.with_labels(graph, known), self(graph)
        return torch.stack([plain if informed is None else informed, plain])


class Member(nn.Module):
    """`live` is trained, `average` follows it, and `kept` is the best that the average has been."""

    inverse_temperature: Tensor

    def __init__(self, model: MemberModel, averaging: float, self_trained: bool = False) -> None:
        super().__init__()
        self.averaging, self.self_trained = averaging, self_trained
        self.live: Any = model
        self.average, self.kept = (copy.deepcopy(model).requires_grad_(False) for _ in range(2))
        self.steps, self.progress_step, self.stopped, self.best_loss = 0, 0, False, math.inf
        self.register_buffer("inverse_temperature", torch.tensor(1.0))

    def get_extra_state(self) -> Tensor:
        """These are no buffers, since each look at one would wait for the device."""
        return torch.tensor([self.steps, self.progress_step, self.stopped, self.best_loss])

    def set_extra_state(self, state: Tensor) -> None:
        steps, progress_step, stopped, self.best_loss = state.tolist()
        self.steps, self.progress_step, self.stopped = int(steps), int(progress_step), bool(stopped)

    @property
    def chosen(self) -> MemberModel:
        return (self.kept if math.isfinite(self.best_loss) else self.average).eval()

    @torch.no_grad()
    def adapt(self, batch: Batch) -> None:
        self.live.adapt(batch)
        for own, live in zip(self.average.buffers(), self.live.buffers(), strict=True):
            own.copy_(live)

    def loss(self, batch: Batch) -> Tensor:
        if self.self_trained and self.steps >= _STEPS_BEFORE_TEACHING:
            return self.live.loss(batch, self.average.eval().with_labels(batch.graph, batch.known))
        return self.live.loss(batch)

    def follow(self) -> None:
        """Move the average towards the live weights, without a memory of the initial ones."""
        self.steps += 1
        update = get_ema_multi_avg_fn(min(self.averaging, 1 - 1 / self.steps))
        update([*self.average.parameters()], [*self.live.parameters()], self.steps)

    def review(self, batch: Batch, patience: int) -> Tensor | None:
        """Keep the average if it is the best so far, and then give its outputs for the batch.

        It is judged at its best temperature: a model grows too sure long before it grows worse.
        """
        outputs = self.average.eval().both_ways(batch.graph, batch.known)[:, batch.nodes]
        tried = torch.logspace(-4, 2, 25, base=2, device=outputs.device)
        losses = [self.live.task.loss(each * outputs[0], batch.labels) for each in tried]
        least, best = torch.stack(losses).min(0, keepdim=True)
        loss = least.item()
        if loss < (1 - _LEAST_GAIN) * self.best_loss:
            self.progress_step = self.steps
        self.stopped = self.steps - self.progress_step >= patience
        if loss >= self.best_loss:
            return None
        self.kept.load_state_dict(self.average.state_dict())
        self.best_loss = loss
        self.inverse_temperature.copy_(tried.index_select(0, best)[0])
        return self.inverse_temperature * outputs

    def forward(self, graph: Graph, known: Examples) -> Tensor:
        return self.inverse_temperature * self.chosen.both_ways(graph, known)
