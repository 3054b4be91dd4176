"""How an epoch's time and memory grow with ten times the graph, and with four times the depth."""

import argparse

from measuring import measured, print_header, print_row
from models import MODELS, hetlab_epochs

from hetlab.config.compose import compose


def growth(model, small, large):
    (before, before_memory), (after, after_memory) = (
        measured(hetlab_epochs, model, *chosen) for chosen in (small, large)
    )
    return f"{after[1] / before[1]:.1f}", f"{after_memory / before_memory:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    print_header("model", "size × 10: time", "memory", "depth 5 to 20: time", "memory")
    for model in parser.parse_args().models:
        by_size = growth(model, ("ordinary", []), ("ordinary-x10", []))
        by_depth = "", ""
        if "layers" in compose([f"model={model}"])["model"]:
            by_depth = growth(model, ("ordinary", ["depth=5"]), ("ordinary", ["depth=20"]))
        print_row(model, *by_size, *by_depth)


if __name__ == "__main__":
    main()
