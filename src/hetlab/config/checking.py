"""Checking settings against the annotations of the class that takes them."""

import inspect
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from hetlab.errors import HetlabError, unknown

_STRICT = ConfigDict(strict=True, allow_inf_nan=False, arbitrary_types_allowed=True)


def check_value(key: str, value: Any, annotation: Any) -> None:
    try:
        TypeAdapter(annotation, config=_STRICT).validate_python(value)
    except ValidationError as error:
        rules = (
            "a list of " * any(isinstance(place, int) for place in each["loc"])
            + each["msg"].removeprefix("Input should be ")
            for each in error.errors()
        )
        rule = " or ".join(dict.fromkeys(rules))
        raise HetlabError(f"{key} must be {rule}, not {value!r}.") from error


def check_arguments(section: str, settings: dict[str, Any], cls: type) -> None:
    """Refuse a setting that `cls` does not take, and a value that its annotation rules out."""
    annotations = _annotations(cls)
    for name, value in settings.items():
        if name not in annotations:
            raise unknown("setting", f"{section}.{name}", (f"{section}.{n}" for n in annotations))
        check_value(f"{section}.{name}", value, annotations[name])


def _annotations(cls: type) -> dict[str, Any]:
    """A constructor's parameters, with those that its `**keywords` pass on to a base class."""
    annotations: dict[str, Any] = {}
    for base in cls.__mro__[:-1]:
        if "__init__" not in vars(base):
            continue
        constructor = inspect.unwrap(vars(base)["__init__"])
        hints = get_type_hints(constructor, include_extras=True)
        _, *parameters = inspect.signature(constructor).parameters.values()
        named = [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
        annotations = {name: hints.get(name, Any) for name in named} | annotations
        if len(named) == len(parameters):
            break
    return annotations
