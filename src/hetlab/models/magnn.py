"""Fu et al., "MAGNN: Metapath Aggregated Graph Neural Network" (2020)."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hetlab.errors import require
from hetlab.graph import Graph, Schema
from hetlab.graph.metapaths import MetaPath, NamedPaths, Step, derive_metapaths, resolve_metapaths
from hetlab.graph.walks import instances
from hetlab.layers.attention import head_width
from hetlab.layers.basic import Dropout, Linear
from hetlab.layers.inputs import FeatureChoice, LinearInputs, glorot
from hetlab.layers.semantic import PathAttention
from hetlab.models.base import NodeModel
from hetlab.ops import SparseMatrix, SparsePattern, end_sums, linear, row_softmax
from hetlab.settings import Count, Rate


class Instances:
    """A meta-path's sampled instances, as two sparse matrices."""

    of_nodes: SparsePattern
    """Nodes × instances: those that start at each node."""
    mean: SparseMatrix
    """Instances × (position, node): it averages over the nodes along each instance."""

    def __init__(self, graph: Graph, path: MetaPath, walks: int) -> None:
        nodes = instances(graph, path, walks)
        length, count = nodes.shape
        numbers = torch.arange(count, device=graph.device)
        self.of_nodes = SparsePattern(nodes[0], numbers, (graph.count(path.types[0]), count))
        *starts, total = accumulate(map(graph.count, path.types), initial=0)
        columns = (nodes.T + nodes.new_tensor(starts)).flatten()
        members = SparsePattern(numbers.repeat_interleave(length), columns, (count, total))
        self.mean = members.mean_matrix(graph.dtype)


class InstanceAttention(nn.Module):
    """h_u = ‖_k ELU(Σ_P α^k_P h_P), with α^k = softmax(LeakyReLU(a^k · [h_u ‖ h_P])) over the
    instances P that start at u.
    """

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.own = nn.Parameter(torch.empty(heads, width))
        self.instance = nn.Parameter(torch.empty(heads, width))
        glorot(self)
        self.drop = Dropout(dropout)

    def forward(self, pattern: SparsePattern, own: Tensor, encoded: Tensor) -> Tensor:
        scores = end_sums(pattern, linear(own, self.own.T).T, linear(encoded, self.instance.T).T)
        attention = self.drop(row_softmax(pattern, F.leaky_relu(scores, inplace=True)))
        return F.elu(torch.cat([SparseMatrix(pattern, head) @ encoded for head in attention], 1))


