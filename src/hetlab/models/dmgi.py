"""Park et al., "Unsupervised Attributed Multiplex Network Embedding" (2020), semi-supervised."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hetlab.graph import Batch, Graph, Schema
from hetlab.graph.metapaths import MetaPath, NamedPaths, choose_metapaths
from hetlab.graph.metapaths.neighbourhood import Neighbourhood
from hetlab.layers.basic import Dropout, Linear
from hetlab.layers.inputs import glorot
from hetlab.layers.projection import TypeInput
from hetlab.models.base import NodeModel
from hetlab.ops import Features, SparseMatrix
from hetlab.ops.precision import full_precision
from hetlab.settings import Count, NonNegative, Positive, Rate


def unit_rows(graph: Graph, node_type: int) -> Features:
    """A type's features, scaled so that each row's absolute values sum to 1."""
    x = graph.features[node_type]
    assert x is not None
    if isinstance(x, Tensor):
        return F.normalize(x, p=1)
    sums = x.pattern.row_sum(x.values.abs()).clamp(min=1e-12)
    return SparseMatrix(x.pattern, x.values / sums[x.pattern.rows])


class PathEncoder(nn.Module):
    """H = ReLU(D^-½ (A + w I) D^-½ X W) on one meta-path's graph, for X and for its shuffled rows.

    A path that ends at another node type has no I, and takes that type's features.
    """

    def __init__(
        self, schema: Schema, path: MetaPath, hidden: int, dropout: float, self_weight: float
    ) -> None:
        super().__init__()
        self.path, self.self_weight = path, self_weight if path.closed else 0
        width = schema.node_types[path.types[-1]].width
        self.features = Linear(width, hidden, bias=False) if width else None
        self.featureless = None if width else TypeInput(schema, path.types[-1], hidden)
        glorot(self)
        self.drop = Dropout(dropout)

    def forward(self, graph: Graph, walks: int | None, shuffle: Tensor) -> tuple[Tensor, ...]:
        if self.features is not None:
            xw = self.features(self.drop(graph.derived(unit_rows, self.path.types[-1])))
        else:
            assert self.featureless is not None
            xw = self.featureless(graph)
        neighbours = graph.derived(Neighbourhood, self.path, walks)
        left, right = ((d + self.self_weight).clamp(min=1).rsqrt() for d in neighbours.degrees)
        both = torch.cat([xw, xw.index_select(0, shuffle)], dim=1) * right
        sums = neighbours.matrix @ both
        if self.self_weight:
            sums = sums.add(both, alpha=self.self_weight)
        return (sums * left).relu().chunk(2, dim=1)


class DMGI(NodeModel):
    """J = Σ_r L_r + α ℓ_cs + γ ℓ_sup, which trains a consensus embedding Z with a row per node.

    L_r: the discriminator σ(hᵀ M s_r) tells H_r from the shuffled H̃_r, where s_r = σ(mean of H_r)
    ℓ_cs = ‖Z − mean_r H_r‖² − ‖Z − mean_r H̃_r‖²
    ℓ_sup: the loss of a linear layer on Z

    Predictions come from a second linear layer, which reads Z but does not move it. The authors
    fit that one afterwards; here it learns alongside, so that validation can choose the epoch.
    """

    needs_whole_graph = "its loss compares an embedding of every node with shuffled ones"

    def __init__(
        self,
        schema: Schema,
        *,
        metapaths: NamedPaths = None,
        hops: Count = 2,
        max_metapaths: Count = 12,
        walks: Count | None = None,
        hidden: Count = 64,
        dropout: Rate = 0.5,
        self_weight: NonNegative = 3,
        alpha: Positive = 0.001,
        gamma: NonNegative = 0.1,
        classifier_lr: Positive = 0.01,
        **training: Any,
    ) -> None:
        super().__init__(schema, hidden, **training)
        self.walks, self.alpha, self.gamma, self.classifier_lr = walks, alpha, gamma, classifier_lr
        self.paths = choose_metapaths(schema, metapaths, hops, max_metapaths)
        self.encoders = nn.ModuleList(
            PathEncoder(schema, path, hidden, dropout, self_weight) for path in self.paths
        )
        self.discriminator = nn.Parameter(nn.init.xavier_uniform_(torch.empty(hidden, hidden)))
        self.discriminator_bias = nn.Parameter(torch.zeros(()))
        nodes = schema.node_types[schema.target].count
        self.consensus = nn.Parameter(nn.init.xavier_normal_(torch.empty(1, nodes, hidden))[0])
        self.supervise = Linear(hidden, self.task.outputs)

    @property
    def knows_nodes(self) -> bool:
        return True

    def embed(self, graph: Graph) -> Tensor:
        return self.consensus

    def loss(self, batch: Batch) -> Tensor:
        ends = sorted({path.types[-1] for path in self.paths})
        shuffles = {end: torch.randperm(batch.graph.count(end), device=self.device) for end in ends}
        z = self.consensus.index_select(0, batch.nodes)
        return (
            self.unsupervised_loss(batch.graph, shuffles)
            + self.gamma * self.task.loss(self.supervise(z), batch.labels)
            + self.task.loss(self.classify(z.detach()), batch.labels)
        )

    def unsupervised_loss(self, graph: Graph, shuffles: dict[int, Tensor]) -> Tensor:
        """Σ_r L_r + α ℓ_cs, given a permutation of each node type at which a path ends."""
        encoded = [
            encode(graph, self.walks, shuffles[path.types[-1]])
            for path, encode in zip(self.paths, self.encoders, strict=True)
        ]
        real, shuffled = (sum(each) / len(encoded) for each in zip(*encoded, strict=True))
        # The two squares share ‖Z‖², which cancels.
        consensus = ((real - shuffled) * (real + shuffled - 2 * self.consensus)).sum()
        return sum(self._infomax(*each) for each in encoded) + self.alpha * consensus

    @full_precision
    def _infomax(self, real: Tensor, shuffled: Tensor) -> Tensor:
        summary = self.discriminator @ real.mean(0).sigmoid()
        yes, no = (h @ summary + self.discriminator_bias for h in (real, shuffled))
        return F.softplus(torch.cat([-yes, no])).mean()

    def parameter_groups(self) -> list[dict[str, Any]]:
        others = [each for name, each in self.named_parameters() if not name.startswith("classify")]
        return [
            {"params": others, "lr": self.lr, "weight_decay": self.weight_decay},
            {"params": self.classify.parameters(), "lr": self.classifier_lr, "weight_decay": 0},
        ]
