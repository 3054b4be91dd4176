"""The baselines' costs on the CPU. Every measurement has a process of its own.

speed: an epoch of `hetlab train`, preparation included, beside the same sizes on PyG's layers.
memory: the peak resident memory of `hetlab train` on dblp, for every model.
magnn: the time to sample MAGNN's instances on dblp, in epochs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from epoch import hetlab_milliseconds, output_of

from hetlab.config.compose import CONF, compose


def speed(arguments):
    print("| model | data set | hetlab, ms | PyG, ms | ratio |\n|---|---|---|---|---|")
    peer = Path(__file__).with_name("pyg_layers.py")
    for model, dataset in product(arguments.models or ["gat", "hgt", "han"], arguments.datasets):
        overrides = [f"model={model}", f"dataset={dataset}"]
        ours = hetlab_milliseconds(overrides, arguments.epochs)
        theirs = output_of([sys.executable, peer, *overrides]).strip()
        ratio = f"{float(theirs) / ours:.1f}" if theirs[0].isdigit() else ""
        print(f"| {model} | {dataset} | {ours:.0f} | {theirs} | {ratio} |", flush=True)


def memory(arguments):
    print("| model | peak on dblp, GiB |\n|---|---|")
    for model in arguments.models or sorted(path.stem for path in CONF.glob("model/*.yaml")):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "hetlab", "train", f"model={model}", "dataset=dblp"]
            command += ["trainer=cpu", "trainer.max_epochs=5", f"hydra.run.dir='{folder}'"]
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
        # Linux counts in KiB, macOS in bytes.
        gib = usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
        print(f"| {model} | {'failed' if status else f'{gib:.2f}'} |", flush=True)


def magnn(arguments):
    from hetlab.config.build import build_run
    from hetlab.models.magnn import Instances

    overrides = ["model=magnn", "dataset=dblp"]
    run = build_run(compose(overrides))
    graph = run.data.graph
    model = run.model.build(graph.schema)
    start = time.perf_counter()
    for path in model.layers[0].paths:
        sample = Instances(graph, path, model.walks)
        _ = sample.mean.T, sample.of_nodes.transposed  # built for the first backward pass
    preparation = 1000 * (time.perf_counter() - start)
    epoch = hetlab_milliseconds(overrides, arguments.epochs)
    print("| MAGNN's preparation on dblp, ms | an epoch, ms | ratio |\n|---|---|---|")
    print(f"| {preparation:.0f} | {epoch:.0f} | {preparation / epoch:.1f} |")


def main():
    # Memory comes first: a child's peak starts at its parent's size, and `magnn` loads torch.
    parts = {part.__name__: part for part in (memory, speed, magnn)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--datasets", nargs="+", default=["acm", "imdb", "dblp"])
    parser.add_argument("--epochs", type=int, default=50)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments)
        print()


if __name__ == "__main__":
    main()
