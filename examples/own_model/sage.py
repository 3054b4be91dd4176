"""A model from outside hetlab: GraphSAGE with a weight matrix for each relation."""

from torch import nn

from hetlab.graph.walks import step_mean
from hetlab.layers.basic import Dropout, Linear
from hetlab.layers.projection import Projection
from hetlab.models.base import NodeModel
from hetlab.settings import Count, Rate


class Sage(NodeModel):
    """h_u = ReLU(z_u W + Σ_k mean of z_v W_k over the neighbours v of u in relation k)."""

    def __init__(self, schema, *, hidden: Count = 64, dropout: Rate = 0, **training):
        super().__init__(schema, hidden, **training)
        self.relations = schema.incoming(schema.target)
        self.project = Projection(schema, {schema.target, *schema.senders(schema.target)}, hidden)
        self.own = Linear(hidden, hidden)
        self.others = nn.ModuleList(Linear(hidden, hidden, bias=False) for _ in self.relations)
        self.drop = Dropout(dropout)

    def embed(self, graph):
        z = self.project(graph)
        h = self.own(z[self.schema.target])
        for k, transform in zip(self.relations, self.others, strict=True):
            mean = graph.derived(step_mean, (k,), graph.dtype)
            h = h + transform(mean @ z[self.schema.relations[k].sender])
        return self.drop(h.relu())
