"""Which relations a trained model relies on."""

import math
import time
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from hetlab.analysis.edits import without_relation
from hetlab.analysis.predictor import Predictor
from hetlab.graph import Split


@dataclass(frozen=True)
class RelationEffect:
    relation: str
    edges: int
    weight: float | None
    """The learned weight, averaged over layers and seeds; None where the model has none."""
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


def relation_importance(predictor: Predictor, seconds: float = math.inf) -> RelationImportance:
    """Remove each relation in turn, without training again, until `seconds` have passed."""
    deadline = time.monotonic() + seconds
    graph, schema, task = predictor.graph, predictor.graph.schema, predictor.task
    nodes = [predictor.labelled_nodes(k, Split.VAL) for k in range(len(predictor.seeds))]

    def score(variant: Predictor) -> float:
        pairs = zip(variant.estimates(), nodes, strict=True)
        return fmean(task.scores(x[own], graph.labels[own])[task.monitor] for x, own in pairs)

    def priority(k: int) -> tuple[bool, int]:
        return schema.relations[k].receiver != schema.target, -graph.edges[k].shape[1]

    whole = score(predictor) if all(map(len, nodes)) else None
    weights, effects = _mean_weights(predictor), []
    for k in sorted(range(len(schema.relations)), key=priority):
        label, fall = schema.relation_label(k), None
        if whole is not None and time.monotonic() < deadline:
            without = score(predictor.edited(partial(without_relation, relation=k)))
            fall = whole - without if task.higher_is_better else without - whole
        learned = [stage[label] for stage in weights.values() if label in stage]
        weight = fmean(learned) if learned else None
        effects.append(RelationEffect(label, graph.edges[k].shape[1], weight, fall))
    effects.sort(key=lambda each: (each.fall is None, -(each.fall or 0), -(each.weight or 0)))
    return RelationImportance(task.monitor, whole, effects, weights)


def _mean_weights(predictor: Predictor) -> dict[str, dict[str, float]]:
    by_seed = [seed.model.relation_weights() for seed in predictor.seeds]
    return {
        stage: {name: fmean(each[stage].get(name, 0) for each in by_seed) for name in weights}
        for stage, weights in by_seed[0].items()
    }
