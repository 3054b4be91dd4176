"""`hetlab predict`: apply a saved run to the training data or to new files."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import hetlab
from hetlab.cli.startup import import_libraries
from hetlab.errors import HetlabError

_DEFAULT_OUT = Path("predictions.csv")


def add_device(parser: argparse.ArgumentParser) -> None:
    usual = "default: auto, or cpu for a run that was trained with trainer=cpu"
    parser.add_argument("--device", help=f"auto, cpu, cuda or cuda:N; {usual}")


def run_parser(command: str, description: str) -> argparse.ArgumentParser:
    """The arguments of every command that opens a run."""
    parser = argparse.ArgumentParser(f"hetlab {command}", description=description)
    parser.add_argument("run", type=Path, help="the folder of a run")
    parser.add_argument(
        "--data", type=Path, help="a graph.yaml or other new files; default: the training data"
    )
    parser.add_argument("--seed", type=int, help="use one seed's model; default: the mean of all")
    add_device(parser)
    return parser


def main(arguments: Sequence[str]) -> None:
    parser = run_parser("predict", "Predict for every target node, and score any labels.")
    parser.add_argument("--out", type=Path, help=f".csv or .parquet; default: {_DEFAULT_OUT}")
    parser.add_argument("--embeddings", type=Path, metavar="FILE", help="also write embeddings")
    given = parser.parse_args(arguments)
    if not given.out and _DEFAULT_OUT.exists():
        raise HetlabError(f"{_DEFAULT_OUT} exists. To replace it, name it with --out.")
    out = given.out or _DEFAULT_OUT

    import_libraries()
    from hetlab.cli.display import show_scores_by_part

    run = hetlab.load(given.run, given.seed, given.device)
    _check_outputs([path for path in (out, given.embeddings) if path], run, given.data)
    predictor = run.on(given.data)
    predictions = predictor.predictions()
    predictions.save(out)
    if given.embeddings:
        predictor.embeddings().save(given.embeddings)
    show_scores_by_part(predictions.scores)
    print(f"Wrote {len(predictions.array):,} predictions to {out}")
    if given.embeddings:
        print(f"Wrote their embeddings to {given.embeddings}")


def _check_outputs(paths: list[Path], run: "hetlab.TrainedRun", data: Path | None) -> None:
    from hetlab.training.predictions import check_table_path

    taken = {path.resolve(): "a file of the run or of its data" for path in run.files(data)}
    for path in paths:
        check_table_path(path)
        if path.resolve() in taken:
            raise HetlabError(f"{path} is {taken[path.resolve()]}. Choose another name.")
        taken[path.resolve()] = "also where the predictions go"
