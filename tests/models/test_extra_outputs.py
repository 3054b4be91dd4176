"""An encoder gives the states of any node type that the schema asks for."""

from dataclasses import replace

import pytest
import torch

from hetlab.config import build
from hetlab.config.checking import checked
from hetlab.config.compose import compose
from hetlab.errors import NoSuchCombination
from tests.support.dense import in_float64, scrambled
from tests.support.graphs import make_data

MODELS = ["hetgtan", "hetgcn", "hgt", "gcn", "gat", "simplehgn", "gtn", "rgcn", "ergcn"]
MODELS += ["emrgnn", "pyg"]
COUNTS = {"a": 9, "b": 7, "c": 5}


def graph_of(target, extra, order=None):
    """With `order`, the extra type's node i is the one that is otherwise numbered order[i]."""
    relations = {(each[0], each, each[1]): 20 for each in ("ab", "ba", "bc", "cb", "ac", "ca")}
    data = make_data({name: (count, 3) for name, count in COUNTS.items()}, relations)
    data.target = target
    data[target].y = torch.arange(COUNTS[target]) % 3
    if order is not None:
        data[extra].x = data[extra].x[order]
        for (sender, _, receiver), store in data.edge_items():
            for end, name in enumerate((sender, receiver)):
                if name == extra:
                    store.edge_index[end] = order.argsort()[store.edge_index[end]]
    graph = in_float64(data).graph
    return replace(graph, schema=replace(graph.schema, extra_outputs=("abc".index(extra),)))


def model_of(name, schema):
    return scrambled(build.model(checked(compose([f"model={name}", "model.hidden=8"])), schema))


@pytest.mark.parametrize(("target", "extra"), ["ac", "ba"])
@pytest.mark.parametrize("name", MODELS)
def test_an_extra_types_rows_follow_its_nodes(name, target, extra):
    graph, order = graph_of(target, extra), torch.arange(COUNTS[extra]).roll(2)
    model, own, other = model_of(name, graph.schema), "abc".index(target), "abc".index(extra)
    states, moved = model.encode(graph), model.encode(graph_of(target, extra, order))
    assert {a: len(h) for a, h in states.items()} == {own: COUNTS[target], other: COUNTS[extra]}
    assert not torch.allclose(moved[other], states[other])
    torch.testing.assert_close(moved[other], states[other][order])
    torch.testing.assert_close(moved[own], states[own])


def test_a_model_with_states_for_the_target_alone_refuses():
    graph = graph_of("a", "c")
    with pytest.raises(NoSuchCombination, match="only for the target"):
        model_of("han", graph.schema).encode(graph)
