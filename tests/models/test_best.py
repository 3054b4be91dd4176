import csv
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pytorch_lightning import Callback
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import hetlab
from hetlab.data.synthetic import Synthetic
from hetlab.errors import HetlabError
from hetlab.graph import Batch, Schema, Split
from hetlab.graph.features import log_degrees
from hetlab.models.best import Best
from hetlab.models.best.blend import Blend
from hetlab.models.best.features import PathFeatures
from hetlab.models.best.inputs import with_normalised_words
from hetlab.models.best.labels import PathLabels, label_paths
from hetlab.models.best.member import Member
from hetlab.models.best.recipe import build_member
from hetlab.tasks import TASKS
from hetlab.testing import CHECKS, Candidate
from hetlab.testing.graphs import Given
from tests.support.dense import (
    assert_agree,
    batch_of,
    mean_matrix,
    scrambled,
    small_graph,
    small_labelled_graph,
)
from tests.support.graphs import make_data

BEST = {"_target_": "hetlab.models.best.Best", "name": "best", "hidden": 16}


def task_of(name, classes=""):
    torch.manual_seed(0)
    return TASKS[name](Schema((), (), 0, name, tuple(classes)))


def path_inputs(model, graph):
    """s_p (Â_p X − c_p) side by side, and the weights that meet them."""
    blocks, weights = [], []
    for terms in model.terms:
        end = terms.paths[0].types[-1]
        x = log_degrees(graph, end) if terms.read is log_degrees else graph.features[end]
        for k, path in enumerate(terms.paths):
            means = mean_matrix(graph, path) @ x.to_dense()
            blocks.append(terms.scales[k] * (means - means.mean(0)))
            weights.append(terms.weight[:, k])
    return blocks, torch.cat(weights)


def test_the_feature_model_is_linear_in_standardised_path_means():
    graph, examples = small_labelled_graph()
    model = scrambled(PathFeatures(graph.schema, ridge=1))
    model.adapt(batch_of(graph, examples))
    blocks, weights = path_inputs(model, graph)
    inputs = torch.cat(blocks, dim=1)
    assert_agree(model, model(graph), inputs @ weights + model.bias)
    assert inputs.square().sum(1).mean().item() == pytest.approx(1, rel=0.25)


def test_its_loss_has_the_minimum_of_sklearns_logistic_regression():
    graph, examples = small_labelled_graph(
        {"a": (60, 3), "b": (20, 8)}, {("b", "r", "a"): 90, ("a", "r", "b"): 70}
    )
    model, batch = PathFeatures(graph.schema, ridge=0.2).double(), batch_of(graph, examples)
    model.adapt(batch)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=80, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        (found := model.loss(batch)).backward()
        return found

    optimizer.step(loss)
    inputs = torch.cat(path_inputs(model, graph)[0], dim=1)
    theirs = LogisticRegression(C=5, tol=1e-8).fit(inputs[batch.nodes], batch.labels)
    ours = model(graph).softmax(1).detach().numpy()
    assert ours == pytest.approx(theirs.predict_proba(inputs), abs=1e-3)


def test_a_vote_counts_the_training_labels_and_a_learner_never_its_own():
    graph, examples = small_labelled_graph()
    model, batch = scrambled(PathLabels(graph.schema)), batch_of(graph, examples)
    model.adapt(batch)
    known = (examples.split == Split.TRAIN).double()[:, None]
    y = F.one_hot(examples.labels).double()
    y = known * (y - y[batch.nodes].mean(0))

    def expected(edit):
        total, weights = model.bias, model.log_weights.exp() * model.scales
        for path, weight, doubt in zip(model.paths, weights, model.doubts, strict=True):
            means = edit(mean_matrix(graph, path))
            total = total + weight * means @ y / (means @ known + doubt)
        return total

    assert_agree(model, model.with_labels(graph, batch.known), expected(lambda means: means))
    # With fewer training nodes than folds, each has a fold to itself.
    without_own = expected(lambda means: means.fill_diagonal_(0))[batch.nodes]
    assert_agree(model, model.loss(batch), F.cross_entropy(without_own, batch.labels))


def test_long_and_short_texts_are_normalised_and_a_tables_columns_are_not():
    graph = small_graph({"a": (9, 3), "b": (7, 200)}, {("b", "r", "a"): 9})
    dense = replace(graph, features=(graph.features[0], graph.features[1].to_dense()))
    table, words = with_normalised_words(graph).features
    assert table is graph.features[0]
    assert words.to_dense().norm(dim=1).tolist() == pytest.approx([3] * 7)
    torch.testing.assert_close(words.to_dense(), with_normalised_words(dense).features[1])


