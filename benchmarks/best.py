"""The tables of docs/best.md, from the folders of `-m experiment=best`. Nothing is trained."""

import argparse
import json
from pathlib import Path
from statistics import fmean, pstdev

import torch
from measuring import print_header, print_row

import hetlab
from hetlab.graph import Split
from hetlab.models.best.blend import Blend

FOLDS = 5


def finished_runs(studies):
    """By data set, then by model."""
    runs = {}
    for study in studies:
        for cell in json.loads((study / "study.json").read_text("utf-8"))["cells"]:
            if cell["status"] == "done":
                model, dataset = cell["axes"]["model"], cell["axes"]["dataset"]
                runs.setdefault(dataset, {})[model] = hetlab.load(study / cell["run"])
    return runs


def member_outputs(run, part):
    """For each seed: its model, its members' outputs with and without labels, and the labels."""
    predictor = run.on()
    for position, (seed, visible) in enumerate(
        zip(predictor.seeds, predictor.visible, strict=True)
    ):
        nodes = predictor.labelled_nodes(position, part)
        outputs = predictor.graph.derived(seed.model.member_outputs, visible.part(Split.TRAIN))
        yield seed.model, outputs[:, :, nodes], predictor.examples.labels[nodes]


def best_member_score(run, score):
    """On test, of the member with the lowest validation loss in each seed."""
    scores = []
    for model, outputs, labels in member_outputs(run, Split.TEST):
        chosen = torch.tensor([member.best_loss for member in model.members]).argmin()
        scores.append(model.task.scores(model.task.estimates(outputs[0, chosen]), labels)[score])
    return fmean(scores)


def seconds(run):
    return fmean(seed["fit_seconds"] for seed in run.result["runs"])


def comparison(runs):
    names = "Data", "`best`", "Its best member", "HetGTAN", "Five HetGTANs"
    print_header(*names, "Cost", "Calibration error (HetGTAN's)")
    for dataset, pair in runs.items():
        best, other = pair["best"], pair["hetgtan"]
        score = "accuracy" if dataset == "mutag" else "macro_f1"
        by_seed = [100 * seed["test"][score] for seed in best.result["runs"]]
        others = best_member_score(best, score), other.scores[score]
        ours, theirs = (100 * run.scores["calibration_error"] for run in (best, other))
        print_row(
            f"`{dataset}`",
            f"{fmean(by_seed):.2f} ± {pstdev(by_seed):.2f}",
            *(f"{100 * each:.2f}" for each in (*others, other.predictions.scores["test"][score])),
            f"{seconds(best) / seconds(other):.1f}",
            f"{ours:.1f} ({theirs:.1f})",
        )


def held_out(model, outputs, labels, *, without=None, way=0, fitted=True, aimed=True):
    """Macro-F1 and loss on validation, each node by a blend that was fitted on other nodes."""
    outputs = outputs[way, [name != without for name in model.names]]
    blended, task = torch.empty_like(outputs[0]), model.task
    fold = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0)) % FOLDS
    for held in (fold == k for k in range(FOLDS)):
        blend = Blend(len(outputs), task.outputs)
        if fitted:
            blend.fit(outputs[:, ~held], labels[~held], task)
        blended[held] = blend(outputs[:, held])
    estimates = task.estimates(blended)
    task = task.deciding_by(torch.ones_like(task.decision_weights))
    if aimed:
        task.aim_at_macro_f1(estimates, labels)
    return 100 * task.scores(estimates, labels, "macro_f1")["macro_f1"], task.loss(
        blended, labels
    ).item()


def ablation(runs):
    members = "features", "labels", "tree", "self_trained_tree", "rgcn"
    changes = {
        "None": {},
        **{f"No `{name}`": {"without": name} for name in members},
        "No labels as inputs": {"way": 1},
        "A plain mean of the members": {"fitted": False},
        "`aim=accuracy`": {"aimed": False},
    }
    found = [list(member_outputs(pair["best"], Split.VAL)) for pair in runs.values()]
    print_header("Change", *(f"`{dataset}`" for dataset in runs), "Mean")
    for name, change in changes.items():
        by_seed = ([held_out(*seed, **change) for seed in seeds] for seeds in found)
        cells = torch.stack([torch.tensor(each).mean(0) for each in by_seed])
        print_row(name, *(f"{f1:.1f} / {loss:.3f}" for f1, loss in [*cells, cells.mean(0)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", type=Path, nargs="+")
    runs = finished_runs(parser.parse_args().studies)
    if all("hetgtan" in pair for pair in runs.values()):
        comparison(runs)
    ablation(runs)


if __name__ == "__main__":
    main()
