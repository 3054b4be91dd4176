"""Why one node got its prediction: take a neighbour or a column away, and predict again.

This needs no gradient, so it is as true of a model that precomputes as of any other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from hetlab.analysis import edits
from hetlab.analysis.predictor import Predictor
from hetlab.analysis.search import strongest
from hetlab.errors import HetlabError, unknown
from hetlab.graph import FullGraph

_MOST_HOPS = 12


@dataclass(frozen=True)
class Neighbour:
    node_type: str
    id: dict[str, str]
    relations: list[str]
    effect: float
    """How much lower the log-odds of the class, or the regression value, are without it."""
    without: float
    """The probability of the class, or the regression value, without it."""


@dataclass(frozen=True)
class Column:
    node_type: str
    name: str
    own: bool
    """Whether this is the node's own value, and not those of the other nodes of `node_type`."""
    effect: float
    without: float


@dataclass(frozen=True)
class Explanation:
    node_type: str
    id: dict[str, str]
    class_name: str | None
    """The class explained; None in regression."""
    estimate: float
    """Its probability, or the regression value."""
    neighbours: list[Neighbour]
    columns: list[Column]
    neighbour_count: int
    column_count: int
    """How many there were to choose from."""


class _ColumnCause(NamedTuple):
    node_type: int
    own: bool
    name: str
    features: list[int]


def find_node(graph: FullGraph, wanted: Sequence[str]) -> int:
    """The target node with this id, whose parts are given singly or joined by commas."""
    ids = graph.id_columns(graph.schema.target)
    rows = list(zip(*ids.values(), strict=True))
    spellings = [wanted, [part.strip() for each in wanted for part in each.split(",")]]
    for spelling in map(tuple, spellings):
        if spelling in rows:
            return rows.index(spelling)
    raise HetlabError(
        f"No {graph.schema.node_types[graph.schema.target].name!r} has the id "
        f"{','.join(wanted)!r}. An id is {','.join(ids)}, as in {','.join(rows[0])!r}."
    )


def explain_node(
    predictor: Predictor, node: int, class_name: str | None = None, top: int = 10
) -> Explanation:
    """Explain the probability of `class_name`; by default, of the predicted or likeliest one."""
    schema = predictor.graph.schema
    if class_name is not None and not schema.classes:
        raise HetlabError(f"A regression has no class {class_name!r} to explain.")
    if class_name is not None and class_name not in schema.classes:
        raise unknown("class", class_name, schema.classes)
    if class_name is None and schema.classes:
        class_name = schema.classes[predictor.task.leading_output(_estimates(predictor, node))]
    trials = _Trials(predictor, node, schema.classes.index(class_name) if class_name else 0)

    links, columns = trials.links(), trials.columns()
    found_links = strongest(list(links), partial(trials.effect, trials.without_links), top)
    found_columns = strongest(columns, partial(trials.effect, trials.without_columns), top)
    names = [node_type.name for node_type in schema.node_types]
    return Explanation(
        names[schema.target],
        trials.id_of(schema.target, trials.node),
        class_name,
        trials.estimate_less(0),
        [
            Neighbour(names[at[0]], trials.id_of(*at), links[at], by, trials.estimate_less(by))
            for at, by in found_links
        ],
        [
            Column(names[cause.node_type], cause.name, cause.own, by, trials.estimate_less(by))
            for cause, by in found_columns
        ],
        len(links),
        len(columns),
    )


def _estimates(predictor: Predictor, node: int) -> Tensor:
    """In double precision, since a sure prediction's probability is 1 in single."""
    by_seed = predictor.estimates(_each_seed(predictor, node), torch.float64)
    return torch.stack(by_seed).mean(0).reshape(-1)


def _agree(one: Predictor, node: int, other: Predictor, other_node: int) -> bool:
    """Whether two nodes' outputs differ by no more than rounding."""
    rows = one.outputs(_each_seed(one, node)), other.outputs(_each_seed(other, other_node))
    return all(torch.allclose(a, b, rtol=1e-6, atol=1e-5) for a, b in zip(*rows, strict=True))


def _each_seed(predictor: Predictor, node: int) -> list[Tensor]:
    return [torch.tensor([node])] * len(predictor.seeds)


