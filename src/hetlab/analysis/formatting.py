"""Scores as text."""

IN_TARGET_UNITS = ("mae", "rmse", "r2")


def format_score(name: str, value: float) -> str:
    """A share as a percentage, and any other score to four digits."""
    return format_number(value) if name in IN_TARGET_UNITS else f"{100 * value:.2f}"


def format_number(value: float, sign: str = "-") -> str:
    """To four digits or more: a price reads as 148,020, not as 1.48e+05."""
    return format(value, f"{sign},.0f" if 1000 <= abs(value) < 1e12 else f"{sign}.4g")
