"""How a node gathers its neighbours within each relation.

Equations are those of Wu and Wang, "Heterogeneous Graph Tree Networks" (2022). Each convolution
takes `Inbox.stack`, whose own part is z in a tree network and h elsewhere, and gives one message
per slot.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hetlab.graph import Inbox
from hetlab.layers.attention import counted
from hetlab.ops import edge_attention, linear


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
        terms = linear(states, torch.block_diag(*self.vectors.flatten(1, 2)).T)
        receiver, sender = inbox.end_positions
        scores = [
            head.flatten().index_select(0, receiver) + head.flatten().index_select(0, sender)
            for head in terms.chunk(len(self.vectors), dim=1)
        ]
        logits = counted(F.leaky_relu(torch.stack(scores), 0.2), inbox.entry_weights)
        return edge_attention(inbox.pattern, logits, states)
