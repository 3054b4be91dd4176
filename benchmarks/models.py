"""Every model's time and memory on the CPU, beside its PyG counterpart where it has one.

An epoch is a training step and an evaluation pass; hetlab's include Lightning and checkpoints.
Memory is the peak that loading the graph and training add to the process.
"""

import argparse
import math
import tempfile
from itertools import product
from pathlib import Path

from measuring import PAST_LIMITS, Stopwatch, measured, print_header, print_row
from peers import PEERS, peer_milliseconds
from pytorch_lightning import Callback
from shapes import CASES, SHAPES, Shape

from hetlab.config import build
from hetlab.config.checking import checked
from hetlab.config.compose import CONF, compose
from hetlab.errors import HetlabError
from hetlab.train import train

MODELS = sorted(path.stem for path in CONF.glob("model/*.yaml"))


class Timing(Callback):
    def on_train_start(self, trainer, model):
        self.stopwatch = Stopwatch()

    def on_train_epoch_end(self, trainer, model):
        trainer.should_stop = not self.stopwatch.lap()


def config_and_data(model, case, overrides):
    """A case is the name of a data set, or one of the random graphs, which get two layers."""
    if case not in CASES and case not in SHAPES:
        config = checked(compose([f"model={model}", f"dataset={case}", "trainer=cpu", *overrides]))
        return config, build.data(config["dataset"])
    shape, settings = CASES.get(case, (case, []))
    automatic = compose([f"model={model}"])["model"].get("layers") == "auto"
    depth = ["depth=2"] * automatic
    chosen = dict(each.split("=", 1) for each in [*depth, *settings, *overrides])
    config = compose([f"model={model}", "trainer=cpu", *map("=".join, chosen.items())])
    return checked(config), Shape(shape)


def hetlab_epochs(*chosen):
    timing, (config, data) = Timing(), config_and_data(*chosen)
    with tempfile.TemporaryDirectory() as folder:
        train(config, Path(folder), data, callbacks=[timing])
    return timing.stopwatch.milliseconds()


def peer_epoch(peer, *chosen):
    config, data = config_and_data(*chosen)
    return peer_milliseconds(peer, data.labelled_graph, config["model"])


def fastest_peer(model, *chosen):
    """Its milliseconds, infinite if it passes a limit, and its MiB."""
    costs = (measured(peer_epoch, peer, model, *chosen) for peer in PEERS[model])
    return min((time or math.inf, memory) for time, memory in costs)


def compare(model, *chosen, with_peers):
    try:
        times, memory = measured(hetlab_epochs, model, *chosen)
    except HetlabError as error:
        return [f"refused: {error}"]
    if times is None:
        return [PAST_LIMITS]
    cells = [f"{times[0]:.0f}", f"{times[1]:.1f}", f"{memory:.0f}"]
    if not (with_peers and model in PEERS):
        return [*cells, "", "", ""]
    theirs, their_memory = fastest_peer(model, *chosen)
    if theirs == math.inf:
        return [*cells, "", PAST_LIMITS, ""]
    return [*cells, f"{theirs:.0f}", f"{their_memory:.0f}", f"{theirs / times[1]:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="settings for both sides, such as depth=5")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--cases", nargs="+", default=list(CASES), help="data sets work too")
    parser.add_argument("--alone", action="store_true", help="leave PyG out")
    given = parser.parse_args()
    ours, theirs = ["first epoch, ms", "epoch, ms", "MiB"], ["PyG epoch, ms", "PyG MiB", "ratio"]
    print_header("case", "model", *ours, *theirs)
    for case, model in product(given.cases, given.models):
        print_row(case, model, *compare(model, case, given.overrides, with_peers=not given.alone))


if __name__ == "__main__":
    main()
