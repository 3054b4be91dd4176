"""The ensemble message-passing layer of Wang et al., "Ensemble Multi-Relational Graph Neural
Networks" (2022): one round of alternating descent on

    ‖Z − H‖² + λ1 Σ_r μ_r tr(Zᵀ L_r Z) + λ2 ‖μ‖², with μ on the simplex  (Eq. 4).
"""

import numpy as np
import torch
from torch import Tensor, nn

from hetlab.graph.structure.ensemble import RelationStack, Scaling
from hetlab.layers.statistic import GraphStatistic

_MAX_STEPS = 1000
_TOLERANCE = 1e-6


class EnsembleLayer(nn.Module):
    """Learns μ from Z, then Z ← H / (1 + λ1) + λ1 / (1 + λ1) Σ_r μ_r Â_r Z  (Eq. 10)."""

    def __init__(self, relations: int, lambda1: float, lambda2: float, scaling: Scaling) -> None:
        super().__init__()
        self.lambda1, self.lambda2, self.scaling = lambda1, lambda2, scaling
        self.mu = GraphStatistic(relations)

    def forward(self, z: Tensor, h: Tensor, relations: RelationStack) -> Tensor:
        messages = relations.neighbours @ z
        mu = self.mu(lambda: self._coefficients(z.detach(), messages.detach(), relations))
        return h.lerp(relations.mix(z, messages, mu), self.lambda1 / (1 + self.lambda1))

    def _coefficients(self, z: Tensor, messages: Tensor, relations: RelationStack) -> Tensor:
        s = relations.roughness(z, messages, self.scaling)
        mu = mirror_descent(s.cpu().numpy(), self.lambda2 / self.lambda1)
        return torch.from_numpy(mu).to(z)


def mirror_descent(s: np.ndarray, penalty: float) -> np.ndarray:
    """The μ on the simplex that minimises s·μ + penalty ‖μ‖²  (Eq. 5, by Algorithm 1).

    Algorithm 1's steps shrink as 1/√t, and need millions of rounds to settle. The objective is
    smooth, so the step here is the inverse of its curvature at μ, and a few dozen are enough.
    """
    if not penalty or not np.isfinite(s).all():
        return np.eye(1, len(s), int(s.argmin()))[0]
    costs, logits = (s - s.min()) / (2 * penalty), np.zeros(len(s))
    for _ in range(_MAX_STEPS):
        mu = np.exp(logits)
        mu /= mu.sum()
        gradient = costs + mu
        # At the optimum, every relation that has any weight has the least gradient.
        if mu @ gradient - gradient.min() < _TOLERANCE:
            break
        logits -= gradient / mu.max()
        logits -= logits.max()
    return mu
