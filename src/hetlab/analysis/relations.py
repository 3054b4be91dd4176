"""Which relations a trained model relies on."""

import math
import time
from dataclasses import dataclass
from statistics import fmean

from hetlab.analysis.edits import without_relations
from hetlab.analysis.predictor import Predictor
from hetlab.graph import Split


@dataclass(frozen=True)
class RelationEffect:
    """A relation, together with its reverse if the graph has that."""

    relation: str
    edges: int
    weight: float | None
    """The learned weight, averaged over layers and seeds; None where the model has none."""
    reverse_weight: float | None
    fall: float | None
    """How much worse the validation score is without these edges; None if not measured."""


@dataclass(frozen=True)
class RelationImportance:
    score_name: str
    score: float | None
    """On the validation nodes, with every relation; None if the data have no such node."""
    relations: list[RelationEffect]
    """The largest fall first."""
    weights: dict[str, dict[str, float]]
    """By layer or other stage, then by relation or meta-path; the mean over seeds."""
    path_weights: dict[str, float]
    """Those of `weights` that belong to no single relation, as a meta-path's does."""


def relation_importance(predictor: Predictor, seconds: float = math.inf) -> RelationImportance:
    """Remove each relation in turn, without training again, until `seconds` have passed."""
    deadline = time.monotonic() + seconds
    graph, schema, task = predictor.graph, predictor.graph.schema, predictor.task
    nodes = [predictor.labelled_nodes(k, Split.VAL) for k in range(len(predictor.seeds))]

    def score(variant: Predictor) -> float:
        by_seed = zip(predictor.seeds, variant.estimates(nodes), nodes, strict=True)
        labels = predictor.examples.labels
        scores = (seed.model.task.scores(x, labels[own], task.monitor) for seed, x, own in by_seed)
        return fmean(each.get(task.monitor, math.nan) for each in scores)

    def priority(pair: tuple[int, ...]) -> tuple[bool, int]:
        receivers = {schema.relations[k].receiver for k in pair}
        return schema.target not in receivers, -graph.edges[pair[0]].shape[1]

    def weight(k: int) -> float | None:
        label = schema.relation_label(k)
        learned = [stage[label] for stage in weights.values() if label in stage]
        return fmean(learned) if learned else None

    whole = score(predictor) if all(map(len, nodes)) else None
    weights, effects = _mean_weights(predictor), []
    # One direction alone would seem to matter just because the states of the other pass by it.
    pairs = {tuple(sorted({k, k if x is None else x})) for k, x in enumerate(graph.reverses)}
    for pair in sorted(sorted(pairs), key=priority):
        fall = None
        if whole is not None and time.monotonic() < deadline:
            without = score(predictor.on(without_relations(graph, pair)))
            fall = whole - without if task.higher_is_better else without - whole
        k, *reverse = pair
        label, edges = schema.relation_label(k), graph.edges[k].shape[1]
        backward = weight(reverse[0]) if reverse else None
        effects.append(RelationEffect(label, edges, weight(k), backward, fall))
    effects.sort(key=lambda each: (each.fall is None, -(each.fall or 0), -(each.weight or 0)))
    labels = set(map(schema.relation_label, range(len(schema.relations))))
    paths = {
        f"{stage}: {name}": value
        for stage, named in weights.items()
        for name, value in named.items()
        if name not in labels
    }
    return RelationImportance(task.monitor, whole, effects, weights, paths)


def _mean_weights(predictor: Predictor) -> dict[str, dict[str, float]]:
    by_seed = [seed.model.relation_weights() for seed in predictor.seeds]
    return {
        stage: {name: fmean(each[stage].get(name, 0) for each in by_seed) for name in weights}
        for stage, weights in by_seed[0].items()
    }