def test_numbers_beside_a_wide_column_keep_their_values_and_their_light_tree():
    graph = small_graph({"a": (9, 204)}, {("a", "r", "a"): 9})
    named = replace(graph.schema.node_types[0], feature_columns=(*"wxyz", *["note"] * 200))
    schema = replace(graph.schema, node_types=(named,))
    x = graph.features[0].to_dense()
    for stored in (graph.features[0], x):
        (found,) = with_normalised_words(replace(graph, schema=schema, features=(stored,))).features
        assert torch.equal(found.to_dense()[:, :4], x[:, :4])
        assert found.to_dense()[:, 4:].norm(dim=1).tolist() == pytest.approx([3] * 9)
    assert build_member("tree", schema, 8).project.inputs[0].drop.rate == 0


def test_a_member_keeps_its_best_mean_over_epochs_and_then_stops():
    graph, examples = small_labelled_graph()
    member = Member(build_member("features", graph.schema, 8), averaging=0.75).double()
    member.adapt(batch_of(graph, examples))
    wanted = Batch(
        graph, torch.arange(4), torch.zeros(4, dtype=torch.long), examples.part(Split.TRAIN)
    )
    means, stops = [], []
    for value in (2, 4, 3, -1, -9, -9):
        member.live.bias.data[0] = value / 100
        member.follow()
        member.review(wanted, patience=3)
        means.append(100 * member.average.bias[0].item())
        stops.append(bool(member.stopped))
    assert means[:5] == pytest.approx([2, 3, 3, 2, -0.75])
    assert member.kept.bias[0].item() == pytest.approx(0.03)
    assert stops == [False] * 4 + [True] * 2


def test_the_blend_recovers_true_probabilities_from_a_rash_member_and_a_useless_one():
    task, blend = task_of("multiclass", "abc"), Blend(2, 3)
    logits = 2 * torch.randn(5000, 3)
    labels = torch.distributions.Categorical(logits=logits).sample()
    outputs = torch.stack([4 * logits + torch.tensor([2.0, 0, 0]), torch.randn(5000, 3)])
    blend.fit(outputs, labels, task)
    assert (blend(outputs).softmax(1) - logits.softmax(1)).abs().mean() < 0.015


def test_a_faint_but_right_member_never_makes_the_blend_overflow():
    task = task_of("multiclass", "abc")
    for _ in range(30):
        labels, blend = torch.randint(3, (300,)), Blend(5, 3)
        outputs = torch.randn(5, 300, 3) + torch.rand(5, 1, 1) * F.one_hot(labels)
        outputs[0] = (outputs[0] + 3 * F.one_hot(labels)) / 30 + torch.randn(3) / 4
        blend.fit(outputs, labels, task)
        assert task.loss(blend(outputs), labels) < math.log(3)


def test_a_precise_regression_is_not_spoilt_by_a_rough_member():
    task, blend, labels = task_of("regression"), Blend(2, 1), torch.randn(200)
    outputs = (labels + torch.tensor([[0.01], [0.5]]) * torch.randn(2, 200))[..., None]
    blend.fit(outputs, labels, task)
    assert task.loss(blend(outputs), labels).sqrt() < 0.012


@pytest.mark.parametrize("name", ["multiclass", "multilabel"])
def test_decision_weights_raise_macro_f1_where_a_class_is_rare(name):
    task = task_of(name, "abc")
    chances = task.estimates(torch.randn(20_000, 3) + torch.tensor([0.0, -1, -3]))
    labels = chances.bernoulli() if name == "multilabel" else chances.multinomial(1).squeeze(1)
    aimed = task.deciding_by(task.decision_weights)
    aimed.aim_at_macro_f1(chances[:500], labels[:500])
    plain, raised = (f1_score(labels, x.decide(chances), average="macro") for x in (task, aimed))
    assert raised > plain + 0.02


@pytest.mark.parametrize("name", ["multiclass", "multilabel"])
def test_a_class_with_hardly_a_label_keeps_a_decision_weight_of_one(name):
    task = task_of(name, "abc")
    chances = task.estimates(torch.randn(300, 3) + torch.tensor([0.0, -1, -4]))
    labels = torch.arange(300) % 2
    labels[:2] = 2
    labels = F.one_hot(labels).float() if name == "multilabel" else labels
    task.aim_at_macro_f1(chances, labels)
    _, common, hardly_seen = task.decision_weights
    assert common > hardly_seen == 1


def test_labels_move_the_predictions_of_neighbours_but_not_a_nodes_own_or_its_embedding():
    graph, examples = small_labelled_graph()
    model = scrambled(Best(graph.schema, hidden=8))
    relabelled = replace(examples, labels=(examples.labels + 1) % 3)
    unlabelled = replace(examples, split=torch.zeros_like(examples.split))
    trained = examples.split == Split.TRAIN
    batch = Batch.of_all(graph, examples)
    for other in (Batch.of_all(graph, each) for each in (relabelled, unlabelled)):
        assert torch.equal(model.logits(other)[trained], model.logits(batch)[trained])
        assert not torch.allclose(model.logits(other)[~trained], model.logits(batch)[~trained])
        assert torch.equal(model.states(other), model.states(batch))


