import pytest
import torch
from hypothesis import given
from torch_geometric.nn import RGCNConv

from hetlab.data.prepare import prepare
from hetlab.errors import HetlabError
from hetlab.graph import Batch, Split
from hetlab.graph.structure.routes import receptive_field
from hetlab.layers.rgcn import DiagonalConvolution, OneHotBasisConvolution, OneHotConvolution
from hetlab.models.rgcn import ERGCN, RGCN
from tests.support.graphs import make_data, random_data

RELATIONS = {("a", "r", "a"): 90, ("b", "s", "a"): 40, ("a", "t", "b"): 70, ("b", "u", "a"): 2}
WEIGHTS = [{}, {"bases": 3}, {"blocks": 2}]


def labelled_graph_of(widths):
    return prepare(make_data({"a": (60, widths[0]), "b": (7, widths[1])}, RELATIONS))


def graph_of(widths):
    return labelled_graph_of(widths).graph


def as_pyg(ours, relations, nodes):
    """PyG's layer, whose weights are functions of ours so that gradients can be compared too."""
    hidden, mixture, shape = len(ours.bias), getattr(ours, "mixture", None), {}
    if isinstance(ours, DiagonalConvolution):
        inputs, weight, root = hidden, ours.weight[:-1].diag_embed(), ours.weight[-1].diag()
    elif isinstance(ours, OneHotConvolution):
        inputs, weight, root = nodes, ours.weight[:-1], ours.weight[-1]
    elif isinstance(ours, OneHotBasisConvolution):
        inputs, weight, root = nodes, ours.weight.transpose(0, 1).contiguous(), ours.root
    else:
        inputs, weight, root = hidden, ours.weight.squeeze(1), ours.root
        shape = {"num_blocks": weight.shape[1]} if weight.dim() == 4 else {}
    state = {"weight": weight, "root": root, "bias": ours.bias}
    if mixture is not None:
        shape, state["comp"] = {"num_bases": mixture.shape[1]}, mixture
    layer = RGCNConv(inputs, hidden, relations, **shape)
    return lambda *arguments: torch.func.functional_call(layer, state, arguments)


def pyg_logits(model, graph):
    start, nodes = {}, 0
    for node_type in model.node_types:
        start[node_type], nodes = nodes, nodes + graph.count(node_type)
    edges = [
        index + torch.tensor([[start[relation.sender]], [start[relation.receiver]]])
        for relation, index in zip(graph.schema.relations, graph.edges, strict=True)
        if {relation.sender, relation.receiver} <= start.keys()
    ]
    kinds = torch.repeat_interleave(torch.tensor([index.shape[1] for index in edges]))
    h = model.input_states(graph)
    for number, ours in enumerate(model.convolutions):
        h = as_pyg(ours, len(edges), nodes)(h.relu() if number else h, torch.cat(edges, 1), kinds)
    first = start[graph.schema.target]
    return model.classify(h[first : first + graph.count(graph.schema.target)])


def assert_equals_pyg(model, graph):
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    results = []
    for logits in (model(graph), pyg_logits(model, graph)):
        results.append([logits, *torch.autograd.grad(logits.sin().sum(), model.parameters())])
    torch.testing.assert_close(*results, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
@pytest.mark.parametrize("widths", [(3, 0), (0, 0)], ids=["features", "one-hot"])
@pytest.mark.parametrize("model_class", [RGCN, ERGCN])
def test_outputs_and_gradients_equal_pygs_with_the_same_weights(model_class, widths, weights):
    torch.manual_seed(0)
    graph = graph_of(widths)
    assert_equals_pyg(model_class(graph.schema, layers=3, hidden=6, **weights), graph)


@given(random_data().filter(lambda data: any(key[2] == "a" for key in data.edge_types)))
def test_it_equals_pygs_on_random_graphs(data):
    torch.manual_seed(0)
    graph = prepare(data).graph
    assert_equals_pyg(RGCN(graph.schema, layers=4, hidden=4, bases=2), graph)


@pytest.mark.parametrize("widths", [(3, 0), (0, 0)])
@pytest.mark.parametrize("layers", [1, 2, 9])
def test_a_batch_skips_rows_without_changing_those_that_it_reads(widths, layers):
    graph, examples = labelled_graph_of(widths)
    model = RGCN(graph.schema, layers=layers, hidden=4, bases=2)
    read = torch.tensor([0, 3, 1, 4])
    batch = Batch(graph, read, examples.labels[read], examples.part(Split.TRAIN))
    torch.testing.assert_close(model.logits(batch), model(graph)[read])

    field = receptive_field(graph.edge_list((0, 1)), read, layers, graph.dtype)
    assert field[-1].num_receivers == 4
    assert all(each.num_receivers < 67 for each in field)


def test_only_weights_of_single_nodes_tie_a_model_to_its_graph():
    featured, featureless = graph_of((3, 0)).schema, graph_of((0, 0)).schema
    assert RGCN(featureless, layers=2).knows_nodes
    assert ERGCN(featured, layers=2).knows_nodes
    assert not RGCN(featured, layers=2).knows_nodes
    assert not RGCN(featureless, layers=2, one_hot=False).knows_nodes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bases": 2, "blocks": 2}, "model.bases must be null when model.blocks is set"),
        ({"blocks": 5}, r"model.blocks must be a divisor of model.hidden \(64\), not 5"),
    ],
)
def test_impossible_weights_are_refused(settings, message):
    with pytest.raises(HetlabError, match=message):
        RGCN(graph_of((3, 0)).schema, layers=2, **settings)
