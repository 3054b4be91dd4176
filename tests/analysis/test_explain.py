import json
import math
import random

import pytest
import torch
from pytest import approx

import hetlab
from hetlab import HetlabError
from hetlab.analysis.search import strongest
from hetlab.config.compose import CONF
from tests.support.graphs import make_data
from tests.support.planted import by_id, planted_rows, write_planted

FRAUDS_IN_TEST = ["a4", "a24", "a44"]
MODELS = sorted(path.stem for path in CONF.glob("model/*.yaml"))


def log_odds(probability):
    return math.log(probability / (1 - probability))


def test_the_planted_relation_ranks_first(planted):
    importance = planted.relation_importance()
    first, *others = importance.relations
    assert importance.score == approx(planted.validation_scores["macro_f1"])
    assert (first.relation, first.edges) == ("device -[used_by]-> account", 800)
    assert first.fall > 0.3 + max(each.fall for each in others)
    weights = {each.relation: each.weight for each in importance.relations}
    assert weights[first.relation] > weights["shop -[visited_by]-> account"]


@pytest.mark.parametrize("account", FRAUDS_IN_TEST)
def test_the_planted_neighbour_and_column_rank_first(planted, account):
    found = planted.explain(account)
    assert found.class_name == "fraud"
    assert found.estimate == approx(by_id(planted.predictions)[account][0], abs=1e-5)
    neighbour, column = found.neighbours[0], found.columns[0]
    assert (neighbour.id, neighbour.relations) == ({"device": f"{account}-risky"}, ["used_by"])
    assert (column.node_type, column.name, column.own) == ("device", "risk", False)
    assert max(neighbour.without, column.without) < 0.5 < found.estimate


def test_the_command_explains_a_new_node(planted, hetlab_command, tmp_path):
    rows = planted_rows(8, seed=1, prefix="[red]")
    arguments = "explain", planted.path, "--data", write_planted(tmp_path, rows), "--node", "[red]4"
    printed = hetlab_command(*arguments)
    assert "account [red]4: fraud" in printed
    assert printed.index("device [red]4-risky (used_by)") < printed.index("device: risk")
    assert "no validation node" in printed
    found = json.loads(hetlab_command(*arguments, "--json", "--class", "honest", "--top", "1"))
    assert [each["effect"] < 0 for each in found["node"]["neighbours"]] == [True]


def test_mistakes_name_their_cause(planted):
    with pytest.raises(HetlabError, match=r"No 'account' has the id 'b1'. An id is account, as in"):
        planted.explain("b1")
    with pytest.raises(HetlabError, match="Did you mean 'fraud'"):
        planted.explain("a1", class_name="frod")
    with pytest.raises(HetlabError, match="top must be"):
        planted.explain("a1", top=0)


@pytest.mark.parametrize("model", MODELS)
def test_any_model_predicts_what_it_did_and_is_explained_truly(model):
    """Each effect must be what an edit of the user's own data brings about."""
    data = make_data({"a": (90, 3), "b": (70, 12)}, {("b", "ba", "a"): 130})
    data["a"].ids = {"part": [k // 9 for k in range(90)], "number": [k % 9 for k in range(90)]}
    data["b"].ids = range(70)
    edges = data["b", "ba", "a"].edge_index
    node = int(edges[1].mode().values)
    run = hetlab.fit(data, model, max_epochs=2)
    kept = hetlab.load(run.path).predictions.scores["test"]
    assert kept == approx({"nodes": 30, **run.scores})
    assert [each.edges for each in run.relation_importance().relations] == [130]

    found = run.explain(divmod(node, 9), class_name="y", top=20)
    assert found.estimate == approx(run.predictions["p_y"][node], abs=1e-5)
    assert found.neighbour_count == len(edges[0, edges[1] == node].unique())

    def effect(changed):
        after = run.predict(changed)["p_y"][node]
        return approx(log_odds(found.estimate) - log_odds(after), abs=1e-4)

    effects = {int(each.id["id"]): each.effect for each in found.neighbours}
    neighbour = int(edges[0, edges[1] == node][0])
    changed = data.clone()
    changed["b", "ba", "a"].edge_index = edges[:, (edges[0] != neighbour) | (edges[1] != node)]
    assert effects.get(neighbour, 0) == effect(changed)

    effects = {(each.node_type, each.name, each.own): each.effect for each in found.columns}
    changed = data.clone()
    changed["a"].x[node, 1] = data["a"].x[:, 1].mean()
    assert effects.get(("a", "x[1]", True), 0) == effect(changed)


def test_sparse_columns_of_a_regression_are_explained_truly():
    data = make_data({"a": (60, 12)}, {("a", "r", "a"): 60})
    data["a"].x[:, 0] = torch.arange(60) % 2
    data["a"].x[:, 1] = torch.arange(60) == 5
    data["a"].y, data.classes = 1000 + 50 * data["a"].x[:, 0], []
    run = hetlab.fit(data, max_epochs=20)
    found = {each.name: each for each in run.explain(5, top=30).columns if each.own}
    for feature, typical in ((0, 0.5), (1, 0)):
        changed = data.clone()
        changed["a"].x[5, feature] = typical
        assert found[f"x[{feature}]"].without == approx(run.predict(changed).array[5], abs=1e-3)
    assert next(iter(found)) == "x[0]"


def test_the_search_finds_strong_causes_among_many_in_few_trials():
    draw, trials = random.Random(0), []
    effects = [draw.gauss(0, 0.01) for _ in range(20_000)]
    effects[17], effects[18], effects[9_000] = 3, 2, -5

    def effect(causes):
        trials.append(causes)
        return sum(effects[cause] for cause in causes)

    assert strongest(range(len(effects)), effect, 3) == [(9_000, -5), (17, 3), (18, 2)]
    assert len(trials) < 100
    assert strongest([], effect, 3) == []
