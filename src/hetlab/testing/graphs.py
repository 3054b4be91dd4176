"""Small graphs for tests: random ones, and the awkward ones by name."""

from typing import Any

import torch
from torch_geometric.data import HeteroData

from hetlab.data.module import Reader

Types = dict[str, tuple[int, int]]
Relations = dict[tuple[str, str, str], int]


class Given(Reader):
    """A data set around a graph that a test has made."""

    def __init__(self, data: HeteroData, **settings: Any) -> None:
        super().__init__(**settings)
        self.data = data

    def read(self) -> HeteroData:
        return self.data


def make_data(types: Types, relations: Relations, seed: int = 0) -> HeteroData:
    """`types` maps a name to (count, width), the target first; `relations` maps to edge counts.

    Types with more than four features get sparse ones.
    """
    random = torch.Generator().manual_seed(seed)
    data = HeteroData()
    for name, (count, width) in types.items():
        data[name].num_nodes = count
        if width:
            kept = torch.rand(count, width, generator=random) < (0.15 if width > 4 else 1)
            data[name].x = torch.randn(count, width, generator=random) * kept
    for (sender, name, receiver), edges in relations.items():
        counts = types[sender][0], types[receiver][0]
        size = (edges if all(counts) else 0,)
        ends = [torch.randint(max(count, 1), size, generator=random) for count in counts]
        data[sender, name, receiver].edge_index = torch.stack(ends)
    data.target, data.classes = next(iter(types)), ["x", "y", "z"]
    target = data[data.target]
    target.y = torch.randint(3, (target.num_nodes,), generator=random)
    for part, key in enumerate(["train_mask", "val_mask", "test_mask"]):
        target[key] = torch.arange(target.num_nodes) % 3 == part
    return data


_TWO = {"a": (9, 3), "b": (6, 8)}
_BOTH_WAYS = {("a", "ab", "b"): 14, ("b", "ba", "a"): 14}
AWKWARD: dict[str, tuple[Types, Relations]] = {
    "a type that receives nothing": (_TWO, {("b", "r", "a"): 12, ("a", "s", "a"): 9}),
    "a target that receives nothing": (_TWO, {("a", "r", "b"): 12}),
    "no relations": (_TWO, {}),
    "featureless types": ({"a": (9, 0), "b": (6, 0)}, _BOTH_WAYS),
    "a featureless type that receives nothing": ({"a": (9, 3), "b": (6, 0)}, {("b", "r", "a"): 9}),
    "an empty relation": (_TWO, _BOTH_WAYS | {("b", "empty", "a"): 0}),
    "an empty type": (
        _TWO | {"c": (0, 2)},
        _BOTH_WAYS | {("c", "r", "a"): 0, ("a", "r", "c"): 0, ("b", "r", "c"): 0},
    ),
    "isolated nodes": ({"a": (30, 3), "b": (20, 8)}, {("a", "r", "b"): 4, ("b", "r", "a"): 4}),
    "self-relations": (_TWO, _BOTH_WAYS | {("a", "r", "a"): 25, ("b", "r", "b"): 9}),
    "two relations between one pair": (_TWO, _BOTH_WAYS | {("b", "again", "a"): 70}),
    "one node type": ({"a": (12, 3)}, {("a", "r", "a"): 30}),
    "many relations": ({"a": (12, 3)}, {("a", f"r{k}", "a"): 3 for k in range(20)}),
    "odd names": (
        {"train": (9, 3), "type": (5, 2), "a.b c": (4, 8)},
        {
            ("type", "type", "train"): 9,
            ("a.b c", "type", "train"): 9,
            ("train", "to.é", "a.b c"): 9,
        },
    ),
}


def awkward(name: str) -> HeteroData:
    return make_data(*AWKWARD[name])
