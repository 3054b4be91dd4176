"""One progress bar for all seeds, and no chatter from the libraries."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pytorch_lightning import Callback, Trainer
from rich import progress
from rich.console import Console


class SeedProgress(Callback):
    """Shows only on a terminal, and leaves nothing behind."""

    def __init__(self, seed: int, position: int, runs: int, shown: bool = True) -> None:
        console = Console(stderr=True)
        self.label = f"seed {seed} ({position}/{runs})"
        self.bar = progress.Progress(
            progress.TextColumn(self.label),
            progress.BarColumn(),
            progress.TextColumn("epoch {task.completed}  {task.description}"),
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not (shown and console.is_terminal),
        )

    def on_fit_start(self, trainer: Trainer, model: Any) -> None:
        self.task = self.bar.add_task("", total=trainer.max_epochs)
        self.bar.start()

    def on_validation_end(self, trainer: Trainer, model: Any) -> None:
        name = f"val_{model.task.monitor}"
        score = trainer.callback_metrics[name].item()
        self.bar.update(self.task, advance=1, description=f"{name} {score:.4f}")

    def on_fit_end(self, trainer: Trainer, model: Any) -> None:
        self.bar.stop()

    def on_exception(self, trainer: Trainer, model: Any, exception: BaseException) -> None:
        self.bar.stop()


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Hide Lightning's tips and the notices that libraries address to each other."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
