"""Training one trial after another, with the code that `hetlab train` runs."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from pytorch_lightning import Callback, Trainer

from hetlab.config.build import build_run
from hetlab.errors import HetlabError
from hetlab.models.tasks import TASKS
from hetlab.studies.tuning.space import Space
from hetlab.studies.tuning.trials import Trial, Trials
from hetlab.training.folder import RunFolder
from hetlab.training.run import Run

_CHECKS, _CHECKS_OF_GRACE = 50, 5
"""How often in `max_epochs` a trial is compared with the others, and how many of these it skips."""
_MOST_STARTS = 2


class Pruning(Callback):
    """Ends a trial whose first seed is behind the median of the complete trials."""

    def __init__(self, trial: Trial, judge: optuna.Trial) -> None:
        self.trial, self.judge = trial, judge
        self.scores: list[float] = []
        self.seeds_done = 0

    def on_validation_end(self, trainer: Trainer, model: Any) -> None:
        if self.seeds_done:
            return
        self.scores.append(trainer.callback_metrics[f"val_{model.task.monitor}"].item())
        epochs = trainer.current_epoch + 1
        check, between = divmod(epochs, max((trainer.max_epochs or 0) // _CHECKS, 1))
        if between or check < _CHECKS_OF_GRACE:
            return
        best = max(self.scores) if model.task.higher_is_better else min(self.scores)
        self.trial.curve.append((epochs, best))
        self.judge.report(best, epochs)
        if self.judge.should_prune():
            raise optuna.TrialPruned(f"behind after {epochs} epochs")

    def on_fit_end(self, trainer: Trainer, model: Any) -> None:
        self.seeds_done += 1


@dataclass
class Search:
    base: Run
    """With the current settings."""
    space: Space
    folder: Path
    key: str

    def __post_init__(self) -> None:
        self.path = self.folder / "trials.json"
        self.base.data.train_dataloader(), self.base.data.val_dataloader()
        schema = self.base.data.graph.schema
        self.base.model.build(schema)
        task = TASKS[schema.task]
        self.record = Trials(self.key, task.monitor, task.higher_is_better)

    def run_of(self, settings: dict[str, Any]) -> Run:
        config = self.base.config
        return build_run(config | {"model": config["model"] | settings}, self.base.data)

    def until(self, total: int) -> Iterator[Trial]:
        """Each trial as it ends, until the folder has `total` or the space has no more."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock", timeout=0).acquire()
        except Timeout as error:
            raise HetlabError(f"Another search is at work in {self.folder}.") from error
        with lock:
            self._resume()
            while trial := self._next(total):
                self._attempt(trial)
                yield trial

    def _resume(self) -> None:
        if not self.path.exists():
            return
        self.record = Trials.load(self.path)
        if self.record.key != self.key:
            raise HetlabError(
                f"{self.folder} holds a search with other data, settings, space or training code. "
                "Name another hydra.run.dir, or leave it out."
            )

    def _next(self, total: int) -> Trial | None:
        trials = self.record.trials
        if trials and trials[-1].state == "running":
            return trials[-1] if len(trials) <= total else None
        if len(trials) >= total:
            return None
        current = {name: self.base.model.settings[name] for name in self.space}
        settings = self.record.propose(self.space) if trials else current
        if settings is None:
            return None
        trials.append(Trial(len(trials), settings))
        return trials[-1]

    def _attempt(self, trial: Trial) -> None:
        """Starts are counted, or a trial that is killed for memory would block the search."""
        try:
            if trial.starts >= _MOST_STARTS:
                raise HetlabError("The process was killed twice in it, likely for memory.")
            trial.starts, trial.curve = trial.starts + 1, []
            self.record.save(self.path)
            trial.score, trial.state = self._score(trial), "complete"
        except optuna.TrialPruned as pruned:
            trial.state, trial.reason = "pruned", str(pruned)
        except (HetlabError, MemoryError, RuntimeError) as error:  # The last is torch's for memory.
            trial.state, trial.reason = "failed", str(error) or type(error).__name__
        except (KeyboardInterrupt, OSError):
            trial.starts -= 1
            raise
        finally:
            self.record.save(self.path)

    def _score(self, trial: Trial) -> float:
        pruning = Pruning(trial, self.record.study(self.space).ask())
        run = replace(self.run_of(trial.settings), callbacks=[pruning], scores_test=False)
        scratch = self.folder / f"trial_{trial.number}"
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            return run.train(RunFolder(scratch)).statistics("val")[self.record.score]["mean"]
        finally:
            if run.config["logger"]["name"] == "csv":  # W&B's offline runs wait there for upload.
                shutil.rmtree(scratch, ignore_errors=True)
