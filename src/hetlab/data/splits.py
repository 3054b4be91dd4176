"""Dividing labelled nodes into training, validation and test nodes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hetlab.graph import Graph, Split

_QUANTILES = 10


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


def stratified_graph_split(
    graph: Graph, nodes: Tensor, shares: Sequence[float], seed: int
) -> Tensor:
    """The graph's split, with `nodes` divided anew among training, validation and test."""
    labels = graph.labels[nodes]
    if graph.schema.task == "multilabel":
        labels = labels.unique(dim=0, return_inverse=True)[1]
    elif graph.schema.task == "regression":
        labels = labels.argsort(stable=True).argsort() * _QUANTILES // max(len(labels), 1)
    split = graph.split.clone()
    parts = stratified_split(labels.numpy(), shares, seed) + Split.TRAIN
    split[nodes] = torch.from_numpy(parts).to(split.dtype)
    return split


def with_validation(graph: Graph) -> Graph:
    """If a graph has no validation nodes, give it a fifth of its training nodes, as HGB does."""
    if len(graph.nodes(Split.VAL)):
        return graph
    return replace(graph, split=stratified_graph_split(graph, graph.nodes(Split.TRAIN), (4, 1), 0))
