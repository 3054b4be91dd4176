"""What a user waits for at each command, start-up included, on generated shops of two sizes."""

import argparse
import os
import tempfile
from pathlib import Path

from measuring import command_cost, print_header, print_row

SHOP = Path(__file__).parents[1] / "examples/shop/generate.py"
TRAIN = "-m hetlab train dataset=tables dataset.path=graph.yaml report=false trainer.max_epochs=20"
STEPS = {
    "hetlab --help": "-m hetlab --help",
    "a mistyped model": "-m hetlab train model=hetgtam",
    "init": "-m hetlab init tables --label segment",
    "train, 20 epochs, reading the files": f"{TRAIN} hydra.run.dir=run",
    "train, 20 epochs, from the cache": f"{TRAIN} hydra.run.dir=run",
    "hetlab.fit, 20 epochs": "-c __import__('hetlab').fit('graph.yaml',max_epochs=20)",
    "predict": "-m hetlab predict run --data graph.yaml --out new.csv",
    "explain": "-m hetlab explain run",
    "explain --node": "-m hetlab explain run --node 000007",
    "report": "-c __import__('hetlab').load('run').report()",
    "train, 4 seeds": f"{TRAIN} runs=4 trainer.max_epochs=50",
    "train, 4 seeds, workers=2": f"{TRAIN} runs=4 trainer.max_epochs=50 workers=2",
}


def costs(customers):
    with tempfile.TemporaryDirectory() as folder:
        command_cost(SHOP, folder, "--customers", customers)
        Path(folder, "tables").mkdir()
        for table in Path(folder).glob("*.csv"):
            Path(folder, "tables", table.name).hardlink_to(table)
        options = {"cwd": folder, "env": os.environ | {"HETLAB_CACHE": f"{folder}/cache"}}
        return [
            command_cost(*command.split(), succeeds="mistyped" not in name, **options)
            for name, command in STEPS.items()
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", nargs="+", type=int, default=[1000, 50_000])
    sizes = parser.parse_args().customers
    columns = [costs(customers) for customers in sizes]
    print_header("step", *(f"{customers:,} customers" for customers in sizes))
    for name, *row in zip(STEPS, *columns, strict=True):
        print_row(name, *(f"{seconds:.1f} s, {memory:,.0f} MiB" for seconds, memory in row))


if __name__ == "__main__":
    main()
