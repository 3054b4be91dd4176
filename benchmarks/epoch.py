"""Time an epoch of `hetlab train` beside the plain PyG implementation, on the CPU.

Our time is that of the whole fit, with preparation, Lightning, validation, logging and checkpoints,
divided by its epochs. Run it on a quiet machine.
"""

import argparse
import json
import shlex
import subprocess
import tempfile
from itertools import product
from pathlib import Path
from statistics import geometric_mean

from measuring import command_cost, print_header, print_row
from models import fastest_peer


def hetlab_milliseconds(overrides, epochs):
    with tempfile.TemporaryDirectory() as folder:
        fixed = [f"trainer.max_epochs={epochs}", f"patience={epochs}", f"hydra.run.dir={folder}"]
        command_cost("-m", "hetlab", "train", "trainer=cpu", "report=false", *overrides, *fixed)
        (run,) = json.loads(Path(folder, "result.json").read_text())["runs"]
    return 1000 * run["fit_seconds"] / run["epochs"]


def printed_milliseconds(command):
    return float(subprocess.check_output(shlex.split(command), text=True).split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="settings for both sides, such as depth=20")
    parser.add_argument("--models", nargs="+", default=["hetgtan", "hetgtcn"])
    parser.add_argument("--datasets", nargs="+", default=["acm", "imdb", "dblp"])
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument(
        "--against",
        metavar="COMMAND",
        help="one more peer: a command with {model} and {dataset} that prints milliseconds last",
    )
    given = parser.parse_args()

    other = ["other, ms", "ratio"] if given.against else []
    print_header("model", "data set", "hetlab, ms", "plain PyG, ms", "ratio", *other)
    ratios = []
    for model, dataset in product(given.models, given.datasets):
        overrides = [f"model={model}", f"dataset={dataset}", *given.overrides]
        ours = hetlab_milliseconds(overrides, given.epochs)
        theirs = [fastest_peer(model, dataset, given.overrides)[0]]
        if given.against:
            theirs.append(printed_milliseconds(given.against.format(model=model, dataset=dataset)))
        ratios.append([time / ours for time in theirs])
        print_row(model, dataset, f"{ours:.1f}", *(f"{t:.0f} | {t / ours:.1f}" for t in theirs))
    means = (f"| {geometric_mean(each):.1f}" for each in zip(*ratios, strict=True))
    print_row("geometric mean", "", "", *means)


if __name__ == "__main__":
    main()
