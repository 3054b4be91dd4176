"""What the dense transcriptions of the baselines share. They work in float64."""

import torch
import torch.nn.functional as F

from hetlab.data.prepare import prepare
from hetlab.graph import Batch, LabelledGraph, Split
from tests.support.graphs import make_data

TYPES = {"a": (9, 3), "b": (7, 8), "c": (5, 2)}
RELATIONS = {
    ("b", "ba", "a"): 12,
    ("a", "ab", "b"): 14,
    ("b", "again", "a"): 4,
    ("c", "cb", "b"): 9,
    ("b", "bc", "c"): 9,
    ("a", "aa", "a"): 7,
}


def small_graph(types=TYPES, relations=RELATIONS):
    """With repeated edges, parallel relations, sparse features and nodes without neighbours."""
    return small_labelled_graph(types, relations).graph


def small_labelled_graph(types=TYPES, relations=RELATIONS):
    return in_float64(make_data(types, relations))


def in_float64(data):
    graph, examples = prepare(data)
    return LabelledGraph(graph.to(torch.device("cpu"), torch.float64), examples)


def batch_of(graph, examples, part=Split.TRAIN):
    asked = examples.part(part)
    return Batch(graph, asked.nodes, asked.labels, examples.part(Split.TRAIN))


def scrambled(model):
    """The model in evaluation mode, with no parameter left at a value that could hide a fault."""
    torch.manual_seed(0)
    for parameter in model.double().parameters():
        parameter.data.normal_(std=0.5)
    return model.eval()


def adjacency(graph, *relations):
    """Receivers × senders, counting the edges of relations between the same two types."""
    ends = graph.schema.relations[relations[0]]
    matrix = torch.zeros(graph.count(ends.receiver), graph.count(ends.sender), dtype=torch.float64)
    for k in relations:
        for sender, receiver in graph.edges[k].T.tolist():
            matrix[receiver, sender] += 1
    return matrix


def whole_adjacency(graph, k):
    """One relation, over the nodes of all types."""
    sizes = [each.count for each in graph.schema.node_types]
    ends = graph.schema.relations[k]
    matrix = torch.zeros(sum(sizes), sum(sizes), dtype=torch.float64)
    matrix.split(sizes)[ends.receiver].split(sizes, 1)[ends.sender].copy_(adjacency(graph, k))
    return matrix


def path_counts(graph, path):
    """The number of instances between each pair of nodes."""
    counts = torch.eye(graph.count(path.types[0]), dtype=torch.float64)
    for step in path.steps:
        counts = counts @ adjacency(graph, *step)
    return counts


def mean_matrix(graph, path):
    matrix = torch.eye(graph.count(path.types[0]), dtype=torch.float64)
    for step in path.steps:
        matrix = matrix @ F.normalize(adjacency(graph, *step), p=1)
    return matrix


def listed_instances(graph, path):
    walks = [(node,) for node in range(graph.count(path.types[0]))]
    for step in path.steps:
        edges = [edge for k in step for edge in graph.edges[k].T.tolist()]
        walks = [(*walk, s) for walk in walks for s, r in edges if r == walk[-1]]
    return sorted(walks)


def affine(layer, x):
    return x @ layer.weight + (0 if layer.bias is None else layer.bias)


def projected(graph, inputs):
    """x W + b by node type, in the schema's order, for some `TypeInput`s."""
    return {
        each.node_type: affine(each.features, graph.features[each.node_type].to_dense())
        for each in sorted(inputs, key=lambda each: each.node_type)
    }


def weighted_softmax(scores, counts):
    """Each entry counts as often as `counts` says. An empty row gives zeros."""
    weights = scores.exp() * counts
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-100)


def semantic_attention(combine, states):
    if len(states) == 1:
        return states[0]
    project, query = combine.aggregator.project, combine.aggregator.query
    beta = torch.stack([(affine(project, z).tanh() @ query).mean() for z in states]).softmax(0)
    return sum(weight * z for weight, z in zip(beta, states, strict=True))


def assert_agree(model, found, expected):
    """In value, and in the gradient of every parameter."""
    torch.testing.assert_close(found, expected)
    push, parameters = torch.randn_like(found), list(model.parameters())
    gradients = [
        torch.autograd.grad(each, parameters, push, materialize_grads=True)
        for each in (found, expected)
    ]
    torch.testing.assert_close(*gradients)
