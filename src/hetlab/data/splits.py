"""Dividing labelled nodes into training, validation and test nodes."""

from collections.abc import Sequence

import numpy as np


def stratified_split(strata: np.ndarray, shares: Sequence[float], seed: int) -> np.ndarray:
    """The part of each item: parts have sizes in proportion to `shares`, and like strata.

    Every stratum has a member in the first part, so that a rare class is still trained on.
    """
    count = len(strata)
    order = np.random.default_rng(seed).permutation(count)
    order = order[np.argsort(strata[order], kind="stable")]
    _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    rank = np.arange(count) - np.repeat(starts, sizes)
    # Spread each stratum evenly over [0, 1); any cut of that line is then stratified.
    position = np.where(rank == 0, 0, (rank + 0.5) / np.repeat(sizes, sizes))
    ends = np.round(np.cumsum(shares) / np.sum(shares) * count)
    parts = np.empty(count, dtype=np.int64)
    parts[order[np.argsort(position, kind="stable")]] = np.searchsorted(
        ends, np.arange(count), side="right"
    )
    return parts
