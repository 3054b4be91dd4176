"""Choosing an epoch on validation, keeping it, and stopping early."""

import math
import time
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer

from hetlab.errors import HetlabError
from hetlab.training.checkpoint import Checkpoint, ModelSpec
from hetlab.training.cluster import from_first

_SECONDS_BETWEEN_WRITES = 5


class KeepBest(Callback):
    """Keeps the epoch with the best validation score; of equal ones, that with the lowest loss.

    An epoch can be shorter than writing a file, so the best is held in memory and written every
    few seconds, and whenever training ends or is interrupted. Of several processes, the first
    decides for all, and only it has a `path`.
    """

    def __init__(self, spec: ModelSpec, seed: int, patience: int, path: Path | None) -> None:
        self.spec, self.seed, self.patience, self.path = spec, seed, patience, path
        self.best: Checkpoint | None = None
        self._best_rank = (-math.inf, -math.inf)
        self._written: Checkpoint | None = None
        self._written_at = time.monotonic()

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        self._schema = model.schema

    def state_dict(self) -> dict[str, Any]:
        assert self.best is not None
        return {"epoch": self.best.epoch, "state": self.best.state, "rank": self._best_rank}

    def load_state_dict(self, kept: dict[str, Any]) -> None:
        self.best = Checkpoint(self.spec, self._schema, self.seed, kept["epoch"], kept["state"])
        self._best_rank = kept["rank"]

    def on_validation_end(self, trainer: Trainer, model: Any) -> None:
        logged, epoch = trainer.callback_metrics, trainer.current_epoch
        train_loss, val_loss, score = (
            logged[key].item() for key in ("train_loss", "val_loss", f"val_{model.task.monitor}")
        )
        if trainer.is_global_zero and not math.isfinite(train_loss + val_loss):
            raise HetlabError(
                f"The loss became NaN or infinite in epoch {epoch} of seed {self.seed}. "
                + ("Lower model.lr, or scale" if "lr" in self.spec.settings else "Scale")
                + " the features."
            )
        merit = score if model.task.higher_is_better else -score
        rank = from_first((0 if model.chosen_by_loss else merit, -val_loss))
        if self.best is None or rank > self._best_rank:
            state = {name: value.clone() for name, value in model.state_dict().items()}
            self.best = Checkpoint(self.spec, model.schema, self.seed, epoch, state)
            self._best_rank = rank
        elif epoch - self.best.epoch >= max(self.patience, model.epochs_per_review):
            trainer.should_stop = True
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self._write()

    def on_fit_end(self, trainer: Trainer, model: Any) -> None:
        self._write()

    def on_exception(self, trainer: Trainer, model: Any, exception: BaseException) -> None:
        self._write()

    def _write(self) -> None:
        if self.path and self.best is not None and self.best is not self._written:
            self.best.save(self.path)
            self._written, self._written_at = self.best, time.monotonic()
