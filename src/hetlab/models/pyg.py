"""`model=pyg`: a plain torch module of stock PyG layers, between a projection and the head."""

import re
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from hetlab.errors import HetlabError
from hetlab.graph import Graph, Schema
from hetlab.layers.projection import Projection
from hetlab.models.base import NodeModel
from hetlab.settings import Count, Rate
from hetlab.targets import dotted_path, locate


class PygModel(NodeModel):
    """The module is built as `module(metadata, hidden, **arguments)`, and called as
    `module(x_dict, edge_index_dict)`.

    Args:
        module: The module's class, or its dotted path.
        arguments: Further keywords for it.
        hidden: The width of every type's rows, in and out.
        feature_dropout, dropout, degrees, embeddings: Those of the `Projection` before it.

    Shapes:
        `x_dict` has a dense nodes × hidden for each type. The module gives the same for the
        target at least, in a dict or alone.
    """

    needs_whole_graph = "nothing tells how many hops the module reads"

    def __init__(
        self,
        schema: Schema,
        *,
        module: str | type,
        arguments: dict[str, Any] | None = None,
        hidden: Count = 64,
        feature_dropout: Rate = 0,
        dropout: Rate = 0,
        degrees: bool = True,
        embeddings: bool = False,
        **training: Any,
    ) -> None:
        super().__init__(schema, hidden, **training)
        self.settings["module"] = path = module if isinstance(module, str) else dotted_path(module)
        self.node_types = names = _keys(each.name for each in schema.node_types)
        distinct = list(dict.fromkeys(each.name for each in schema.relations))
        key = dict(zip(distinct, _keys(distinct, reserved=False), strict=True))
        self.edge_types = [
            (names[k.sender], key[k.name], names[k.receiver]) for k in schema.relations
        ]
        inputs = {"feature_dropout": feature_dropout, "degrees": degrees, "embeddings": embeddings}
        self.project = Projection(schema, range(len(names)), hidden, dropout=dropout, **inputs)
        self.network = locate(path, nn.Module)((names, self.edge_types), hidden, **arguments or {})

        # One pass gives lazy layers their sizes, before the optimizer or a checkpoint needs them.
        edges = [torch.arange(2).repeat(2, 1)] * len(self.edge_types)
        with torch.no_grad():
            self.network.eval()
            states = self._states([torch.zeros(2, hidden)] * len(names), edges)
            self.network.train()
        if (shape := tuple(states[schema.target].shape)) != (2, hidden):
            raise HetlabError(f"For 2 nodes, {path} must give 2 × hidden ({hidden}), not {shape}.")

    def encode(self, graph: Graph) -> dict[int, Tensor]:
        return self._states(self.project(graph).values(), graph.edges)

    def _states(self, x: Iterable[Tensor], edges: Iterable[Tensor]) -> dict[int, Tensor]:
        x_dict = dict(zip(self.node_types, x, strict=True))
        out = self.network(x_dict, dict(zip(self.edge_types, edges, strict=True)))
        out = {self.node_types[self.schema.target]: out} if isinstance(out, Tensor) else out
        for name in (self.node_types[each] for each in self.schema.output_types):
            if out.get(name) is None:
                raise HetlabError(f"{self.settings['module']} gives no states for {name!r}.")
        return {each: out[self.node_types[each]] for each in self.schema.output_types}


def _keys(names: Iterable[str], reserved: bool = True) -> list[str]:
    """PyG makes attribute names of them, so those that cannot be one are changed."""
    keys: list[str] = []
    for name in names:
        key = re.sub(r"[\W_]+", "_", name, flags=re.ASCII).strip("_") or "unnamed"
        while key in keys or (reserved and hasattr(nn.ModuleDict(), key)):
            key += "0"
        keys.append(key)
    return keys


class GraphSAGE(nn.Module):
    """The default module: h ← ReLU(h + Σ_k SAGEConv_k(h))."""

    def __init__(self, metadata: tuple[list[str], list[Any]], hidden: int, layers: int = 2) -> None:
        from torch_geometric.nn import HeteroConv, SAGEConv

        super().__init__()
        self.convs = nn.ModuleList(
            HeteroConv({k: SAGEConv(hidden, hidden) for k in metadata[1]}) for _ in range(layers)
        )

    def forward(self, x_dict: dict[str, Tensor], edge_index_dict: Any) -> dict[str, Tensor]:
        for conv in self.convs:
            messages = conv(x_dict, edge_index_dict)
            x_dict = {name: (x + messages.get(name, 0)).relu() for name, x in x_dict.items()}
        return x_dict
