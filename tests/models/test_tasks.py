import pytest
import torch
from sklearn import metrics
from sklearn.calibration import calibration_curve

from hetlab.graph import Schema
from hetlab.tasks import TASKS, EpochScores


def task_of(name, classes="", **settings):
    torch.manual_seed(0)
    return TASKS[name](Schema((), (), 0, name, tuple(classes)), **settings)


def calibration_error(chances, outcomes):
    came_true, claimed = calibration_curve(outcomes.ravel(), chances.ravel(), n_bins=15)
    counts = chances.histc(15, 0, 1)
    return float(abs(came_true - claimed) @ counts[counts > 0].numpy() / chances.numel())


def sklearn_scores(labels, predicted, chances, outcomes):
    return {
        "calibration_error": calibration_error(chances, outcomes),
        "macro_f1": metrics.f1_score(labels, predicted, average="macro"),
        "micro_f1": metrics.f1_score(labels, predicted, average="micro"),
        "accuracy": metrics.accuracy_score(labels, predicted),
        "macro_recall": metrics.recall_score(labels, predicted, average="macro", zero_division=0),
    }


@pytest.mark.parametrize("true_classes", [3, 4, 6])
def test_multiclass_scores_equal_sklearns_with_absent_and_unseen_classes(true_classes):
    task = task_of("multiclass", "abcd")
    estimates, labels = torch.rand(200, 4), torch.randint(true_classes, (200,))
    chances, predicted = estimates.max(1)
    expected = sklearn_scores(labels, predicted, chances, predicted == labels)
    assert task.scores(estimates, labels) == pytest.approx(expected)


def test_multilabel_scores_equal_sklearns():
    task = task_of("multilabel", "abc")
    estimates, labels = torch.rand(200, 3), torch.randint(2, (200, 3)).float()
    expected = sklearn_scores(labels, estimates > 0.5, estimates, labels)
    assert task.scores(estimates, labels) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("classes", "share", "positive"),
    [(["0", "1"], 0.8, 1), (["Yes", "no"], 0.2, 0), (["fraud", "honest"], 0.9, 0)],
)
def test_two_classes_are_also_ranked_for_the_yes_or_else_the_rarer(classes, share, positive):
    task = task_of("multiclass", classes)
    labels = (torch.rand(300) < share).long()
    estimates = (torch.randn(300, 2) + torch.eye(2)[labels]).softmax(1)
    compared, scores = (labels == positive, estimates[:, positive]), task.scores(estimates, labels)
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(*compared))
    assert scores["average_precision"] == pytest.approx(metrics.average_precision_score(*compared))
    assert "roc_auc" not in task.scores(estimates, torch.zeros_like(labels))


def test_an_epochs_scores_are_those_of_all_its_batches_together():
    task, epoch = task_of("multiclass", "abc", class_balance=1), EpochScores()
    labels = torch.tensor([0] * 50 + [1] * 9 + [2])
    logits = torch.randn(60, 3) + 2 * torch.eye(3)[labels]
    task.adapt(labels)
    epoch.start(task)
    for batch in zip(logits.split(50), labels.split(50), strict=True):
        epoch.update(*batch)
    weights = 1 / labels.bincount()[labels]
    loss = metrics.log_loss(labels, logits.double().softmax(1), sample_weight=weights)
    score = metrics.f1_score(labels, logits.argmax(1), average="macro")
    assert (epoch.compute()["loss"], epoch.compute()["macro_f1"]) == pytest.approx((loss, score))


@pytest.mark.parametrize(("centre", "scale"), [(0, 1), (1e6, 100), (0, 1e-5)])
def test_regression_scores_equal_sklearns_in_any_units(centre, scale):
    task = task_of("regression")
    labels = centre + scale * torch.randn(200)
    task.adapt(labels)
    estimates = labels + scale * torch.randn(200) / 2
    compared = labels.double(), estimates.double()
    expected = {
        "mae": metrics.mean_absolute_error(*compared),
        "rmse": metrics.root_mean_squared_error(*compared),
        "r2": metrics.r2_score(*compared),
    }
    assert task.scores(estimates, labels) == pytest.approx(expected, rel=1e-4)


def test_full_class_balance_makes_a_rare_class_count_as_much_as_a_common_one():
    task = task_of("multiclass", "ab", class_balance=1)
    labels, logits = torch.tensor([0] * 9 + [1]), torch.zeros(2, requires_grad=True)
    task.adapt(labels)
    task.loss(logits.expand(10, 2), labels).backward()
    assert logits.grad.tolist() == pytest.approx([0, 0], abs=1e-7)
