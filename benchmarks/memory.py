"""The estimate of full-batch memory, against the peak that two epochs of training reach."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from mag import MagLike
from measuring import PAST_LIMITS, measured, print_header, print_row
from models import MODELS

from hetlab.config.build import build_run
from hetlab.config.compose import compose
from hetlab.training.folder import RunFolder
from hetlab.training.footprint import estimate


def run_of(model, scale):
    settings = compose([f"model={model}", "trainer=cpu", "trainer.max_epochs=2"])
    return build_run(settings, MagLike(scale))


def estimated(model, scale):
    run = run_of(model, scale)
    return estimate(run.model, run.data.visible_graph) / 2**20


def train(model, scale):
    with TemporaryDirectory() as folder:
        return bool(run_of(model, scale).train(RunFolder(Path(folder))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--scale", type=float, default=0.1)
    given = parser.parse_args()
    print_header("model", "estimate, MiB", "added at the peak, MiB", "ratio")
    for model in given.models:
        expected, _ = measured(estimated, model, given.scale)
        finished, peak = measured(train, model, given.scale)
        found = (f"{peak:,.0f}", f"{expected / peak:.2f}") if finished else (PAST_LIMITS, "")
        print_row(model, f"{expected:,.0f}", *found)


if __name__ == "__main__":
    main()
