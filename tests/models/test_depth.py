import pytest

import hetlab


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "hetgcn", "depth": 10, "degrees": False},
        {"model": "hetgat", "depth": 10, "degrees": False},
        {"model": "simplehgn", "depth": 5, "heads": 1, "dropout": 0.5, "attention_dropout": 0.5},
    ],
    ids=lambda settings: settings["model"],
)
def test_a_deep_baseline_starts_to_learn(settings):
    run = hetlab.fit("synthetic", dataset={"nodes": 600}, max_epochs=60, **settings)
    assert run.validation_scores["macro_f1"] > 0.35  # Chance is 0.25.


def test_hgt_keeps_the_features_through_ten_layers():
    run = hetlab.fit("synthetic", dataset={"nodes": 600}, max_epochs=60, model="hgt", depth=10)
    assert run.validation_scores["macro_f1"] > 0.8
