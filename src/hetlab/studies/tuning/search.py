"""Training one trial after another, with the code that `hetlab train` runs."""

import copy
import inspect
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.trial import FrozenTrial, TrialState
from pytorch_lightning import Callback, Trainer

from hetlab.config import build
from hetlab.data.module import GraphData
from hetlab.errors import HetlabError, require
from hetlab.studies.tuning.space import Space, path_of
from hetlab.studies.tuning.trials import Trials
from hetlab.targets import locate
from hetlab.train import train
from hetlab.training.tracking import named_loggers

_CHECKS, _CHECKS_OF_GRACE = 50, 5
"""How often in `max_epochs` a trial is compared with the others, and how many of these it skips."""
_MOST_STARTS = 2


class Pruning(Callback):
    """Ends a trial whose first seed is behind the median of the complete trials."""

    def __init__(self, trial: optuna.Trial, reported: int) -> None:
        self.trial, self.reported, self.seeds_done = trial, reported, 0
        self.scores: list[float] = []

    def on_validation_end(self, trainer: Trainer, model: Any) -> None:
        if self.seeds_done or trainer.sanity_checking:
            return
        self.scores.append(model.epoch_scores.compute()[model.task.monitor])
        epochs = trainer.current_epoch + 1
        check, between = divmod(epochs, max((trainer.max_epochs or 0) // _CHECKS, 1))
        if between or check < _CHECKS_OF_GRACE or epochs <= self.reported:
            return
        self.trial.report((max if model.task.higher_is_better else min)(self.scores), epochs)
        if self.trial.should_prune():
            raise optuna.TrialPruned(f"behind after {epochs} epochs")

    def on_fit_end(self, trainer: Trainer, model: Any) -> None:
        self.seeds_done += 1


@dataclass
class Search:
    config: dict[str, Any]
    """With the current settings."""
    data: GraphData
    space: Space
    folder: Path
    key: str

    def __post_init__(self) -> None:
        metric = self.config["metric"]
        require(metric != "loss", "metric", "a score that all trials share", metric)
        self.current = {name: self._current(name) for name in self.space}
        self.data.val_dataloader()
        self.task = build.model(self.config, self.data.schema).task

    def config_of(self, settings: dict[str, Any]) -> dict[str, Any]:
        config = copy.deepcopy(self.config)
        for name, value in settings.items():
            *sections, key = path_of(name)
            reduce(getitem, sections, config)[key] = value
        return config

    def _current(self, name: str) -> Any:
        model, (*sections, key) = self.config["model"], path_of(name)
        with suppress(LookupError, TypeError):
            section = reduce(getitem, sections, self.config)
            if sections == ["model", "arguments"] and key not in section:
                default = inspect.signature(locate(model["module"])).parameters[key].default
                section = {} if default is inspect.Parameter.empty else {key: default}
            return section[key]
        owner = f"model {model['name']}" if sections[0] == "model" else sections[0]
        raise HetlabError(f"space.{name} is no setting of the {owner}.")

    def until(self, total: int) -> Iterator[FrozenTrial]:
        """Each trial as it ends, until the folder has `total` or the space has no more."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock", timeout=0).acquire()
        except Timeout as error:
            raise HetlabError(f"Another search is at work in {self.folder}.") from error
        with lock:
            path = self.folder / f"optuna_{self.key[:16]}.log"
            if not path.exists() and (self.folder / "trials.json").exists():
                raise HetlabError(
                    f"{self.folder} holds a search with other data, settings, space or training "
                    "code. Name another hydra.run.dir, or leave it out."
                )
            optuna.logging.set_verbosity(optuna.logging.ERROR)
            self.trials = Trials(path, self.key, self.space, self.task.higher_is_better)
            while trial := self._next(total):
                self._attempt(trial)
                yield self.trials.study.trials[-1]

    def _next(self, total: int) -> FrozenTrial | None:
        trials = self.trials.study.trials
        if trials and trials[-1].state == TrialState.RUNNING:
            return trials[-1] if len(trials) <= total else None
        if len(trials) >= total:
            return None
        if not (settings := self.trials.propose() if trials else self.current):
            return None
        self.trials.add(settings)
        return self.trials.study.trials[-1]

    def _attempt(self, stored: FrozenTrial) -> None:
        """Starts are counted, or a trial that is killed for memory would block the search."""
        trial, starts = self.trials.running(stored.number), stored.user_attrs["starts"]
        try:
            if starts >= _MOST_STARTS:
                raise HetlabError("The process was killed twice in it, likely for memory.")
            trial.set_user_attr("starts", starts + 1)
            self.trials.study.tell(trial, self._score(trial, stored.last_step or 0))
        # RuntimeError is torch's for memory.
        except (optuna.TrialPruned, HetlabError, MemoryError, RuntimeError) as error:
            trial.set_user_attr("reason", str(error) or type(error).__name__)
            pruned = isinstance(error, optuna.TrialPruned)
            self.trials.study.tell(trial, state=TrialState.PRUNED if pruned else TrialState.FAIL)
        except (KeyboardInterrupt, OSError):
            trial.set_user_attr("starts", starts)
            raise
        finally:
            self.trials.export(self.folder / "trials.json", self.task.monitor)

    def _score(self, trial: optuna.Trial, reported: int) -> float:
        config, pruning = self.config_of(trial.user_attrs["settings"]), Pruning(trial, reported)
        scratch = self.folder / f"trial_{trial.number}"
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            result = train(config, scratch, self.data, callbacks=[pruning], scores_test=False)
            return result.statistics("val")[self.task.monitor]["mean"]
        finally:
            if not named_loggers(config["logger"]):  # Theirs may wait there for upload.
                shutil.rmtree(scratch, ignore_errors=True)
