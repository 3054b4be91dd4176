"""A graph is what is known, and examples are what is asked."""

from hetlab.graph.examples import Batch, Examples, LabelledGraph, Split
from hetlab.graph.graph import FullGraph, Graph
from hetlab.graph.schema import NodeType, Relation, Schema, TaskName
from hetlab.graph.structure.inbox import Inbox

__all__ = [
    "Batch",
    "Examples",
    "FullGraph",
    "Graph",
    "Inbox",
    "LabelledGraph",
    "NodeType",
    "Relation",
    "Schema",
    "Split",
    "TaskName",
]
