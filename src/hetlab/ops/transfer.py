"""Reading many tensors from a device, with one wait for it."""

from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

_LARGE = 1 << 24
"""A tensor of this many bytes goes by itself: the wait is then nothing beside the copy."""


def on_host(values: Any) -> Any:
    """The same lists, tuples and dicts, with their tensors on the CPU."""
    small: dict[int, Tensor] = {}

    def note(x: Tensor) -> None:
        if not x.is_cpu and x.layout == torch.strided and 0 < x.nbytes < _LARGE:
            small[id(x)] = x

    apply_to_collection(values, Tensor, note)
    arrived = {}
    if parts := [x.detach().contiguous().view(-1).view(torch.uint8) for x in small.values()]:
        copies = torch.cat(parts).cpu().split([len(each) for each in parts])
        for (key, x), copy in zip(small.items(), copies, strict=True):
            arrived[key] = copy.clone().view(x.dtype).view(x.shape)
    return apply_to_collection(
        values, Tensor, lambda x: arrived[id(x)] if id(x) in arrived else x.cpu()
    )
