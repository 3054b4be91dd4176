"""What every model needs around its steps, whichever of Lightning's hooks it overrides."""

from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import EarlyStopping
from torch import Tensor

from hetlab.errors import NoSuchCombination, unknown
from hetlab.graph import Batch
from hetlab.models.checkpoint import description
from hetlab.models.optimizer import LazyAdam
from hetlab.tasks import EpochScores


class Bookkeeping(Callback):
    """Adapts the model to its training labels, and logs each epoch's losses and scores."""

    def __init__(self) -> None:
        self.train_losses: list[Tensor] = []
        self.validated = False

    def on_train_start(self, trainer: Trainer, model: Any) -> None:
        self.adapted, self.doubts_scheduler = False, bool(model.scheduler_factory)
        lacks_optimizer = model.optimizer_factory is not LazyAdam and not model.made_optimizer
        has_scheduler = trainer.lr_scheduler_configs and getattr(
            model.scheduler_factory, "called", True
        )
        if lacks_optimizer or (model.scheduler_factory and not has_scheduler):
            raise NoSuchCombination(
                f"{type(model).__name__} has its own configure_optimizers, which would ignore "
                "optimizer= and scheduler=. Leave them out, or have it call the base class's."
            )
        for each in trainer.lr_scheduler_configs:
            if each.interval == "epoch" and _is_of_validation(each.monitor):
                each.frequency = max(each.frequency, model.epochs_per_review)

    def on_train_epoch_start(self, trainer: Trainer, model: Any) -> None:
        all_is_logged = self.adapted and (self.validated or not trainer.enable_validation)
        if self.doubts_scheduler and all_is_logged:
            self.doubts_scheduler = False
            _check_scheduler(trainer, model)
        self.train_losses.clear()
        self.validated = False

    def on_train_batch_start(self, trainer: Trainer, model: Any, batch: Batch, index: int) -> None:
        if not self.adapted:
            model.adapt(batch)
            self.adapted = True

    def on_before_optimizer_step(self, trainer: Trainer, model: Any, optimizer: Any) -> None:
        """Samples give sparse gradients, which neither clipping nor torch's optimizers take."""
        if trainer.gradient_clip_val or not isinstance(optimizer, LazyAdam):
            for each in model.parameters():
                if each.grad is not None and each.grad.is_sparse:
                    each.grad = each.grad.to_dense()

    def on_train_batch_end(self, trainer: Trainer, model: Any, outputs: Any, *_: Any) -> None:
        if outputs and "loss" in outputs:
            self.train_losses.append(outputs["loss"].detach() * trainer.accumulate_grad_batches)

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        """Validation logs the training loss with its scores, to wait for the device only once."""
        if self.train_losses and not self.validated:
            model.log("train_loss", torch.stack(self.train_losses).mean().cpu(), batch_size=1)

    def on_validation_start(self, trainer: Trainer, model: Any) -> None:
        self.validated = True
        if trainer.state.fn == "fit":
            model.epoch_scores.start(model.task, model.task.monitor, train_losses=self.train_losses)
        else:
            model.epoch_scores.start(model.task)

    def on_validation_batch_end(
        self, trainer: Trainer, model: Any, outputs: Any, batch: Batch, index: int, *_: int
    ) -> None:
        """A model's own step may log what it likes, but the epoch is still chosen by its scores."""
        if model.epoch_scores.update_count <= index:
            with trainer.precision_plugin.forward_context():
                model.epoch_scores.update(model.validation_logits(batch), batch.labels)

    def on_validation_epoch_end(self, trainer: Trainer, model: Any) -> None:
        model.log_dict(_named("val", model.epoch_scores), batch_size=1)
        fitting = trainer.state.fn == "fit" and not trainer.sanity_checking
        if fitting and getattr(model, "steps_since_review", 0) > 0:
            _spare_patience(trainer)

    def on_test_start(self, trainer: Trainer, model: Any) -> None:
        model.epoch_scores.start(model.task)

    def on_test_epoch_end(self, trainer: Trainer, model: Any) -> None:
        if model.epoch_scores.update_count:
            model.log_dict(_named("test", model.epoch_scores), batch_size=1)

    def on_save_checkpoint(self, trainer: Trainer, model: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint |= description(model)


def _check_scheduler(trainer: Trainer, model: Any) -> None:
    """Only a whole epoch shows what a model logs, and whether it steps the scheduler itself."""
    for each in trainer.lr_scheduler_configs:
        if each.reduce_on_plateau and each.monitor not in trainer.callback_metrics:
            raise unknown("scheduler.monitor", str(each.monitor), sorted(trainer.callback_metrics))
        if not model.automatic_optimization and getattr(each.scheduler, "last_epoch", 1) == 0:
            raise NoSuchCombination(
                f"{type(model).__name__} optimizes manually, so nothing steps scheduler=. "
                "Leave it out, or call self.lr_schedulers().step() in every epoch."
            )


def _is_of_validation(monitor: str | None) -> bool:
    return (monitor or "").startswith("val")


def _spare_patience(trainer: Any) -> None:
    """Between two reviews the scores cannot change, so early stopping must not count the epoch."""
    for each in trainer.callbacks:
        if isinstance(each, EarlyStopping) and _is_of_validation(each.monitor):
            each.wait_count -= 1
            each.patience = max(each.patience, 1)  # Lightning means the same by 0.


def _named(stage: str, scores: EpochScores) -> dict[str, Any]:
    """As tensors on the CPU: Lightning would send a number to the device, and wait to read it."""
    found = {name: torch.tensor(value) for name, value in scores.compute().items()}
    trained = {"train_loss": found.pop("train_loss")} if "train_loss" in found else {}
    return trained | {f"{stage}_{name}": value for name, value in found.items()}
