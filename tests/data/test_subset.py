from itertools import pairwise

import pytest
import torch

import hetlab
from hetlab.config.build import instantiate
from hetlab.config.compose import compose
from hetlab.errors import HetlabError
from hetlab.graph import Split


def data(*overrides):
    return instantiate("dataset", compose(overrides)["dataset"])


@pytest.mark.parametrize("split", ["default", "random"])
def test_label_fractions_are_nested_and_stratified(split):
    shares = (0.1, 0.25, 0.5, 1)
    sets = [data(f"dataset.split={split}", f"dataset.label_fraction={each}") for each in shares]
    whole = sets[-1].graph
    counts = whole.labels[whole.nodes(Split.TRAIN)].bincount()
    for share, each in zip(shares, sets, strict=True):
        graph, nodes = each.graph, each.graph.nodes(Split.TRAIN)
        assert (graph.labels[nodes].bincount() - share * counts).abs().max() <= 1
        assert torch.equal(each.visible_graph.labelled().nonzero().squeeze(1), nodes)
        assert all(torch.equal(graph.nodes(k), whole.nodes(k)) for k in (Split.VAL, Split.TEST))
    nodes = [set(each.graph.nodes(Split.TRAIN).tolist()) for each in sets]
    assert all(fewer < more for fewer, more in pairwise(nodes))


def test_a_relation_keeps_its_reverse_and_its_run_predicts(tmp_path):
    whole = data().graph
    name = whole.schema.relations[0].name
    forward, backward = data(f"dataset.relations={name}").graph.edges
    assert torch.equal(forward, whole.edges[0])
    assert sorted(forward.T.tolist()) == sorted(backward.flip(0).T.tolist())
    assert len(whole.edges) > 2

    settings = {"dataset": {"relations": [name]}, "max_epochs": 2, "report": False}
    fitted = hetlab.fit("demo", out=tmp_path, **settings)
    assert torch.equal(*(run.on().estimates()[0] for run in (fitted, hetlab.load(tmp_path))))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("dataset.label_fraction=0", "must be greater than 0"),
        ("dataset.label_fraction=25", "less than or equal to 1, not 25"),
        ("dataset.label_fraction=1e-9", "leaves none of the"),
        ("dataset.relations=nothing", "'nothing'.*Choose from"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(HetlabError, match=message):
        data(override).train_dataloader()
