"""Overrides, typed or from an experiment's grid, as the values of each axis. Imports no torch."""

from collections.abc import Sequence
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override

from hetlab.config.compose import explaining_mistakes, named_depths, own_hydra, spelled
from hetlab.errors import HetlabError
from hetlab.settings import SHORTHANDS

AXIS_OF = {
    key: group
    for group, (own, setting) in SHORTHANDS.items()
    for key in (f"{group}.{own}", f"model.{setting}")
}

Choices = dict[str, list[tuple[Any, str]]]
"""By axis or setting, each of its values with the override that selects it."""


def parse(arguments: Sequence[str]) -> list[Override]:
    with explaining_mistakes(arguments), own_hydra():
        parser = OverridesParser.create(GlobalHydra.instance().config_loader())
        return parser.parse_overrides(list(arguments))


def grid_choices(grid: dict[str, list[Any]]) -> Choices:
    """An experiment's values, as if they had been typed."""
    return typed_choices([f"{key}={','.join(map(_typed, each))}" for key, each in grid.items()])


def typed_choices(typed: list[str]) -> Choices:
    choices: Choices = {}
    with explaining_mistakes(typed):
        for override in OverridesParser.create().parse_overrides(typed):
            add_choices(choices, override)
    return choices


def _typed(value: Any) -> str:
    """Hydra takes no quotes around the option of a group."""
    return value if isinstance(value, str) and value.isidentifier() else spelled(value)


def add_choices(choices: Choices, override: Override) -> None:
    key, written = override.key_or_group, override.get_key_element()
    if override.is_interval_sweep():
        raise HetlabError(f"A sweep lists values. To search a range of {key}, use `hetlab tune`.")
    if override.is_sweep_override():
        texts = [f"{written}={text}" for text in override.sweep_string_iterator()]
    else:
        texts = [str(override.input_line)]
    values = []
    for text in dict.fromkeys(texts):
        value = OverridesParser.create().parse_override(text).value()
        if key == "depth":
            value = named_depths().get(str(value), value)
            text = f"depth.layers={value}" if isinstance(value, int) else text
        values.append((value, text))
    axis = AXIS_OF.get(key, key)
    if axis in choices and axis != "experiment":
        raise HetlabError(f"{axis} is given twice. List all of its values once, as in {key}=a,b.")
    choices.setdefault(axis, []).extend({text: (value, text) for value, text in values}.values())
    if not values:
        raise HetlabError(f"{override.input_line} gives no value.")
