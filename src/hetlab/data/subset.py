"""Training on part of any data set: fewer labels, or only some relations."""

from dataclasses import dataclass, replace
from typing import Annotated

from annotated_types import Gt, Le

from hetlab.data.splits import stratified_graph_split
from hetlab.errors import HetlabError, unknown
from hetlab.graph import Graph, Split
from hetlab.graph.reverses import reverses


@dataclass(frozen=True)
class Subset:
    label_fraction: Annotated[float, Gt(0), Le(1)] = 1
    """Of the training nodes, stratified. A smaller fraction's nodes are among a larger one's."""
    relations: str | list[str] | None = None
    """The names of those to keep. Each keeps its reverse."""

    def of(self, graph: Graph) -> Graph:
        if self.label_fraction < 1:
            graph = self._with_fewer_labels(graph)
        if self.relations is not None:
            names = [self.relations] if isinstance(self.relations, str) else self.relations
            graph = _with_relations(graph, names)
        return graph

    def _with_fewer_labels(self, graph: Graph) -> Graph:
        nodes = graph.nodes(Split.TRAIN)
        shares = self.label_fraction, 1 - self.label_fraction
        drawn = stratified_graph_split(graph, nodes, shares, seed=0)
        left_out = nodes[drawn[nodes] != Split.TRAIN]
        if 0 < len(left_out) == len(nodes):
            raise HetlabError(
                f"dataset.label_fraction={self.label_fraction} leaves none of the {len(nodes)} "
                "training nodes."
            )
        return replace(graph, split=graph.split.index_fill(0, left_out, Split.NONE))


def _with_relations(graph: Graph, names: list[str]) -> Graph:
    relations = graph.schema.relations
    known = dict.fromkeys(relation.name for relation in relations)
    for name in names:
        if name not in known:
            raise unknown("relation in dataset.relations:", name, known)
    keys = [(relation.sender, relation.name, relation.receiver) for relation in relations]
    reverse = reverses(dict(zip(keys, graph.edges, strict=True)))
    kept = [k for k, key in enumerate(keys) if key[1] in names or reverse.get(key, key)[1] in names]
    schema = replace(graph.schema, relations=tuple(relations[k] for k in kept))
    return replace(graph, schema=schema, edges=tuple(graph.edges[k] for k in kept))
