"""The prepared graph that models read: typed nodes, relations, ids, labels and split."""

from hetlab.graph.graph import Batch, Graph, Split
from hetlab.graph.inbox import Inbox
from hetlab.graph.schema import NodeType, Relation, Schema, TaskName

__all__ = ["Batch", "Graph", "Inbox", "NodeType", "Relation", "Schema", "Split", "TaskName"]
