"""Under autocast, only dense products are in half precision. Sums and softmax never are."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])


def is_mixed() -> bool:
    return torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda")


def widened(x: Any) -> Any:
    is_half = isinstance(x, Tensor) and x.dtype in (torch.bfloat16, torch.float16)
    return x.float() if is_half else x


def full_precision(function: Function) -> Function:
    """Run a function outside autocast, with its half-precision arguments in float32."""

    @wraps(function)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                with torch.autocast(device, enabled=False):
                    return wrapped(*map(widened, arguments), **keywords)
        return function(*arguments, **keywords)

    return cast(Function, wrapped)
