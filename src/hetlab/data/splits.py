"""Dividing labelled nodes into training, validation and test nodes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hetlab.graph import Examples, Schema, Split
from hetlab.graph.examples import PARTS
from hetlab.tasks import TASKS

SHARES = (0.6, 0.2, 0.2)


def stratified_split(strata: np.ndarray, shares: Sequence[float], seed: int) -> np.ndarray:
    """The `Split` of each item: parts have sizes in proportion to `shares`, and like strata.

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
    return parts + Split.TRAIN


def redrawn(
    schema: Schema, examples: Examples, chosen: Tensor, shares: Sequence[float], seed: int = 0
) -> Examples:
    """The examples, with those in a mask divided anew among training, validation and test."""
    strata, split = TASKS[schema.task].strata(examples.labels[chosen]), examples.split.clone()
    split[chosen] = torch.from_numpy(stratified_split(strata.numpy(), shares, seed)).to(split.dtype)
    return replace(examples, split=split)


def with_validation(schema: Schema, examples: Examples) -> Examples:
    """If there are no validation examples, take a fifth of those for training, as HGB does."""
    if len(examples.part(Split.VAL)):
        return examples
    return redrawn(schema, examples, examples.split == Split.TRAIN, (4, 1))


def with_every_part(schema: Schema, examples: Examples) -> Examples:
    """Without training examples, those that have no part are divided among the missing parts."""
    if not len(examples.part(Split.TRAIN)):
        shares = [0 if len(examples.part(k)) else x for k, x in zip(PARTS, SHARES, strict=True)]
        examples = redrawn(schema, examples, examples.labelled() & (examples.split == 0), shares)
    return with_validation(schema, examples)
