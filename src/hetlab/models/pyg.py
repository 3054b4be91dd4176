"""`model=pyg`: a plain torch module of stock PyG layers, between a projection and the head."""

import inspect
import re
import warnings
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, fx, nn

from hetlab.errors import HetlabError, unknown
from hetlab.graph import Graph, Schema
from hetlab.layers.projection import Projection
from hetlab.models.base import NodeModel
from hetlab.settings import Count, Rate
from hetlab.targets import dotted_path, locate


class PygModel(NodeModel):
    """The module is built as `module(metadata, hidden, **arguments)`, and called as
    `module(x_dict, edge_index_dict)`.

    Args:
        module: The module's class, or its dotted path. Its layers' `cached` is turned off.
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
        self.network = _network(path, (names, self.edge_types), hidden, arguments or {})
        for layer in self.network.modules():
            # A cache would go on serving the first graph, or the first epoch's projection.
            if isinstance(getattr(layer, "cached", None), int):
                layer.cached = False  # type: ignore[assignment]
            if isinstance(layer, fx.GraphModule):
                _follow_mode(layer)
        self._probe(path, hidden)

    @torch.no_grad()
    def _probe(self, path: str, hidden: int) -> None:
        """One pass gives lazy layers their sizes, and a second must draw no random number."""
        x = [torch.zeros(2, hidden)] * len(self.node_types)
        edges = [torch.arange(2).repeat(2, 1)] * len(self.edge_types)
        self.network.eval()
        if (shape := tuple(self._states(x, edges)[self.schema.target].shape)) != (2, hidden):
            raise HetlabError(f"For 2 nodes, {path} must give 2 × hidden ({hidden}), not {shape}.")
        generator = torch.get_rng_state()
        self._states(x, edges)
        if not torch.get_rng_state().equal(generator):
            raise HetlabError(
                f"{path} draws random numbers in evaluation, so its predictions would not repeat. "
                "Use a layer such as nn.Dropout, or pass training=self.training. Inside to_hetero, "
                "tracing fixes `if self.training` as true: move such code into a submodule."
            )
        self.network.train()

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


def _network(path: str, metadata: Any, hidden: int, arguments: dict[str, Any]) -> nn.Module:
    kind = locate(path, nn.Module)
    parameters = inspect.signature(kind).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        for name in sorted(arguments.keys() - parameters.keys()):
            raise unknown(f"argument of {path}", name, parameters)
    # They go by name where they can, so that their order does not matter.
    given = {"metadata": metadata, "hidden": hidden}
    later = list(parameters)[len(given.keys() - parameters.keys()) :]
    named = {name: given.pop(name) for name in later if name in given}
    try:
        with warnings.catch_warnings():
            # PyG warns of what `_follow_mode` repairs.
            warnings.filterwarnings("ignore", "Found function .* argument 'training'")
            network = kind(*given.values(), **named, **arguments)
        inspect.signature(network.forward).bind("x_dict", "edge_index_dict")
    except TypeError as error:
        raise HetlabError(
            f"{path} must be built as module(metadata, hidden, **arguments), and called as "
            f"module(x_dict, edge_index_dict): {error}"
        ) from error
    return network


def _follow_mode(traced: fx.GraphModule) -> None:
    """`to_hetero` traces `training=self.training` as True, so the flag is read again here."""
    for node in list(traced.graph.nodes):
        if node.op == "call_function" and node.kwargs.get("training") is True:
            with traced.graph.inserting_before(node):
                node.update_kwarg("training", traced.graph.create_node("get_attr", "training"))
    traced.recompile()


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
