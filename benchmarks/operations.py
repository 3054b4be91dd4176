"""Where an epoch goes: milliseconds by kind of torch operation, without Lightning.

Torch's own profiler distorts operations this short, so each call is timed as it is dispatched.
"""

import argparse
import statistics
import time
from collections import Counter

import torch
from measuring import print_header, print_row
from models import config_and_data
from torch.utils._python_dispatch import TorchDispatchMode

from hetlab.config import build
from hetlab.ops.memory import reusing_memory

KINDS = {
    "dense products": ("linear", "convolution", "mm", "mv"),
    "sparse products": ("embedding_bag", "sampled"),
    "gathers and scatters": ("index", "gather", "scatter", "segment"),
    "copies": ("cat", "clone", "copy"),
    "elementwise and sums": ("",),
}
WARM_UP, EPOCHS = 5, 15


class Timer(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seconds = Counter()

    def __torch_dispatch__(self, call, types, args=(), kwargs=None):
        start = time.perf_counter()
        result = call(*args, **(kwargs or {}))
        self.seconds[call] += time.perf_counter() - start
        return result

    def milliseconds(self):
        totals = Counter()
        for call, seconds in self.seconds.items():
            name = str(call).replace("sampled_addmm", "sampled")
            kind = next(kind for kind, words in KINDS.items() if any(w in name for w in words))
            totals[kind] += 1000 * seconds
        return totals


def profile(name, dataset):
    config, data = config_and_data(name, dataset, [])
    (train,), (val,) = data.train_dataloader(), data.val_dataloader()
    model = build.model(config, data.schema)
    optimizer, epochs = model.make_optimizer(), []
    with reusing_memory():
        for _ in range(WARM_UP + EPOCHS):
            with Timer() as timer:
                optimizer.zero_grad()
                model.train().loss(train).backward()
                optimizer.step()
                with torch.no_grad():
                    model.eval().logits(val)
            epochs.append(timer.milliseconds())
    return [statistics.median(each[kind] for each in epochs[WARM_UP:]) for kind in KINDS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["hetgtan", "hetgtcn"])
    parser.add_argument("--datasets", nargs="+", default=["acm", "dblp"])
    given = parser.parse_args()
    print_header("model", "data set", *KINDS)
    for name in given.models:
        for dataset in given.datasets:
            print_row(name, dataset, *(f"{each:.1f}" for each in profile(name, dataset)))


if __name__ == "__main__":
    main()
