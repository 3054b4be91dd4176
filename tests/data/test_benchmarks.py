import pytest
import torch

from hetlab.config import build
from hetlab.config.compose import compose
from hetlab.graph import Split

# Table I of the tree-network paper: (nodes, features), edges each way, classes, split.
TABLE_I = {
    "acm": ([(4019, 1902), (7167, 1902), (60, 1902)], [13407, 4019], 3, [600, 300, 3119]),
    "imdb": ([(4278, 3066), (2081, 3066), (5257, 3066)], [4278, 12828], 3, [300, 300, 3678]),
    "dblp": (
        [(4057, 334), (14328, 334), (7723, 50), (20, 334)],
        [19645, 85810, 14328],
        4,
        [800, 400, 2857],
    ),
}


@pytest.mark.parametrize("name", TABLE_I)
def test_counts_equal_the_papers(name, real_data):
    nodes, edges, classes, split = TABLE_I[name]
    graph, examples = build.data(compose([f"dataset={name}"])["dataset"]).labelled_graph
    assert [(each.count, each.width) for each in graph.schema.node_types] == nodes
    assert sorted(each.shape[1] for each in graph.edges) == sorted(2 * edges)
    assert len(graph.schema.classes) == classes
    assert examples.split.bincount().tolist() == [0, *split]
    balanced = torch.full((classes,), split[0] // classes)
    assert torch.equal(examples.part(Split.TRAIN).labels.bincount(), balanced)


@pytest.mark.parametrize("dataset", TABLE_I)
def test_tuned_settings_are_those_of_appendix_c(dataset):
    plain = dataset == "dblp"
    attention = [0, 0, 0] if plain else [0.8, 0.8, 0.2]
    expected = {
        "hetgtan": [5, 5e-5, *attention],
        "hetgat": [2, 5e-5, *attention],
        "hetgtcn": [5, 1e-5, 0.8, 0.8, 0.6],
        "hetgcn": [2, 1e-5, *([0, 0, 0] if plain else [0, 0.5, 0.5])],
    }
    keys = ["layers", "weight_decay", "feature_dropout", "projection_dropout", "dropout"]
    shared = {"hidden": 64, "semantic_hidden": 128, "aggregator": "semantic", "lr": 0.005}
    shared |= {"degrees": False, "class_balance": 0}
    for model, values in expected.items():
        settings = compose([f"model={model}", f"dataset={dataset}"])
        assert settings["model"].items() >= (shared | dict(zip(keys, values, strict=True))).items()
        assert (settings["patience"], settings["trainer"]["max_epochs"]) == (100, 500)
