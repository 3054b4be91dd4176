"""Two processes as two machines, each with a folder of its own, meeting over loopback."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from hetlab.graph import Batch, Split
from hetlab.models.base import NodeModel
from hetlab.models.checkpoint import read_checkpoint
from hetlab.training.folder import RunFolder
from tests.support.nodes import CASES, graph, run
from tests.support.processes import ending, meeting, python


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    first, second = folders = [tmp_path_factory.mktemp("machine") for _ in range(2)]
    with (
        meeting() as where,
        python("-m", "tests.support.nodes", cwd=first, NODE_RANK=0, **where) as one,
        python("-m", "tests.support.nodes", cwd=second, NODE_RANK=1, **where) as other,
    ):
        assert [ending(one), ending(other)] == [(0, "", "")] * 2
    return folders, [torch.load(folder / "seen.pt") for folder in folders]


def test_two_machines_train_as_one(machines, tmp_path, subtests):
    """One test, so that pytest-xdist starts the processes once."""
    (first, second), seen = machines
    assert [path.name for path in second.iterdir()] == ["seen.pt"]
    for case in CASES:
        with subtests.test(case):
            check_shares(case, *(each[case]["epochs"] for each in seen))
            check_weights(*(each[case] for each in seen))
            check_scores(case, RunFolder(first / case))
    with subtests.test("an empty batch"):
        assert seen[1]["an empty last batch"]["epochs"][0][-1] == []
    with subtests.test("early stopping"):
        (result,) = results(RunFolder(first / "early stopping"))
        assert len(seen[1]["early stopping"]["epochs"]) == result["best_epoch"] + 3 < 99
    for case in ("tree without chance", "rgcn without chance"):
        with subtests.test(f"{case}, against one process"):
            check_against_one_process(case, RunFolder(first / case), RunFolder(tmp_path / case))
    with subtests.test("resuming"):
        assert [len(each["resumed"]["epochs"]) for each in seen] == [2, 2]
        check_same_run(RunFolder(first / "resumed"), RunFolder(first / "unbroken"))


def results(folder):
    return json.loads(folder.result.read_text())["runs"]


def check_shares(case, epochs, other_epochs):
    training = graph(**CASES[case][1]).batch(Split.TRAIN).nodes.tolist()
    assert len(epochs) > 2
    for batches, others in zip(epochs, other_epochs, strict=True):
        assert len(batches) == len(others)
        assert sorted(node for batch in batches + others for node in batch) == training


def check_weights(one, other):
    for moment in ("initial", "final"):
        torch.testing.assert_close(one[moment], other[moment], rtol=0, atol=0)
    moved = [not value.equal(one["initial"][name]) for name, value in one["final"].items()]
    assert sum(moved) > len(moved) / 3
    assert not one["random"].equal(other["random"])


def check_scores(case, folder):
    """Against one pass over the whole graph, which finds the semantic weights anew."""
    data = graph(**CASES[case][1])
    for result in results(folder):
        kept = read_checkpoint(folder.checkpoint(result["seed"]))
        model = NodeModel.from_checkpoint(kept)
        model = model.from_settings(model.schema, model.settings).eval()
        model.load_state_dict(kept["state_dict"])
        with torch.no_grad():
            outputs = model.logits(Batch.of_all(*data.labelled_graph))
        for name, part in {"test": Split.TEST, "val": Split.VAL}.items():
            nodes = data.batch(part).nodes
            found, labels = outputs[nodes], data.examples.labels[nodes]
            scores = model.task.scores(model.task.estimates(found), labels)
            assert result[name] == pytest.approx(scores, abs=1e-5)
        logged = pd.read_csv(folder.curves(kept["seed"])).val_loss[kept["epoch"]]
        assert logged == pytest.approx(model.task.loss(found, labels).item(), abs=1e-5)


def check_against_one_process(case, folder, alone):
    """Batches of 3 and 2 nodes make the step of one batch of 5."""
    run(case, alone.path, "loader=sampled", "trainer=cpu")
    curves, expected = (pd.read_csv(each.curves(0)) for each in (folder, alone))
    np.testing.assert_allclose(curves, expected, atol=1e-5)
    state, expected = (
        read_checkpoint(each.checkpoint(0))["state_dict"] for each in (folder, alone)
    )
    torch.testing.assert_close(state, expected, atol=1e-4, rtol=0)


def check_same_run(folder, unbroken):
    assert folder.predictions.read_bytes() == unbroken.predictions.read_bytes()
    assert folder.curves(1).read_text() == unbroken.curves(1).read_text()
