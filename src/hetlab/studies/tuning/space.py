"""The settings that a search varies, and their Optuna distributions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from hetlab.errors import require


@dataclass(frozen=True)
class Choices:
    """Optuna sees positions: in order if all the values are numbers, else as categories."""

    values: list[Any]

    @property
    def distribution(self) -> BaseDistribution:
        if all(map(_is_number, self.values)):
            return IntDistribution(0, len(self.values) - 1)
        return CategoricalDistribution(range(len(self.values)))

    def value(self, parameter: Any) -> Any:
        return self.values[parameter]

    def parameter(self, value: Any) -> Any:
        return self.values.index(value) if value in self.values else None


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False

    @property
    def values(self) -> list[Any]:
        return [self.low, self.high]

    @property
    def distribution(self) -> BaseDistribution:
        return FloatDistribution(self.low, self.high, self.log)

    def value(self, parameter: Any) -> Any:
        """To three digits, so that the winner can be read and typed."""
        return min(max(float(f"{parameter:.3g}"), self.low), self.high)

    def parameter(self, value: Any) -> Any:
        return value if _is_number(value) and self.low <= value <= self.high else None


Space = dict[str, Choices | Range]
"""By the setting's name. `parameter` is None for a value outside the space."""


def path_of(name: str) -> list[str]:
    """Where a setting is in the config. It is the model's, unless it names another section."""
    path = name.split(".")
    return path if path[1:] and path[0] in ("optimizer", "scheduler") else ["model", *path]


def dimensions(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """What a space's config gives for each name, such as `lr` or `arguments.heads`."""
    for key, given in config.items():
        if isinstance(given, dict) and given and not given.keys() & {"low", "high", "log"}:
            yield from dimensions(given, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", given


def parse_space(config: dict[str, Any]) -> Space:
    return {name: _dimension(name, given) for name, given in config.items() if given is not None}


def _dimension(name: str, given: Any) -> Choices | Range:
    if isinstance(given, list) and given:
        return Choices(sorted(given) if all(map(_is_number, given)) else given)
    rule = "a list of values, or a range such as {low: 0.001, high: 0.1, log: true}"
    well_formed = (
        isinstance(given, dict)
        and given.keys() - {"log"} == {"low", "high"}
        and _is_number(given["low"])
        and _is_number(given["high"])
    )
    require(well_formed, f"space.{name}", rule, given)
    found = Range(float(given["low"]), float(given["high"]), bool(given.get("log")))
    require(found.low < found.high, f"space.{name}.low", f"below {found.high}", found.low)
    require(found.low > 0 or not found.log, f"space.{name}.low", "above 0 with log", found.low)
    return found


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
