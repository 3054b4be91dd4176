"""Whether the gap between two cells is more than their seeds would give by chance."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import stdtr

from hetlab.studies.report.results import Estimate

LEVEL = 0.05
FEWEST_SEEDS = 3


def against(best: int, rivals: Mapping[int, Estimate]) -> dict[int, float]:
    """The corrected p-value of each other rival's gap to the best, if both have enough seeds."""
    enough = [k for k, each in rivals.items() if len(each.values) >= FEWEST_SEEDS]
    others = [k for k in enough if k != best and best in enough]
    corrected = holm([p_value(rivals[best], rivals[k]) for k in others])
    return dict(zip(others, corrected, strict=True))


def p_value(first: Estimate, second: Estimate) -> float:
    """Two-sided, by Yuen's test of trimmed means. With nothing trimmed, that is Welch's t-test."""
    (a, freedom_a), (b, freedom_b) = _squared_error(first), _squared_error(second)
    gap = abs(first.mean - second.mean)
    if a + b == 0:  # As on a small test set, where every seed gets the same nodes right.
        return 1.0 if first.ties(second) else 0.0
    freedom = (a + b) ** 2 / (a**2 / freedom_a + b**2 / freedom_b)
    return float(2 * stdtr(freedom, -gap / math.sqrt(a + b)))


def _squared_error(estimate: Estimate) -> tuple[float, int]:
    """Of the mean, with its degrees of freedom."""
    values = np.sort(estimate.values)
    cut = len(values) // 10 if estimate.trimmed else 0
    kept = len(values) - 2 * cut
    winsorised = values.clip(values[cut], values[-1 - cut]) - values[cut]
    return float(winsorised.var() * len(values) / (kept * (kept - 1))), kept - 1


def holm(p_values: Sequence[float]) -> list[float]:
    corrected, highest = list(p_values), 0.0
    for rank, position in enumerate(np.argsort(p_values)):
        highest = max(highest, (len(p_values) - rank) * p_values[position])
        corrected[position] = min(highest, 1)
    return corrected


def describe(trimmed: bool) -> str:
    test = "Yuen's test of trimmed means (Welch's t-test below 10 seeds)"
    return f"{test}, with Holm's correction" if trimmed else "Welch's t-test with Holm's correction"


def format_p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
