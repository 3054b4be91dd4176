"""Two-layer HetGTAN with `loader=sampled`, on the generated graph of ogbn-mag's shape.

growth  an epoch, training and exact validation, at the full size and at a tenth of it
peer    a training step, sampling included, against PyG's NeighborLoader at equal settings
memory  the peak of `hetlab train` for one epoch with its report, and of `hetlab predict`

The peer runs in an environment of its own, since pyg-lib is not on PyPI:

    micromamba create -y -p ENV -c conda-forge python=3.11 "pyg-lib=*=cpu*" pip
    ENV/bin/pip install torch-geometric
    python benchmarks/sampled.py peer --python ENV/bin/python
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections import deque
from itertools import islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from mag import MagLike
from measuring import command_cost, print_header, print_row

from hetlab.config import build
from hetlab.config.checking import checked
from hetlab.config.compose import compose
from hetlab.graph import Split
from hetlab.graph.features import log_degrees
from hetlab.ops.dense import changing_shapes
from hetlab.ops.memory import reusing_memory

HERE = Path(__file__).resolve().parent
SETTINGS = ["loader=sampled", "depth=2", "trainer=cpu"]
PEER_STEPS, TURNS = 15, 8


class Training:
    def __init__(self, scale, *overrides):
        self.config, self.data = checked(compose([*SETTINGS, *overrides])), MagLike(scale)
        self.model = build.model(self.config, self.data.schema)
        self.data.loader = build.loader(self.config["loader"])
        self.batches = self.data.loader.training(self.data.batch(Split.TRAIN), self.model, 0)
        self.optimizer = self.model.make_optimizer()
        for _ in islice(self.steps(), 3):  # What a run prepares once is no part of an epoch.
            pass

    def steps(self):
        self.model.train()
        for number, batch in enumerate(self.batches):
            self.optimizer.zero_grad()
            self.model.training_step(batch, number).backward()
            self.optimizer.step()
            yield batch

    def timed(self, clock, function, *arguments):
        with reusing_memory(self.data.graph.extent), changing_shapes():
            start = clock()
            function(*arguments)
            return clock() - start

    @torch.no_grad()
    def validate(self):
        self.model.eval().logits(*self.data.val_dataloader())


def growth(given, clock):
    """The sizes take turns, so that a change in the machine's speed meets both."""
    both = Training(given.scale / 10), Training(given.scale)
    epochs = [each.steps() for each in both]
    seconds = [[0, 0], [0, 0]]
    for _ in range(TURNS):
        for training, epoch, spent in zip(both, epochs, seconds, strict=True):
            steps = -(-len(training.batches) // TURNS)
            spent[0] += training.timed(clock, deque, islice(epoch, steps), 0)
    for training, spent in zip(both, seconds, strict=True):
        spent[1] = training.timed(clock, training.validate)
    print_header("nodes", "training, s", "validation, s", "epoch, s", "growth")
    for training, spent in zip(both, seconds, strict=True):
        nodes = sum(each.count for each in training.data.graph.schema.node_types)
        figures = *spent, sum(spent), sum(spent) / sum(seconds[0])
        print_row(f"{nodes:,}", *(f"{each:.1f}" for each in figures))


def peer(given, clock):
    training = Training(given.scale, f"loader.fanout={given.fanout}")
    with reusing_memory(training.data.graph.extent), changing_shapes():
        steps = islice(training.steps(), PEER_STEPS + 1)
        marks = [(clock(), len(batch.graph.links.sender)) for batch in steps]
    own = statistics.median(b - a for (a, _), (b, _) in pairwise(marks))
    with TemporaryDirectory() as folder:
        path = Path(folder, "given.pt")
        torch.save(for_peer(training) | {"steps": PEER_STEPS, "clock": clock.__name__}, path)
        command = [given.python, "-P", HERE / "peers/neighbor_loader.py", path]
        found = json.loads(subprocess.check_output(command))
    print_header("implementation", "edges in a batch", "step, ms", "times hetlab's")
    rows = {"hetlab": (own, marks[-1][1])} | {f"NeighborLoader, {k}": v for k, v in found.items()}
    for name, (seconds, edges) in rows.items():
        print_row(name, f"{edges:,}", f"{1000 * seconds:.0f}", f"{seconds / own:.1f}")


def for_peer(training):
    """The same inputs, log degrees included, and the same settings."""
    (graph, examples), config = training.data.labelled_graph, training.config
    inputs = ([x, log_degrees(graph, a)] for a, x in enumerate(graph.features))
    x = (torch.cat([each.to_dense() for each in pair if each is not None], 1) for pair in inputs)
    relations = (
        (f"t{r.sender}", f"r{k}", f"t{r.receiver}") for k, r in enumerate(graph.schema.relations)
    )
    return {
        "x": {f"t{a}": each for a, each in enumerate(x)},
        "edges": dict(zip(relations, graph.edges, strict=True)),
        "target": f"t{graph.schema.target}",
        "labels": examples.labels,
        "classes": len(graph.schema.classes),
        "train": examples.part(Split.TRAIN).nodes,
        "model": config["model"],
        "fanout": config["loader"]["fanout"],
        "batch_size": config["loader"]["batch_size"],
    }


def memory(given, _):
    """With an empty cache, so that generating and preparing the graph count too."""
    print_header("command", "seconds", "peak, GiB")
    with TemporaryDirectory() as folder:
        paths = os.pathsep.join([str(HERE), os.environ.get("PYTHONPATH", "")])
        env = os.environ | {"PYTHONPATH": paths, "HETLAB_CACHE": f"{folder}/cache"}
        data = ["dataset=mag_like", f"dataset.scale={given.scale}", "--config-dir", HERE / "conf"]
        for command in (
            ["train", *SETTINGS, "trainer.max_epochs=1", f"hydra.run.dir={folder}/run", *data],
            ["predict", f"{folder}/run", "--out", f"{folder}/predictions.csv"],
        ):
            seconds, peak = command_cost("-m", "hetlab", *command, env=env)
            print_row(f"hetlab {command[0]}", f"{seconds:.0f}", f"{peak / 1024:.1f}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    measurements = {each.__name__: each for each in (growth, peer, memory)}
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--python", help="the interpreter that has pyg-lib")
    parser.add_argument("--fanout", default="[10,5]", help="for the peer and hetlab alike")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    given = parser.parse_args()
    if given.measurement == "peer" and not given.python:
        parser.error("peer needs --python")
    clock = time.process_time if given.cpu_time else time.perf_counter
    measurements[given.measurement](given, clock)


if __name__ == "__main__":
    main()
