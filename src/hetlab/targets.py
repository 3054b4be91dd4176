"""Classes by their dotted paths, and settings that hold Hydra's `_target_`."""

import dataclasses
import pkgutil
from collections.abc import Iterator
from typing import Any

from hetlab.errors import HetlabError

given: dict[str, type] = {}
"""The classes that a caller has handed over, since one defined in a function has no import."""


def dotted_path(cls: type) -> str:
    given[path := f"{cls.__module__}.{cls.__qualname__}"] = cls
    return path


def locate(path: str, base: Any = object, key: str = "") -> Any:
    """What is at a dotted path, which must be a subclass of `base` if that is given."""
    named = f"{key} {path}".lstrip()
    try:
        found = given.get(path) or pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise HetlabError(f"{named} cannot be imported: {error}") from error
    if base is not object and not (isinstance(found, type) and issubclass(found, base)):
        raise HetlabError(f"{named} is not a subclass of {base.__name__}.")
    return found


def nested_targets(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and "_target_" in value:
        yield value["_target_"]
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from nested_targets(each)


def built(key: str, value: Any, *arguments: Any, **keywords: Any) -> Any:
    """A setting in which Hydra has instantiated each `_target_`."""
    if not any(nested_targets(value)):
        return value
    import hydra

    try:
        return hydra.utils.instantiate(value, *arguments, _convert_="all", **keywords)
    except hydra.errors.InstantiationException as error:
        raise HetlabError(f"{key} cannot be built: {error.__cause__ or error}") from error


def check_storable(key: str, value: Any, owner: type) -> None:
    """A run's folder may come from anyone, so what it can have built must not be any function."""
    import torch

    own = {owner.__module__.partition(".")[0]} - {"hetlab"}
    kinds = torch.nn.Module, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler
    for path in nested_targets(value):
        found = locate(path)
        is_part = isinstance(found, type) and issubclass(found, kinds)
        is_own = str(getattr(found, "__module__", "")).partition(".")[0] in own
        is_functional = path.rpartition(".")[0] in ("torch.nn.functional", "torch.nn.init")
        if "${" in repr(value) or not (
            is_part or is_own or is_functional or dataclasses.is_dataclass(found)
        ):
            raise HetlabError(
                f"{key} cannot hold {path}, since opening the run would call it. A model's nested "
                "_target_ must be a torch module, a function of torch.nn.functional, a dataclass, "
                "or defined in the model's own package."
            )
