from itertools import pairwise

import pytest
import torch

import hetlab
from hetlab.config import build
from hetlab.config.compose import compose
from hetlab.errors import HetlabError
from hetlab.graph import Split


def data(*overrides):
    return build.data(compose(overrides)["dataset"])


@pytest.mark.parametrize("split", ["default", "random"])
def test_label_fractions_are_nested_and_stratified(split):
    shares = (0.1, 0.25, 0.5, 1)
    sets = [data(f"dataset.split={split}", f"dataset.label_fraction={each}") for each in shares]
    whole = sets[-1].examples
    counts = whole.part(Split.TRAIN).labels.bincount()
    for share, each in zip(shares, sets, strict=True):
        examples, nodes = each.examples, each.examples.part(Split.TRAIN).nodes
        assert (examples.labels[nodes].bincount() - share * counts).abs().max() <= 1
        assert torch.equal(each.batch(Split.VAL).known.nodes, nodes)
        for part in (Split.VAL, Split.TEST):
            assert torch.equal(examples.part(part).nodes, whole.part(part).nodes)
    nodes = [set(each.examples.part(Split.TRAIN).nodes.tolist()) for each in sets]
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
