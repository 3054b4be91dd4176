"""What a seed saw in training, so that its nodes are recognised in later files."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from hetlab.errors import HetlabError
from hetlab.files import atomic_path
from hetlab.graph import Examples, FullGraph, LabelledGraph, Split


@dataclass(frozen=True, eq=False)
class SeenNodes:
    keys: dict[int, Tensor]
    """`node_keys` of the target type; of every type, if parameters belong to single nodes."""
    split: Tensor
    labels: Tensor
    """Of the training nodes only."""
    feature_means: dict[int, Tensor]

    @classmethod
    def of(cls, data: LabelledGraph, every_type: bool) -> "SeenNodes":
        graph, examples = data.graph, data.examples.with_training_labels_only()
        types = range(len(graph.ids)) if every_type else [graph.schema.target]
        keys = {node_type: graph.derived(node_keys, node_type) for node_type in types}
        return cls(keys, examples.split, examples.labels, graph.derived(_feature_means))

    def find(self, graph: FullGraph, node_type: int) -> Tensor:
        """For each node of the graph, its number in training, or -1."""
        keys, known = graph.derived(node_keys, node_type), self.keys[node_type]
        if not len(known):
            return torch.full_like(keys, -1)
        known, order = known.sort(stable=True)
        place = torch.searchsorted(known, keys).clamp(max=len(known) - 1)
        return order[place].where(known[place] == keys, -1)

    def visible(self, data: LabelledGraph) -> Examples:
        """The examples as the model may see them: known nodes have the part and label of training.

        Data in which no node is known keep their own split.
        """
        found = self.find(data.graph, data.graph.schema.target)
        if not (found >= 0).any():
            return data.examples.with_training_labels_only()
        split = self.split[found].where(found >= 0, Split.NONE)
        return Examples.per_node(self.labels[found], split).with_training_labels_only()

    def save(self, path: Path) -> None:
        tensors = {"split": self.split, "labels": self.labels}
        for name in ("keys", "feature_means"):
            tensors |= {f"{name}.{index}": each for index, each in getattr(self, name).items()}
        with atomic_path(path) as scratch:
            scratch.write_bytes(save({name: each.contiguous() for name, each in tensors.items()}))

    @classmethod
    def load(cls, path: Path) -> "SeenNodes":
        def by_type(prefix: str) -> dict[int, Tensor]:
            names = (name for name in tensors if name.startswith(prefix))
            return {int(name.removeprefix(prefix)): tensors[name] for name in names}

        try:
            tensors = load_file(path)
            split, labels = tensors["split"], tensors["labels"]
        except (OSError, SafetensorError, KeyError) as error:
            raise HetlabError(f"{path} is missing or damaged.") from error
        return cls(by_type("keys."), split, labels, by_type("feature_means."))


def node_keys(graph: FullGraph, node_type: int) -> Tensor:
    """A 64-bit digest of each node's id. Saved runs hold these, so the recipe must never change.

    A node's number, or its row in a file, names the same node only in the same graph.
    """
    ids = graph.ids[node_type]
    if list(ids) in ([], ["row"]):
        return torch.arange(graph.count(node_type)) ^ graph.derived(_structure_digest)
    rows = ("\0".join(row).encode() for row in zip(*ids.values(), strict=True))
    return torch.tensor([_digest(row) for row in rows], dtype=torch.int64)


def _digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little", signed=True)


def _structure_digest(graph: FullGraph) -> int:
    counts = [node_type.count for node_type in graph.schema.node_types]
    edges = [hashlib.sha256(each.numpy().ravel().data).hexdigest() for each in graph.edges]
    if not any(each.numel() for each in graph.edges):
        # Without edges, only the features tell two tables of one length apart.
        values = (x if isinstance(x, Tensor) else x.values for x in graph.features if x is not None)
        rounded = (x.bfloat16().float().numpy() for x in values)
        edges += [hashlib.sha256(x.tobytes()).hexdigest() for x in rounded]
    return _digest(repr([counts, edges]).encode())


def _feature_means(graph: FullGraph) -> dict[int, Tensor]:
    means = {}
    for node_type, x in enumerate(graph.features):
        if isinstance(x, Tensor):
            means[node_type] = x.sum(0) / max(len(x), 1)
        elif x is not None:
            sums = x.values.new_zeros(x.shape[1]).index_add_(0, x.pattern.columns, x.values)
            means[node_type] = sums / max(x.shape[0], 1)
    return means