class Rotations(nn.Module):
    """The relational rotation encoder: o_i = h_i + o_{i−1} ⊙ r_i from the far end of an instance,
    and h_P = o_n / (n + 1). Pairs of units are complex numbers, and each r = e^{iθ}.

    Unrolled, h_P is the mean of its nodes, each turned by the steps between it and the start. So
    each node is turned once, however many instances it lies on.
    """

    def __init__(self, paths: list[MetaPath], width: int) -> None:
        super().__init__()
        ends = {step: path.types[i : i + 2] for path in paths for i, step in enumerate(path.steps)}
        self.steps: list[Step] = list(ends)
        self.angles = None
        if ends:
            # A step and its reverse start as inverses, so both ends of a closed path line up.
            phases = torch.rand(max(map(max, ends.values())) + 1, width // 2) * torch.pi
            self.angles = nn.Parameter(
                torch.stack([phases[a] - phases[b] for a, b in ends.values()])
            )

    def forward(self, path: MetaPath, h: Mapping[int, Tensor]) -> Tensor:
        """The turned states of the nodes at each position, one on top of the other."""
        turned = [h[path.types[0]]]
        if self.angles is not None:
            angles = torch.stack([self.angles[self.steps.index(x)] for x in path.steps]).cumsum(0)
            for node_type, angle in zip(path.types[1:], angles, strict=True):
                real, imaginary = h[node_type].chunk(2, dim=1)
                cos, sin = angle.cos(), angle.sin()
                parts = real * cos - imaginary * sin, real * sin + imaginary * cos
                turned.append(torch.cat(parts, dim=1))
        return torch.cat(turned)


class MAGNNLayer(nn.Module):
    """Updates each node type at which one of the `paths` starts, to width × heads units."""

    def __init__(
        self, paths: list[MetaPath], width: int, heads: int, semantic_hidden: int, dropout: float
    ) -> None:
        super().__init__()
        self.paths = paths
        self.receivers = sorted({path.types[0] for path in paths})
        self.rotate = Rotations(paths, width)
        # The empty path has one instance per node, and so nothing to attend to.
        self.attend = nn.ModuleList(
            InstanceAttention(width, heads, dropout) if path.steps else Linear(width, width * heads)
            for path in paths
        )
        self.combine: Any = nn.ModuleList(
            PathAttention([p for p in paths if p.types[0] == each], width * heads, semantic_hidden)
            for each in self.receivers
        )

    def forward(self, graph: Graph, h: Mapping[int, Tensor], walks: int) -> dict[int, Tensor]:
        by_path = {}
        for path, attend in zip(self.paths, self.attend, strict=True):
            if path.steps:
                sample = graph.derived(Instances, path, walks)
                encoded = sample.mean @ self.rotate(path, h)
                by_path[path] = attend(sample.of_nodes, h[path.types[0]], encoded)
            else:
                by_path[path] = F.elu(attend(h[path.types[0]]))
        return {
            receiver: combine([by_path[path] for path in combine.paths])
            for receiver, combine in zip(self.receivers, self.combine, strict=True)
        }


class MAGNN(NodeModel):
    """Nodes have `hidden / heads` units, which every head reads. Between layers, a node type at
    which no meta-path starts keeps its state.
    """

    needs_whole_graph = "it reads the instances of meta-paths, found over the whole graph"

    def __init__(
        self,
        schema: Schema,
        *,
        metapaths: NamedPaths = None,
        hops: Count = 2,
        max_metapaths: Count = 12,
        walks: Count = 100,
        layers: Count = 1,
        hidden: Count = 64,
        heads: Count = 8,
        semantic_hidden: Count = 128,
        dropout: Rate = 0,
        attention_dropout: Rate = 0,
        features: FeatureChoice = "all",
        degrees: bool = False,
        embeddings: bool = False,
        **training: Any,
    ) -> None:
        super().__init__(schema, hidden, **training)
        self.walks, width = walks, head_width(hidden, heads)
        require(width % 2 == 0, "model.hidden / model.heads", "even, for the rotations", width)
        if metapaths is None:
            paths = derive_metapaths(schema, hops, max_metapaths)
        else:
            paths = resolve_metapaths(schema, metapaths)
        rule = f"paths of which one starts at {schema.node_types[schema.target].name!r}"
        require(schema.target in (p.types[0] for p in paths), "model.metapaths", rule, metapaths)

        needed = {schema.target}
        self.layers: Any = nn.ModuleList()
        for _ in range(layers):
            used = [path for path in paths if path.types[0] in needed]
            needed = needed.union(*(path.types for path in used))
            self.layers.insert(
                0, MAGNNLayer(used, width, heads, semantic_hidden, attention_dropout)
            )
        self.project = LinearInputs(
            schema, sorted(needed), width, features=features, degrees=degrees, embeddings=embeddings
        )
        self.narrow = nn.ModuleList(Linear(hidden, width) for _ in range(layers - 1))
        glorot(self.narrow)
        glorot(self.classify)
        self.drop = Dropout(dropout)
        self.same_in_training = not (dropout or attention_dropout)

    def embed(self, graph: Graph) -> Tensor:
        h = {node_type: self.drop(z) for node_type, z in self.project(graph).items()}
        for layer, narrow in zip(self.layers, self.narrow, strict=False):
            h |= {each: F.elu(narrow(z)) for each, z in layer(graph, h, self.walks).items()}
        return self.layers[-1](graph, h, self.walks)[self.schema.target]

    def relation_weights(self) -> dict[str, dict[str, float]]:
        return {
            f"layer {number}": {
                path: weight
                for combine in layer.combine
                for path, weight in combine.weights(self.schema).items()
            }
            for number, layer in enumerate(self.layers, 1)
        }
