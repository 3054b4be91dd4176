"""Yang et al., "Simple and Efficient Heterogeneous Graph Neural Network" (2023)."""

from functools import partial
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from annotated_types import Ge
from torch import Tensor, nn

from hetlab.errors import HetlabError
from hetlab.graph import Batch, Examples, Graph, Schema
from hetlab.graph.features import log_degrees
from hetlab.graph.metapaths import MetaPath, NamedPaths, choose_metapaths
from hetlab.graph.metapaths.propagation import (
    coverage,
    mean_inputs,
    path_matrix,
    path_mean,
    propagated_labels,
)
from hetlab.graph.sampling.chunked import joined
from hetlab.layers.basic import Dropout, Linear
from hetlab.layers.inputs import glorot
from hetlab.layers.lookup import mixed_rows
from hetlab.layers.projection import TypeInput
from hetlab.models.base import NodeModel
from hetlab.ops.precision import full_precision
from hetlab.settings import Count, Rate
from hetlab.tasks import TASKS


class PReLU(nn.Module):
    """Torch's own spends longer on its slope's gradient than the model does on all its products."""

    def __init__(self) -> None:
        super().__init__()
        self.slope = nn.Parameter(torch.tensor(0.25))

    def forward(self, x: Tensor) -> Tensor:
        return x.relu().lerp(x, self.slope)


class BatchNorm(nn.BatchNorm1d):
    """Without a scale or shift. A lone node has no spread, and takes the running statistics."""

    def __init__(self, width: int) -> None:
        # An epoch is one step, and torch's usual 0.1 would leave the statistics ten behind.
        super().__init__(width, momentum=0.5, affine=False)

    def forward(self, x: Tensor) -> Tensor:
        if len(x) > 1:
            return super().forward(x)
        return F.batch_norm(x, self.running_mean, self.running_var)


