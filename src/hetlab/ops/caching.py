"""Computing a tensor once, in a form that training can still use after Lightning has predicted.

Lightning evaluates in inference mode, and autograd refuses the tensors that were made in it.
"""

import functools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

import torch

Value = TypeVar("Value")

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if not torch.is_inference_mode_enabled():
                return super().__get__(instance, owner)
            with torch.inference_mode(False), torch.no_grad():
                return super().__get__(instance, owner)


class Memo:
    """A constant object that remembers what is derived from it."""

    def derived(self, build: Callable[..., Value], *arguments: Hashable) -> Value:
        """`build(self, *arguments)`, computed once and shared by all layers, epochs and seeds."""
        memory, key = vars(self).setdefault("_derived", {}), (build, *arguments)
        if key not in memory:
            with torch.inference_mode(False), torch.no_grad():
                memory[key] = build(self, *arguments)
        return memory[key]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_derived"}

    @property
    def has_derived(self) -> bool:
        return bool(vars(self).get("_derived"))
