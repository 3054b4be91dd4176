"""Going on with a run that was stopped, so that it ends as if it had not been."""

import csv
import io
import json
import random
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from pytorch_lightning import Callback, LightningDataModule, LightningModule, Trainer

from hetlab.errors import HetlabError
from hetlab.files import atomic_path
from hetlab.migration import upgraded_config
from hetlab.models.checkpoint import read_checkpoint
from hetlab.ops.transfer import on_host
from hetlab.settings import deciding_settings
from hetlab.training.cluster import from_first, gathered, is_first
from hetlab.training.folder import RunFolder
from hetlab.training.result import SeedResult
from hetlab.training.tracking import Curves

_SECONDS_BETWEEN_WRITES = 5
_SHARE_SPENT_WRITING = 0.01
_ON_DEVICE = {"state_dict", "optimizer_states", "callbacks"}
_AFRESH = "Leave out resume=true to start afresh."


def seeds_to_keep(
    folder: RunFolder, config: dict[str, Any], checksum: str | None
) -> list[SeedResult]:
    """With `resume`, those that the folder holds. Of several machines, the first one's counts."""

    def finished() -> list[SeedResult]:
        if not config["resume"]:
            return []
        _check_same_run(folder, config, checksum)
        return finished_seeds(folder)

    return from_first(finished)


def _check_same_run(folder: RunFolder, config: dict[str, Any], checksum: str | None) -> None:
    """Refuse to go on with other settings or data than the run began with."""
    if not folder.config.exists():
        return
    try:
        stored = yaml.safe_load(folder.config.read_text("utf-8"))
        began = deciding_settings(upgraded_config(stored), checksum)
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise HetlabError(f"{folder.config} is damaged. {_AFRESH}") from error
    if "resume" not in stored:
        raise HetlabError(f"The run in {folder.path} is of a hetlab that had no resume. {_AFRESH}")
    now = deciding_settings(config, checksum)
    # One process can go on anywhere. Several share out the batches by their number.
    free = ["trainer.accelerator"] + ["trainer.devices"] * ("trainer.strategy" not in now)
    for key in began | now:
        if began.get(key) != now.get(key) and key not in free:
            change = f"{key}={began.get(key)}, not {now.get(key)}"
            raise HetlabError(f"The run in {folder.path} has {change}. {_AFRESH}")
    if finished_seeds(folder):
        _check_data(folder.path, json.loads(folder.result.read_bytes())["data_checksum"], checksum)


def finished_seeds(folder: RunFolder) -> list[SeedResult]:
    """A result that cannot be read, or that has lost its checkpoint, counts for nothing."""
    try:
        runs = [SeedResult(**run) for run in json.loads(folder.result.read_bytes())["runs"]]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return []
    return [run for run in runs if folder.checkpoint(run.seed).exists()]


def _check_data(path: Path, began: str | None, now: str | None) -> None:
    if began != now:
        raise HetlabError(f"The data have changed since {path} was written. {_AFRESH}")


class Resumable(Callback):
    """Now and then, between two epochs, writes all that the next epoch depends on.

    Lightning's checkpoint has the weights, the optimizer and each callback's state. This callback's
    is each process's random generators, the learning curves and the time spent. Of several
    processes, only the first has a `path`, and all go by its clock.
    """

    def __init__(self, path: Path, checksum: str | None) -> None:
        self.path, self.checksum = path if is_first() else None, checksum
        self._due = time.perf_counter() + _SECONDS_BETWEEN_WRITES

    def fit(self, trainer: Trainer, model: LightningModule, data: LightningDataModule) -> None:
        """Train from the state that was written, if any."""
        self._trainer, self._start = trainer, time.perf_counter()
        state = from_first(_if_intact, self.path)
        with _passing_on_interrupts(trainer):
            trainer.fit(model, datamodule=data, ckpt_path=state, weights_only=True)

    def seconds(self) -> float:
        """Of all sittings."""
        return time.perf_counter() - self._start

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        now = time.perf_counter()
        last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if last or from_first(lambda: now < self._due):
            return
        with atomic_path(self.path) if self.path else nullcontext("unwritten") as scratch:
            trainer.save_checkpoint(scratch, weights_only=False)
        spent = time.perf_counter() - now
        self._due = now + max(_SECONDS_BETWEEN_WRITES, spent / _SHARE_SPENT_WRITING)

    def on_save_checkpoint(self, trainer: Trainer, model: Any, checkpoint: dict[str, Any]) -> None:
        """torch.save would wait for the device once for each tensor."""
        checkpoint |= on_host({key: checkpoint[key] for key in checkpoint.keys() & _ON_DEVICE})

    def state_dict(self) -> dict[str, Any]:
        generators = gathered(_generator_states(self._trainer.strategy.root_device))
        if not self.path:
            return {}
        curves = ""
        if self._curves:
            self._curves.save()
            file = Path(self._curves.experiment.metrics_file_path)
            curves = file.read_text("utf-8") if file.exists() else ""
        return {
            "data_checksum": self.checksum,
            "seconds": self.seconds(),
            "curves": curves,
            "generators": generators,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        own = state["generators"][self._trainer.global_rank]
        _set_generator_states(own, self._trainer.strategy.root_device)
        if not self.path:
            return
        _check_data(self.path, state["data_checksum"], self.checksum)
        self._start -= state["seconds"]
        rows: Any = csv.DictReader(io.StringIO(state["curves"]))
        if self._curves:
            for row in rows:
                self._curves.experiment.log_metrics(row, int(row["step"]))

    @property
    def _curves(self) -> Curves | None:
        return next((each for each in self._trainer.loggers if isinstance(each, Curves)), None)


def _if_intact(path: Path) -> Path | None:
    """Without a state that loads, the seed starts again, which ends the same."""
    try:
        state = read_checkpoint(path)
    except HetlabError:
        return None
    if "format_version" not in state:  # Lightning reads the file, so it gets today's names.
        with atomic_path(path) as scratch:
            torch.save(state, scratch)
    return path if "callbacks" in state else None


@contextmanager
def _passing_on_interrupts(trainer: Trainer) -> Iterator[None]:
    """Lightning answers Ctrl-C by ignoring any further one and exiting the interpreter."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit:
        if not trainer.interrupted:
            raise
        signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from None


def _generator_states(device: torch.device) -> dict[str, Any]:
    numpy: Any = np.random.get_state()
    return {
        "python": random.getstate(),
        "numpy": (numpy[0], numpy[1].tolist(), *numpy[2:]),
        "torch": torch.get_rng_state(),
        "cuda": [torch.cuda.get_rng_state(device)] if device.type == "cuda" else [],
    }


def _set_generator_states(states: dict[str, Any], device: torch.device) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    if device.type == "cuda" and states["cuda"]:
        torch.cuda.set_rng_state(states["cuda"][0], device)
