"""The `hetlab` command. Each subcommand is a module with `main(arguments)`, imported on use."""

import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hetlab import __version__
from hetlab.errors import HetlabError, unknown

COMMANDS = {
    "init": "Draft a graph.yaml for your tables: hetlab init FOLDER --label COLUMN",
    "train": "Train a model: hetlab train model=hetgtan dataset=dblp runs=10",
    "tune": "Search a model's settings: hetlab tune model=hetgtan dataset=imdb trials=50",
    "predict": "Apply a run: hetlab predict RUN --data new/graph.yaml --out predictions.csv",
    "explain": "Show what a run relies on: hetlab explain RUN --node ID",
    "report": "Make tables and figures of a study, a sweep or a run: hetlab report FOLDER",
}


def main(arguments: Sequence[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if command in ("-h", "--help"):
            print(_usage())
        elif command == "--version":
            print(f"hetlab {__version__}")
        elif command in COMMANDS:
            importlib.import_module(f"hetlab.cli.{command}").main(rest)
        else:
            raise unknown("command", command, COMMANDS)
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()
        sys.exit(141)
    except (HetlabError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def even_if_unread() -> Iterator[None]:
    """Training goes on when the reader of its output leaves, as `head` does."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()


def _discard_output() -> None:
    """For when the reader of a pipe has left: any later write, or the last flush, would fail."""
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _usage() -> str:
    lines = [f"  {name:<9}{summary}" for name, summary in COMMANDS.items()]
    return "\n".join(["usage: hetlab COMMAND ...", "", *lines, "", "Each command has --help."])