class PathProjection(nn.Module):
    """A linear layer for each meta-path, on nodes × paths × hidden, normalised over all paths."""

    def __init__(self, paths: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.linears = nn.ModuleList(Linear(hidden, hidden) for _ in range(paths))
        self.finish = nn.Sequential(nn.LayerNorm([paths, hidden]), PReLU(), Dropout(dropout))

    def forward(self, h: Tensor) -> Tensor:
        each = zip(self.linears, h.transpose(0, 1).contiguous(), strict=True)
        return self.finish(torch.stack([linear(path) for linear, path in each], dim=1))


class SemanticFusion(nn.Module):
    """h_i ← γ Σ_j softmax_j(q_i · k_j / √d) v_j + h_i, over the meta-paths i, j of each node."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.widths = [max(hidden // 4, 1)] * 2 + [hidden]
        self.query_key_value = Linear(hidden, sum(self.widths))
        self.gamma = nn.Parameter(torch.zeros(()))

    def forward(self, h: Tensor) -> Tensor:
        mapped = self.query_key_value(h.flatten(0, 1)).unflatten(0, h.shape[:2])
        q, k, v = mapped.split(self.widths, dim=2)
        attention = ((q @ k.mT).to(h.dtype) * q.shape[2] ** -0.5).softmax(2)
        return full_precision(torch.baddbmm)(h, self.gamma * attention, v)


class SeHGNN(NodeModel):
    """Means of features and of training labels along each meta-path, a projection for each, a
    transformer over them, and an MLP of `task_layers` layers.

    On a whole graph, Â (X W) stands for the authors' stored (Â X) W: the same, but sparse features
    stay sparse. A batch or a chunk reads its rows of Â X.
    """

    needs_whole_graph, reads_labels = None, True

    def __init__(
        self,
        schema: Schema,
        *,
        metapaths: NamedPaths = None,
        hops: Count = 2,
        max_metapaths: Count = 48,
        label_hops: Annotated[int, Ge(0)] = 2,
        label_metapaths: NamedPaths = None,
        hidden: Count = 64,
        task_layers: Count = 2,
        residual: bool = False,
        normalise_logits: bool = False,
        input_dropout: Rate = 0,
        dropout: Rate = 0,
        degrees: bool = False,
        embeddings: bool = False,
        **training: Any,
    ) -> None:
        super().__init__(schema, hidden, **training)
        self.paths = choose_metapaths(schema, metapaths, hops, max_metapaths)
        label_paths = choose_metapaths(schema, label_metapaths, label_hops, max_metapaths)
        self.label_paths = [path for path in label_paths if path.steps and path.closed]
        self.inputs = nn.ModuleList(
            TypeInput(schema, path.types[-1], hidden, degrees=degrees, embeddings=embeddings)
            for path in self.paths
        )
        self.label_inputs = nn.ModuleList(
            Linear(self.task.outputs, hidden, bias=False) for _ in self.label_paths
        )
        for parameter in (*self.inputs.parameters(), *self.label_inputs.parameters()):
            bound = 0.5 if parameter.dim() == 2 else 0
            nn.init.uniform_(parameter, -bound, bound)

        paths = len(self.paths) + len(self.label_paths)
        self.project = nn.Sequential(*(PathProjection(paths, hidden, dropout) for _ in range(2)))
        self.fuse = SemanticFusion(hidden)
        self.concatenate = Linear(paths * hidden, hidden)
        self.residual = Linear(hidden, hidden, bias=False) if residual else None
        self.mlp = nn.Sequential(PReLU(), Dropout(dropout))
        for _ in range(task_layers - 1):
            layer = Linear(hidden, hidden, bias=False), BatchNorm(hidden)
            self.mlp.extend([*layer, PReLU(), Dropout(dropout)])
        if normalise_logits:
            outputs = self.task.outputs
            self.classify = nn.Sequential(Linear(hidden, outputs, bias=False), BatchNorm(outputs))
        for module in (self.project, self.concatenate, self.mlp, self.classify):
            for each in module.modules():
                if isinstance(each, Linear):
                    glorot(each)
        self.drop_input = Dropout(input_dropout)

    def embed(
        self, graph: Graph, known: Examples | None = None, nodes: Tensor | None = None
    ) -> Tensor:
        """Past the means, nodes are independent, so only the given `nodes` need be computed."""
        if nodes is None:
            nodes = torch.arange(graph.count(self.schema.target), device=graph.device)
        batches = graph.target_batches(nodes, len(self.paths) + len(self.label_paths))
        return joined((self._embed_rows(*each, known) for each in batches), len(nodes))

    def states(self, batch: Batch) -> Tensor:
        return self.embed(batch.graph, batch.known, batch.nodes)

    def _embed_rows(self, graph: Graph, rows: Tensor | slice, known: Examples | None) -> Tensor:
        means = [
            _projected_mean(graph, path, project)[rows]
            for path, project in zip(self.paths, self.inputs, strict=True)
        ]
        for path, project in zip(self.label_paths, self.label_inputs, strict=True):
            sums = graph.per_node(self.schema.target, _label_means, path, known)[rows]
            means.append(project(self.task.standardised(sums).to(graph.dtype)))
        h = self.drop_input(torch.stack(means, dim=1))
        out = self.concatenate(self.fuse(self.project(h)).flatten(1))
        return self.mlp(out if self.residual is None else out + self.residual(h[:, 0]))


def _label_means(graph: Graph, path: MetaPath, known: Examples | None) -> Tensor:
    if known is None:
        raise HetlabError("SeHGNN reads the training labels too: call its `logits` with a batch.")
    labels = TASKS[graph.schema.task].label_matrix(known.labels, len(graph.schema.classes))
    return propagated_labels(graph, path, known.nodes, labels)


def _projected_mean(graph: Graph, path: MetaPath, project: Any) -> Tensor:
    """Â f(X), which for an affine f is Â 1 · f(Â X / Â 1)."""
    if graph is graph.whole:
        return path_mean(graph, path, project(graph))
    stored = partial(graph.per_node, graph.schema.target)
    x = None if project.features is None else stored(mean_inputs, path, _features)
    degrees = None if project.degrees is None else stored(mean_inputs, path, log_degrees)
    learned = project.learned
    if project.per_node:
        learned = mixed_rows(stored(path_matrix, path), learned)
    return stored(coverage, path) * project.of(x, degrees, learned, graph.count(path.types[0]))


def _features(graph: Graph, node_type: int) -> Any:
    return graph.features[node_type]
