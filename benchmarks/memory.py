"""The estimate of full-batch memory, against the peak that two epochs of training reach."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from mag import MagLike
from measuring import PAST_LIMITS, measured, print_header, print_row
from models import MODELS

from hetlab.config import build
from hetlab.config.checking import checked
from hetlab.config.compose import compose
from hetlab.train import train
from hetlab.training.footprint import estimate


def config_of(model):
    return checked(compose([f"model={model}", "trainer=cpu", "trainer.max_epochs=2"]))


def estimated(model, scale):
    data = MagLike(scale)
    return estimate(build.model(config_of(model), data.schema), data.labelled_graph) / 2**20


def trained(model, scale):
    with TemporaryDirectory() as folder:
        return bool(train(config_of(model), Path(folder), MagLike(scale)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--scale", type=float, default=0.1)
    given = parser.parse_args()
    print_header("model", "estimate, MiB", "added at the peak, MiB", "ratio")
    for model in given.models:
        expected, _ = measured(estimated, model, given.scale)
        finished, peak = measured(trained, model, given.scale)
        found = (f"{peak:,.0f}", f"{expected / peak:.2f}") if finished else (PAST_LIMITS, "")
        print_row(model, f"{expected:,.0f}", *found)


if __name__ == "__main__":
    main()
