"""The ensemble message-passing layer of Wang et al., "Ensemble Multi-Relational Graph Neural
Networks" (2022): one round of alternating descent on

    ‖Z − H‖² + λ1 Σ_r μ_r tr(Zᵀ L_r Z) + λ2 ‖μ‖², with μ on the simplex  (Eq. 4).
"""

import torch
from torch import Tensor, nn

from hetlab.graph.structure.ensemble import RelationStack, Scaling
from hetlab.layers.statistic import GraphStatistic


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
        return best_coefficients(s, self.lambda2 / self.lambda1).to(z)


def best_coefficients(s: Tensor, penalty: float) -> Tensor:
    """The μ on the simplex that minimises s·μ + penalty ‖μ‖²  (Eq. 5).

    Algorithm 1 approaches it by mirror descent. It is also the projection of −s / (2 penalty) onto
    the simplex, which one sort gives exactly, with no wait for the device.
    """
    ranks = torch.arange(1, len(s) + 1, device=s.device)
    if not penalty:
        return (ranks == s.argmin() + 1).to(s.dtype)
    gains = (s.min() - s) / (2 * penalty)
    threshold = ((gains.sort(descending=True).values.cumsum(0) - 1) / ranks).max()
    return (gains - threshold).clamp(min=0)
