"""Results on the terminal."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from hetlab.training.result import Result

_IN_TARGET_UNITS = ("mae", "rmse", "r2")


def show_seed(result: Result) -> None:
    run = result.runs[-1]
    name = next(iter(run.val))
    parts = {"val": run.val, "test": run.test}
    scores = ", ".join(
        f"{part} {_figure(name, each[name])}" for part, each in parts.items() if each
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
                " ± ".join(_figure(name, found[prefix + k]) for k in keys) if found else ""
            )
        table.add_row(name, *cells)
    print(f"\n{result.model} on {result.dataset}, {seeds} seed{'s' * (seeds > 1)}")
    Console().print(table)
    print(f"Saved in {path}")


def _figure(name: str, value: float) -> str:
    return f"{value:.4g}" if name in _IN_TARGET_UNITS else f"{100 * value:.2f}"
