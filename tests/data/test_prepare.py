import numpy as np
import pytest
import torch

from hetlab.data.prepare import prepare
from hetlab.data.splits import stratified_split
from hetlab.errors import HetlabError
from hetlab.graph import Split
from tests.support.graphs import Given, awkward, make_data


@pytest.mark.parametrize(
    ("store", "key", "value", "message"),
    [
        (("b", "ba", "a"), "edge_index", torch.tensor([[6], [0]]), "'b' number 6.* 6 nodes"),
        (("b", "ba", "a"), "edge_index", torch.tensor([[0], [-1]]), "'a' number -1"),
        (("b", "ba", "a"), "edge_index", torch.zeros(3, 2).long(), "2 × edges"),
        ("b", "x", torch.full((6, 2), torch.nan), "'b' hold NaN"),
        ("b", "x", torch.ones(5, 2), r"\[5, 6\]"),
        ("a", "val_mask", torch.ones(9, dtype=torch.bool), "3 nodes of `val_mask`"),
        ("a", "val_mask", torch.arange(9), "one boolean"),
    ],
)
def test_a_faulty_graph_is_refused(store, key, value, message):
    data = awkward("self-relations")
    data[store][key] = value
    with pytest.raises(HetlabError, match=message):
        prepare(data)


def test_an_unlabelled_node_is_in_no_part():
    data = awkward("self-relations")
    data["a"].y[0] = -1
    examples = prepare(data).examples
    assert examples.part(Split.TRAIN).nodes.tolist() == [3, 6]
    assert examples.split[0] == Split.NONE


def test_batches_show_the_model_training_labels_only():
    data = awkward("self-relations")
    batch = Given(data).val_dataloader().batch
    assert torch.equal(batch.labels, data["a"].y[data["a"].val_mask])
    assert torch.equal(batch.known.nodes, data["a"].train_mask.nonzero().squeeze(1))
    assert torch.equal(batch.known.labels, data["a"].y[data["a"].train_mask])
    assert not hasattr(batch.graph, "labels")


def test_a_random_split_follows_the_seed_and_keeps_the_sizes():
    data, splits = Given(make_data({"a": (90, 2)}, {}), split="random"), []
    for seed in (0, 1, 0):
        data.reseed(seed)
        splits.append(data.examples.split.tolist())
        assert data.examples.split.bincount().tolist() == [0, 30, 30, 30]
        trained = (data.examples.split == Split.TRAIN).nonzero().squeeze(1)
        assert torch.equal(data.batch(Split.VAL).known.nodes, trained)
    assert splits[0] == splits[2] != splits[1]


def test_a_stratified_split_keeps_proportions_and_trains_on_rare_classes():
    strata = np.repeat([0, 1, 2], [800, 199, 1])
    parts = stratified_split(strata, (0.6, 0.2, 0.2), seed=0)
    assert np.bincount(parts).tolist() == [0, 600, 200, 200]
    assert np.bincount(parts[strata == 1]).tolist() == pytest.approx([0, 119, 40, 40], abs=1)
    assert parts[-1] == Split.TRAIN
