"""Choosing an epoch on validation, keeping it, and stopping early."""

import copy
import math
import time
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import StochasticWeightAveraging
from torch import Tensor

from hetlab.errors import HetlabError
from hetlab.models.base import NodeModel
from hetlab.models.checkpoint import check_plain, save_weights, weights_checkpoint
from hetlab.training.cluster import from_first, is_first

_SECONDS_BETWEEN_WRITES = 5


class KeepBest(Callback):
    """Keeps the epoch with the best validation score; of equal ones, that with the lowest loss.

    `ModelCheckpoint` writes each better epoch, which can take longer than the epoch did. Here the
    best is held in memory, and written every few seconds and when training ends or is interrupted.
    It must be the first callback, to see the weights before another swaps them after validation.
    """

    def __init__(self, path: Path, seed: int, patience: int) -> None:
        self.path, self.seed, self.patience = path, seed, patience
        self.best: dict[str, Any] = {}
        self._written, self._written_at = self.best, time.monotonic()

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, best: dict[str, Any]) -> None:
        self.best = best

    def on_validation_epoch_end(self, trainer: Trainer, model: Any) -> None:
        if trainer.sanity_checking:
            return
        scores, epoch, task = model.epoch_scores.compute(), trainer.current_epoch, model.task
        if is_first() and not math.isfinite(scores["loss"]):
            raise self._diverged(model, epoch)
        merit = scores[task.monitor] if task.higher_is_better else -scores[task.monitor]
        rank = from_first(lambda: (0 if model.chosen_by_loss else merit, -scores["loss"]))
        if not self.best or rank > self.best["rank"]:
            state = {name: value.clone() for name, value in model.state_dict().items()}
            self.best = self._kept(model, epoch, state) | {"rank": rank}
        elif epoch - self.best["epoch"] >= max(self.patience, model.epochs_per_review):
            trainer.should_stop |= _averaging(trainer) is None
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self._write(model)

    def on_exception(self, trainer: Trainer, model: Any, exception: BaseException) -> None:
        self._write(model)

    def restore(self, trainer: Trainer, model: NodeModel) -> int:
        """Give the model the weights that are kept, and return their epoch.

        They are the last ones if no validation ran, or if they are an average that was asked for.
        """
        averaging = _averaging(trainer)
        if not self.best or (averaging and trainer.current_epoch > averaging.swa_end):
            return max(trainer.current_epoch - 1, 0)
        stored = copy.deepcopy(self.best.get("own", {})) | {"state_dict": dict(self.best["state"])}
        if "own" in self.best:
            model.on_load_checkpoint(stored)
        model.load_state_dict(stored["state_dict"])
        model.freeze_statistics()
        return self.best["epoch"]

    def finish(self, model: NodeModel, epoch: int, estimates: Tensor) -> None:
        """Write the model, once the pass that gave the estimates has set its statistics."""
        if not estimates.sum().isfinite():
            raise self._diverged(model, epoch)
        self.best = self._kept(model, epoch, model.state_dict())
        self._write(model)

    def _kept(self, model: NodeModel, epoch: int, state: dict[str, Tensor]) -> dict[str, Any]:
        """A model's own hook is asked now, so that what it saves is of the weights' epoch."""
        if type(model).on_save_checkpoint is NodeModel.on_save_checkpoint:
            return {"epoch": epoch, "state": state}
        own = weights_checkpoint(model, state, epoch=epoch, global_step=model.global_step)
        model.on_save_checkpoint(own)
        state = own.pop("state_dict")
        if not self.best:
            check_plain(model, own)
        return {"epoch": epoch, "state": state, "own": copy.deepcopy(own)}

    def _write(self, model: NodeModel) -> None:
        if is_first() and self.best is not self._written:
            facts = self.best.get("own", {}) | {"seed": self.seed, "epoch": self.best["epoch"]}
            save_weights(model, self.best["state"], self.path, **facts)
            self._written, self._written_at = self.best, time.monotonic()

    def _diverged(self, model: NodeModel, epoch: int) -> HetlabError:
        advice = "Lower model.lr, or scale" if "lr" in model.settings else "Scale"
        return HetlabError(
            f"The loss became NaN or infinite in epoch {epoch} of seed {self.seed}. "
            f"{advice} the features."
        )


def _averaging(trainer: Any) -> StochasticWeightAveraging | None:
    """Its average is of the last epochs, so training does not stop early."""
    return next((x for x in trainer.callbacks if isinstance(x, StochasticWeightAveraging)), None)
