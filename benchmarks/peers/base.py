import torch
import torch.nn.functional as F
from torch import nn


class Peer(nn.Module):
    """`forward()` gives the logits of the target nodes. Types and relations go by number."""

    def __init__(self, data, settings):
        super().__init__()
        graph = data.graph
        self.settings, self.hidden = settings, settings["hidden"]
        self.target, self.depth = str(graph.schema.target), settings["layers"]
        self.x = {
            str(a): torch.ones(graph.count(a), 1) if x is None else x.to_dense()
            for a, x in enumerate(graph.features)
        }
        self.edges = {
            (str(relation.sender), str(k), str(relation.receiver)): graph.edges[k]
            for k, relation in enumerate(graph.schema.relations)
        }
        self.inputs = nn.ModuleDict(
            {a: nn.Linear(x.shape[1], self.hidden) for a, x in self.x.items()}
        )
        self.output = nn.Linear(self.hidden, len(graph.schema.classes))

    def drop(self, x, setting="dropout"):
        return F.dropout(x, self.settings.get(setting, 0), self.training)

    def projected(self):
        return {
            a: self.inputs[a](self.drop(x, "feature_dropout")).relu() for a, x in self.x.items()
        }
