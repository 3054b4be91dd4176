"""Results on the terminal."""

import sys
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hetlab.analysis.formatting import format_score
from hetlab.training.result import Result, SeedResult

_WIDTH_OF_A_FILE = 200


def show_seed(run: SeedResult) -> None:
    name = next(iter(run.val))
    parts = {"val": run.val, "test": run.test}
    scores = ", ".join(
        f"{part} {format_score(name, each[name])}" for part, each in parts.items() if each
    )
    print(
        f"seed {run.seed}: {name} {scores} "
        f"(epoch {run.best_epoch} of {run.epochs}, {run.fit_seconds:.1f} s)",
        flush=True,
    )


def show_result(result: Result, path: Path) -> None:
    seeds = len(result.runs)
    columns = {"validation": ("val", ""), "test": ("test", "")}
    if seeds >= 10:
        columns["test, trimmed"] = ("test", "trimmed_")
    table = Table("score", *columns, box=box.SIMPLE_HEAD)
    for name in result.runs[0].val:
        cells = []
        for part, prefix in columns.values():
            found = result.statistics(part).get(name)
            keys = ("mean", "std") if seeds > 1 else ("mean",)
            cells.append(
                " ± ".join(format_score(name, found[prefix + k]) for k in keys) if found else ""
            )
        table.add_row(name, *cells)
    print(f"\n{result.model} on {result.dataset}, {seeds} seed{'s' * (seeds > 1)}")
    _print(table)
    print(f"Saved in {path}")


def show_scores_by_part(scores: dict[str, dict[str, float]]) -> None:
    def cell(part: dict[str, float], name: str) -> str:
        if name not in part:
            return ""
        return f"{part[name]:,}" if name == "nodes" else format_score(name, part[name])

    names = dict.fromkeys(name for part in scores.values() for name in part)
    rows = [(name, *(cell(part, name) for part in scores.values())) for name in names]
    show_table(("labelled", *scores), rows)


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Names on the left and figures to their right. Users' text is never read as markup."""
    table = Table(box=box.SIMPLE_HEAD)
    for position, name in enumerate(header):
        table.add_column(Text(name), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell if cell.isprintable() else repr(cell)) for cell in row))
    if rows:
        _print(table)


def _print(table: Table) -> None:
    """By way of `print`, since rich ends the program when it meets a closed pipe."""
    console = Console(width=None if sys.stdout.isatty() else _WIDTH_OF_A_FILE)
    with console.capture() as captured:
        console.print(table)
    print(captured.get(), end="")
