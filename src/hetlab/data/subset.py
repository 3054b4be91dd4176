"""Training on part of any data set: fewer labels, or only some relations."""

from dataclasses import dataclass, replace
from typing import Annotated

from annotated_types import Gt, Le

from hetlab.data.splits import redrawn
from hetlab.errors import HetlabError, unknown
from hetlab.graph import Examples, FullGraph, LabelledGraph, Schema, Split


@dataclass(frozen=True)
class Subset:
    label_fraction: Annotated[float, Gt(0), Le(1)] = 1
    """Of the training nodes, stratified. A smaller fraction's nodes are among a larger one's."""
    relations: str | list[str] | None = None
    """The names of those to keep. Each keeps its reverse."""

    def of(self, data: LabelledGraph) -> LabelledGraph:
        graph, examples = data
        if self.label_fraction < 1:
            examples = self._with_fewer_labels(graph.schema, examples)
        if self.relations is not None:
            names = [self.relations] if isinstance(self.relations, str) else self.relations
            graph = _with_relations(graph, names)
        return LabelledGraph(graph, examples)

    def _with_fewer_labels(self, schema: Schema, examples: Examples) -> Examples:
        training = examples.split == Split.TRAIN
        drawn = redrawn(schema, examples, training, (self.label_fraction, 1 - self.label_fraction))
        if training.any() and not len(drawn.part(Split.TRAIN)):
            raise HetlabError(
                f"dataset.label_fraction={self.label_fraction} leaves none of the "
                f"{int(training.sum())} training nodes."
            )
        return replace(examples, split=examples.split.where(drawn.split == examples.split, 0))


def _with_relations(graph: FullGraph, names: list[str]) -> FullGraph:
    own = [relation.name for relation in graph.schema.relations]
    for name in names:
        if name not in own:
            raise unknown("relation in dataset.relations:", name, dict.fromkeys(own))
    named = {k for k, name in enumerate(own) if name in names}
    return graph.with_relations([k for k, back in enumerate(graph.reverses) if {k, back} & named])
