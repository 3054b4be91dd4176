"""The members and their settings, which depend on the schema alone."""

import math
from typing import Any, Literal

from hetlab.graph import Schema
from hetlab.models.best.features import PathFeatures
from hetlab.models.best.inputs import words_of
from hetlab.models.best.labels import PathLabels, label_paths
from hetlab.models.best.member import MemberModel
from hetlab.models.best.tree import LabelTree
from hetlab.models.rgcn import RGCN

MemberName = Literal["features", "labels", "tree", "self_trained_tree", "rgcn"]


class MemberRGCN(RGCN, MemberModel):
    pass


def has_words(schema: Schema) -> bool:
    return any(any(words_of(each)) for each in schema.node_types)


def has_fields(schema: Schema) -> bool:
    """Whether a table has narrow columns, such as numbers or dates."""
    return any(each.feature_columns and not all(words_of(each)) for each in schema.node_types)


def usual_members(schema: Schema) -> list[MemberName]:
    wanted: dict[MemberName, bool] = {
        "features": True,
        "labels": bool(label_paths(schema)),
        "tree": True,
        "self_trained_tree": has_words(schema),
        "rgcn": True,
    }
    return [name for name in wanted if wanted[name]]


def build_member(name: MemberName, schema: Schema, hidden: int) -> MemberModel:
    # Dropout that suits a bag of words would erase a table's few columns.
    for_words: dict[str, Any] = {"word_dropout": 0.7, "projection_dropout": 0.5, "dropout": 0.2}
    for_tables: dict[str, Any] = {"dropout": 0.1, "degrees": True}
    for_words["hidden"], for_tables["hidden"] = hidden, math.ceil(hidden / 2)

    def network(layers: int, lr: float = 0.01) -> dict[str, Any]:
        return {"layers": max(layers, schema.radius), "lr": lr, "weight_decay": 5e-5}

    match name:
        case "features":
            return PathFeatures(schema, ridge=0.15, lr=0.2)
        case "labels":
            return PathLabels(schema, lr=0.1)
        case "tree" if has_words(schema) and not has_fields(schema):
            return LabelTree(schema, normalised=True, **for_words | network(5))
        case "tree":
            return LabelTree(schema, normalised=True, **for_tables | network(2, lr=0.02))
        case "self_trained_tree":
            return LabelTree(schema, **for_words | network(6))
        case "rgcn":
            return MemberRGCN(schema, bases=8, **for_tables | network(2))
