from hetlab.models.mlp import MLP
from tests.support.dense import affine, assert_agree, scrambled, small_graph


def test_it_is_its_equation_in_the_targets_features_alone():
    graph = small_graph()
    model = scrambled(MLP(graph.schema, layers=2, hidden=6))
    first, second = model.layers
    h = affine(second, affine(first, graph.features[0]).relu()).relu()
    assert_agree(model, model(graph), affine(model.classify, h))
