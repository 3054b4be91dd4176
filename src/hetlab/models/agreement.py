"""A model knows types and relations by position, so data must have them where training did."""

from typing import Any

from pytorch_lightning import Callback, Trainer

from hetlab.errors import HetlabError
from hetlab.graph import Batch, Schema

_BY_NAME = "hetlab.load(run).predict(data) reads new data as those of training were read."


class SchemaCheck(Callback):
    """Checks the batches' schema, since a Trainer may be given loaders and no DataModule."""

    def __init__(self) -> None:
        self.checked: Schema | None = None

    def check(self, trainer: Trainer, model: Any, batch: Any, *_: Any, **__: Any) -> None:
        if not isinstance(batch, Batch) or (schema := batch.graph.schema) is self.checked:
            return
        if schema is not model.schema:
            check_schema(schema, model.schema, model.knows_nodes)
            if schema.encoding != model.schema.encoding:
                raise HetlabError(f"These data are not encoded as the model's were. {_BY_NAME}")
        self.checked = schema

    on_train_batch_start = on_validation_batch_start = check  # type: ignore[assignment]
    on_test_batch_start = on_predict_batch_start = check  # type: ignore[assignment]


def check_schema(given: Schema, trained: Schema, knows_nodes: bool) -> None:
    """Refuse a schema in which the weights that were made for `trained` mean something else."""
    found, expected = _facts(given, knows_nodes), _facts(trained, knows_nodes)
    # New data may lack the last classes, or the names of their columns.
    if given.task == "multiclass" and given.classes == trained.classes[: len(given.classes)]:
        del found["the classes"]
    for what in found:
        if what in expected and found[what] != expected[what]:
            raise HetlabError(
                f"The data differ from those of the model's weights in {what}: "
                f"{found[what]!r:.300} against {expected[what]!r:.300}. Give a graph with the same "
                f"node types, edge types, features and classes, in the same order. {_BY_NAME}"
            )


def _facts(schema: Schema, knows_nodes: bool) -> dict[str, Any]:
    types = schema.node_types
    return {
        "the node types": [each.name for each in types],
        "the relations": [*map(schema.relation_label, range(len(schema.relations)))],
        "the target": types[schema.target].name,
        "the task": schema.task,
        "the classes": schema.classes,
        "the numbers of features": [each.width for each in types],
        "the numbers of nodes": [each.count for each in types if knows_nodes],
        **{f"the columns of {x.name!r}": x.feature_columns for x in types if x.feature_columns},
    }