def test_a_node_that_is_far_from_every_label_is_predicted_as_in_a_new_graph():
    graph, examples = small_labelled_graph({"a": (30, 3)}, {("a", "r", "a"): 1})
    chain = torch.stack([torch.arange(29), torch.arange(1, 30)])
    split = torch.zeros_like(examples.split)
    graph = replace(graph, edges=(chain, chain.flip(0))[: len(graph.edges)])
    new = replace(examples, split=split)
    model = scrambled(Best(graph.schema, hidden=8))
    model.blends[0].bias += 1
    known = replace(new, split=split.index_fill(0, torch.tensor([0]), Split.TRAIN))
    informed, plain = (model.logits(Batch.of_all(graph, each)) for each in (known, new))
    assert (informed != plain).any(1).nonzero().flatten().tolist() == [1, 2, 3, 4]


class LiveWeights(Callback):
    def on_fit_end(self, trainer, model):
        # Copies, since the run then gives the model the weights of its best epoch.
        self.found = [[x.clone() for x in member.live.parameters()] for member in model.members]


def test_no_member_learns_from_validation_labels():
    types, relations = {"a": (60, 130), "b": (20, 0)}, {("b", "r", "a"): 90, ("a", "r", "b"): 90}
    watchers = LiveWeights(), LiveWeights()
    for shift, watcher in enumerate(watchers):
        data = make_data(types, relations)
        data["a"].y = data["a"].y.where(~data["a"].val_mask, (data["a"].y + shift) % 3)
        Candidate(BEST).train(Given(data), 25, callbacks=[watcher])
    assert len(watchers[0].found) == 5
    torch.testing.assert_close(watchers[0].found, watchers[1].found, rtol=0, atol=0)


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_the_member_that_only_words_bring_conforms_too(check):
    assert not check(Candidate(BEST | {"members": ["self_trained_tree", "features"]}))


@pytest.fixture(scope="module")
def skewed():
    """A class that is rare, and that the graph only hints at."""
    torch.manual_seed(0)
    data = Synthetic(1500, features=8).read()
    papers = data[data.target]
    papers.y = ((papers.y == 0) & (torch.rand(len(papers.y)) < 0.4)).long()
    data.classes = ["common", "rare"]
    return data


def test_every_output_gives_the_decided_class_with_its_own_probability(skewed):
    run = hetlab.fit(skewed, "best", runs=2, max_epochs=30, hidden=16)
    found = run.predictions
    decided = np.array(found["prediction"]) == "rare"
    (unlikely,) = np.nonzero(decided & (found["p_rare"] < 0.5))
    assert len(unlikely)
    assert found["confidence"][unlikely] == pytest.approx(found["p_rare"][unlikely])
    assert run.explain(int(unlikely[0]), top=1).class_name == "rare"
    with (run.path / "predictions.csv").open() as file:
        assert [row["prediction"] for row in csv.DictReader(file)] == found["prediction"]
    papers = skewed[skewed.target]
    assert found["p_rare"].mean() == pytest.approx(papers.y.float().mean().item(), abs=0.03)
    alone = hetlab.load(run.path, seed=1).predictions
    score = f1_score(
        papers.y[papers.test_mask],
        (np.array(alone["prediction"]) == "rare")[papers.test_mask],
        average="macro",
    )
    assert run.result["runs"][1]["test"]["macro_f1"] == pytest.approx(score)


def test_aiming_at_accuracy_gives_the_likeliest_class(skewed):
    found = hetlab.fit(skewed, "best", aim="accuracy", max_epochs=30, hidden=16).predictions
    assert (np.array(found["prediction"]) == "rare").tolist() == (found["p_rare"] > 0.5).tolist()


def test_training_ends_when_the_last_member_has_stopped(skewed):
    run = hetlab.fit(skewed, "best", members=["labels", "features"], member_patience=5)
    assert run.result["runs"][0]["epochs"] < 100
    assert sum(run.relation_importance().weights["share in the blend"].values()) == pytest.approx(1)


def test_a_patience_shorter_than_a_review_still_trains(skewed):
    (seed,) = hetlab.fit(skewed, "best", members=["labels"], patience=1).result["runs"]
    assert seed["best_epoch"] >= 5
    assert seed["parameters"] == len(label_paths(Given(skewed).graph.schema)) + 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"members": ["labels"]}, "no short path"),
        ({"members": []}, "a list of at least one"),
        ({"members": ["vote"]}, "a list of 'features', "),
        ({"loader": "sampled"}, "follow meta-paths"),
    ],
)
def test_mistakes_name_their_cause(settings, message):
    with pytest.raises(HetlabError, match=message):
        hetlab.fit(make_data({"a": (9, 3)}, {}), "best", **settings)
