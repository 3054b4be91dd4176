"""Time an epoch of `hetlab train` beside the plain PyG implementation, on the CPU.

Our time is that of the whole fit, with Lightning, validation, logging and checkpoints, divided by
its epochs. Every measurement has a process of its own. Run it on a quiet machine.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from statistics import geometric_mean


def output_of(command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def hetlab_milliseconds(overrides, epochs):
    with tempfile.TemporaryDirectory() as folder:
        fixed = [f"trainer.max_epochs={epochs}", f"patience={epochs}", f"hydra.run.dir='{folder}'"]
        output_of([sys.executable, "-m", "hetlab", "train", "trainer=cpu", *overrides, *fixed])
        (run,) = json.loads(Path(folder, "result.json").read_text())["runs"]
    return 1000 * run["fit_seconds"] / run["epochs"]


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
    arguments = parser.parse_args()

    peers = ["plain PyG", *(["other"] if arguments.against else [])]
    print(f"| model | data set | hetlab, ms | {' | '.join(f'{p}, ms | ratio' for p in peers)} |")
    print("|---" * (3 + 2 * len(peers)) + "|")
    ratios = []
    for model, dataset in product(arguments.models, arguments.datasets):
        overrides = [f"model={model}", f"dataset={dataset}", *arguments.overrides]
        commands = [[sys.executable, Path(__file__).with_name("plain.py"), *overrides]]
        if arguments.against:
            commands.append(shlex.split(arguments.against.format(model=model, dataset=dataset)))
        ours = hetlab_milliseconds(overrides, arguments.epochs)
        theirs = [float(output_of(command).split()[-1]) for command in commands]
        ratios.append([time / ours for time in theirs])
        cells = " | ".join(f"{time:.0f} | {time / ours:.1f}" for time in theirs)
        print(f"| {model} | {dataset} | {ours:.1f} | {cells} |", flush=True)
    means = " | ".join(f"| {geometric_mean(each):.1f}" for each in zip(*ratios, strict=True))
    print(f"| geometric mean | | | {means} |")


if __name__ == "__main__":
    main()
