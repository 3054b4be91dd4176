"""One progress bar for all seeds."""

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
        name, epochs = model.task.monitor, trainer.current_epoch + 1
        score = model.epoch_scores.compute()[name]
        self.bar.update(self.task, completed=epochs, description=f"val_{name} {score:.4f}")

    def on_fit_end(self, trainer: Trainer, model: Any) -> None:
        self.bar.stop()

    def on_exception(self, trainer: Trainer, model: Any, exception: BaseException) -> None:
        self.bar.stop()