class _Trials:
    """One output of one node, in edited copies of the part of the graph that decides it."""

    def __init__(self, predictor: Predictor, node: int, output: int) -> None:
        self.whole = predictor.graph
        self.predictor, self.kept = _deciding_part(predictor, node)
        self.graph, self.target = self.predictor.graph, self.whole.schema.target
        self.node, self.output = int((self.kept[self.target] < node).sum()), output
        self.in_log_odds = bool(self.whole.schema.classes)
        self.level = self._level(self.predictor)
        means = predictor.seeds[0].seen_nodes.feature_means
        self.typical = {
            node_type: edits.typical_values(x, means[node_type])
            for node_type, x in enumerate(self.graph.features)
            if x is not None
        }

    def _level(self, predictor: Predictor) -> Tensor:
        estimate = _estimates(predictor, self.node)[self.output]
        return estimate.logit(1e-15) if self.in_log_odds else estimate

    def effect(self, edit: Callable[..., FullGraph], causes: Sequence[object]) -> float:
        changed = self.predictor.on(edit(causes, self.graph))
        if _agree(changed, self.node, self.predictor, self.node):
            return 0.0
        return (self.level - self._level(changed)).item()

    def estimate_less(self, effect: float) -> float:
        level = self.level - effect
        return (level.sigmoid() if self.in_log_odds else level).item()

    def id_of(self, node_type: int, node: int) -> dict[str, str]:
        number, ids = int(self.kept[node_type][node]), self.whole.ids[node_type]
        return {name: cells[number] for name, cells in ids.items()} or {"id": str(number)}

    def links(self) -> dict[tuple[int, int], list[str]]:
        """The type and number of each neighbour, with the relations that bring its messages."""
        found: dict[tuple[int, int], list[str]] = {}
        for k in self.graph.schema.incoming(self.target):
            relation, (senders, receivers) = self.graph.schema.relations[k], self.graph.edges[k]
            for sender in senders[receivers == self.node].unique().tolist():
                found.setdefault((relation.sender, sender), []).append(relation.name)
        found.pop((self.target, self.node), None)
        return found

    def without_links(self, links: Sequence[tuple[int, int]], graph: FullGraph) -> FullGraph:
        types, nodes = torch.tensor(links).T
        others = {node_type: nodes[types == node_type] for node_type in types.unique().tolist()}
        return edits.without_links(graph, self.node, others)

    def columns(self) -> list[_ColumnCause]:
        """Every column that is not typical already: the node's own, and those of other nodes."""
        causes = []
        for node_type, typical in self.typical.items():
            names = self.graph.schema.node_types[node_type].feature_columns
            for own in (True, False) if node_type == self.target else (False,):
                x, rows = self._features(self.graph, node_type), self._rows(node_type, own)
                by_name: dict[str, list[int]] = {}
                for k in edits.atypical_features(x, rows, typical).nonzero().squeeze(1).tolist():
                    by_name.setdefault(names[k] if names else f"x[{k}]", []).append(k)
                causes += [_ColumnCause(node_type, own, *each) for each in by_name.items()]
        return causes

    def without_columns(self, causes: Sequence[_ColumnCause], graph: FullGraph) -> FullGraph:
        chosen: dict[tuple[int, bool], list[int]] = {}
        for cause in causes:
            chosen.setdefault((cause.node_type, cause.own), []).extend(cause.features)
        for (node_type, own), numbers in chosen.items():
            typical, features = self.typical[node_type], list(graph.features)
            mask = torch.isin(torch.arange(len(typical)), torch.tensor(numbers))
            x = self._features(graph, node_type)
            features[node_type] = edits.with_values(x, self._rows(node_type, own), mask, typical)
            graph = replace(graph, features=tuple(features))
        return graph

    def _rows(self, node_type: int, own: bool) -> Tensor:
        is_node = torch.arange(self.graph.count(node_type)) == self.node
        return (is_node & (node_type == self.target)) == own

    @staticmethod
    def _features(graph: FullGraph, node_type: int) -> edits.Features:
        x = graph.features[node_type]
        assert x is not None
        return x


def _deciding_part(predictor: Predictor, node: int) -> tuple[Predictor, list[Tensor]]:
    """The models on the fewest hops around a node that give it the same outputs, and those nodes.

    Trying hop after hop finds the reach of any model, and proves that the rest can be left out.
    """
    graph, target = predictor.graph, predictor.graph.schema.target
    inside = [torch.zeros(each.count, dtype=torch.bool) for each in graph.schema.node_types]
    inside[target][node] = True
    for _ in range(0 if predictor.seeds[0].model.knows_nodes else _MOST_HOPS):
        inside = edits.widened(graph, inside)
        kept = [mask.nonzero().squeeze(1) for mask in inside]
        if 2 * sum(map(len, kept)) > sum(map(len, inside)):
            break
        part = predictor.within(kept)
        if _agree(part, int(inside[target][:node].sum()), predictor, node):
            return part, kept
    return predictor, [torch.arange(len(mask)) for mask in inside]
