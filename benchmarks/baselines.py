"""The baselines' costs on the CPU. Every measurement has a process of its own.

speed: an epoch of `hetlab train`, preparation included, beside the same sizes on PyG's layers.
memory: the peak resident memory of `hetlab train` on dblp, for every model.
magnn: the time to sample MAGNN's instances on dblp, in epochs.
"""

import argparse
import math
import tempfile
import time
from itertools import product

from epoch import hetlab_milliseconds
from measuring import MEMORY_LIMIT_GIB, command_cost, print_header, print_row
from models import MODELS, fastest_peer

from hetlab.config.build import build_run
from hetlab.config.compose import compose
from hetlab.models.magnn import Instances


def speed(arguments):
    print_header("model", "data set", "hetlab, ms", "PyG, ms", "ratio")
    for model, dataset in product(arguments.models or ["gat", "hgt", "han"], arguments.datasets):
        ours = hetlab_milliseconds([f"model={model}", f"dataset={dataset}"], arguments.epochs)
        theirs, _ = fastest_peer(model, dataset, [])
        compared = [f"{theirs:.0f}", f"{theirs / ours:.1f}"]
        if theirs == math.inf:
            compared = [f"over {MEMORY_LIMIT_GIB} GiB", ""]
        print_row(model, dataset, f"{ours:.0f}", *compared)


def memory(arguments):
    print_header("model", "peak on dblp, GiB")
    for model in arguments.models or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            settings = [f"model={model}", "dataset=dblp", "trainer=cpu", "trainer.max_epochs=5"]
            _, mib = command_cost("-m", "hetlab", "train", *settings, f"hydra.run.dir={folder}")
        print_row(model, f"{mib / 1024:.2f}")


def magnn(arguments):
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
    print_header("MAGNN's preparation on dblp, ms", "an epoch, ms", "ratio")
    print_row(f"{preparation:.0f}", f"{epoch:.0f}", f"{preparation / epoch:.1f}")


def main():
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


if __name__ == "__main__":
    main()
