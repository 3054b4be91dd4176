"""How a node gathers its neighbours within each relation.

Equations are those of Wu and Wang, "Heterogeneous Graph Tree Networks" (2022). Each convolution
takes `Inbox.stack`, whose own part is z in a tree network and h elsewhere, and gives one message
per row of the `Inbox`.
"""

import torch
from torch import Tensor, nn

from hetlab.graph import Inbox
from hetlab.ops import additive_attention


class MeanConvolution(nn.Module):
    """h_{u,k} = Σ_v Â_{k,uv} h_v + Â_{k,uu} own_u  (Eq. 7 and 14)."""

    def forward(self, states: Tensor, inbox: Inbox) -> Tensor:
        return inbox.mean @ states


class AttentionConvolution(nn.Module):
    """h_{u,k} = Σ_v α_{u,v,k} h_v + α_{u,u,k} own_u  (Eq. 11 and 16, before their ELU),

    with α_{u,·,k} = softmax(LeakyReLU([own_u ‖ h_v] a_k))  (Eq. 12 and 17). Each head attends
    with its own slice of the hidden units.
    """

    def __init__(self, relations: int, hidden: int, heads: int) -> None:
        super().__init__()
        # The halves of a_k that meet the receiver and the sender.
        self.vectors = nn.Parameter(torch.zeros(heads, 2, relations, hidden // heads))

    def forward(self, states: Tensor, inbox: Inbox) -> Tensor:
        def attend(head: Tensor, vectors: Tensor) -> Tensor:
            ends, counts = inbox.end_positions, inbox.entry_weights
            return additive_attention(inbox.pattern, head, vectors.flatten(0, 1), ends, counts)

        if len(self.vectors) == 1:
            return attend(states, self.vectors.squeeze(0))
        heads = (head.contiguous() for head in states.chunk(len(self.vectors), dim=1))
        return torch.cat([*map(attend, heads, self.vectors)], dim=1)
