"""Linear projections of the node types, for models that put no ReLU after them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from torch import Tensor, nn

from hetlab.graph import Graph, Schema
from hetlab.layers.projection import TypeInput

FeatureChoice = Literal["all", "target"]
"""Whose features a model reads. The other types count as featureless."""


class LinearInputs(nn.Module):
    """z_u = x_u W_a + b_a for each of the node types a, with Glorot's initial weights.

    Arguments and shapes are those of `Projection`, but for its `dropout`. With `shared`, types
    with the same number of features have one W and b.
    """

    def __init__(
        self,
        schema: Schema,
        node_types: Iterable[int],
        hidden: int,
        *,
        features: FeatureChoice = "all",
        shared: bool = False,
        **inputs: Any,
    ) -> None:
        super().__init__()
        if features == "target":
            kept = (
                each if number == schema.target else replace(each, width=0)
                for number, each in enumerate(schema.node_types)
            )
            schema = replace(schema, node_types=tuple(kept))
        self.node_types = list(dict.fromkeys(node_types))
        self.inputs = nn.ModuleList(TypeInput(schema, a, hidden, **inputs) for a in self.node_types)
        if shared:
            by_width: dict[int, Any] = {}
            for a, each in zip(self.node_types, self.inputs, strict=True):
                each.features = by_width.setdefault(schema.node_types[a].width, each.features)
        glorot(self)

    def forward(self, graph: Graph) -> dict[int, Tensor]:
        return {a: each(graph) for a, each in zip(self.node_types, self.inputs, strict=True)}


def glorot(module: nn.Module) -> None:
    """Draw a module's matrices anew, with Glorot's variance for a ReLU."""
    for parameter in module.parameters():
        if parameter.dim() == 2 and parameter.numel():
            nn.init.xavier_normal_(parameter, gain=2**0.5)
