"""Training one configuration over its seeds."""

import signal
from bisect import insort
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
import yaml
from pytorch_lightning import Callback, Trainer, seed_everything
from torch import Tensor

from hetlab.data.loaders import Full, Sampled
from hetlab.data.module import GraphData
from hetlab.data.storage import save_graph
from hetlab.errors import NoSuchCombination
from hetlab.files import atomic_path
from hetlab.graph import Split
from hetlab.models.base import NodeModel
from hetlab.ops.memory import reusing_memory
from hetlab.training.checkpoint import Checkpoint, ModelSpec
from hetlab.training.folder import RunFolder
from hetlab.training.footprint import check_memory
from hetlab.training.predictions import MeanOverSeeds, write_csv
from hetlab.training.progress import SeedProgress, quiet_libraries
from hetlab.training.result import Result, SeedResult
from hetlab.training.resuming import Resumable, check_same_run, finished_seeds
from hetlab.training.roster import Roster
from hetlab.training.selection import KeepBest
from hetlab.training.tracking import CsvTracker
from hetlab.training.workers import side_by_side

FIXED_TRAINER_SETTINGS: dict[str, Any] = {
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
    # What prediction derives from the graph must serve the next seed's training too.
    "inference_mode": False,
}

_Outcome = tuple[SeedResult, np.ndarray, np.ndarray]
"""A seed's scores, estimates and split: arrays, since tensors would travel by shared memory."""


@dataclass(frozen=True)
class Run:
    """One model on one data set, for several seeds."""

    model: ModelSpec
    data: GraphData
    seeds: Sequence[int]
    patience: int
    trainer: dict[str, Any]
    """Arguments for Lightning's `Trainer`."""
    config: dict[str, Any]
    """The settings as the user knows them, for the record."""
    tracker: CsvTracker = field(default_factory=CsvTracker)
    callbacks: Sequence[Callback] = ()
    loader: Full = field(default_factory=Full)
    workers: int = 1
    shows_progress: bool = True
    checks_memory: bool = True
    resume: bool = False
    """Whether to keep the folder's finished seeds, and go on with its unfinished ones."""
    scores_test: bool = True
    """If not, as in a search for settings, no test label is read."""

    def train(
        self, folder: RunFolder, on_seed: Callable[[SeedResult], None] | None = None
    ) -> Result:
        """Train every seed. After each, the folder holds a complete result of those so far."""
        # A mistake in the data or the settings shows before anything is written.
        if self.resume:
            check_same_run(folder, self.config, self.data.checksum)
        earlier = finished_seeds(folder) if self.resume else []
        missing = [seed for seed in self.seeds if seed not in {each.seed for each in earlier}]
        self._check(min(self.workers, len(missing)))
        if not self.resume:
            folder.set_aside_earlier_run()
        with atomic_path(folder.config) as scratch:
            scratch.write_text(yaml.safe_dump(self.config, sort_keys=False), "utf-8")
        if self.data.in_memory:
            save_graph(self.data.graph, folder.graph)
            folder.graph.chmod(folder.config.stat().st_mode)  # safetensors makes it private.

        names = (self.config[section]["name"] for section in ("model", "dataset"))
        result = Result(next(names), next(names), self.data.checksum, len(earlier) + len(missing))
        mean = MeanOverSeeds()
        with closing(self._outcomes(folder, missing)) as outcomes:
            recalled = map(partial(self._recall_seed, folder), earlier)
            for scores, estimates, split in chain(recalled, outcomes):
                insort(result.runs, scores, key=lambda each: each.seed)
                mean.add(estimates, split)
                if len(result.runs) < len(earlier):
                    continue
                write_csv(mean.columns(self.data.graph), folder.predictions)
                result.save(folder.result)
                folder.remove_state(scores.seed)
                if on_seed and scores.seed in missing:
                    on_seed(scores)
        return result

    def _check(self, workers: int) -> None:
        self.data.train_dataloader(), self.data.val_dataloader()
        model = self.model.build(self.data.graph.schema)
        self._choose_loader(model)
        if self.checks_memory and not isinstance(self.loader, Sampled):
            kind, devices = self.trainer.get("accelerator"), self.trainer.get("devices")
            index = devices[0] if isinstance(devices, list) else 0
            device = torch.device("cuda", index) if kind == "cuda" else torch.device("cpu")
            check_memory(self.model, model, self.data.visible_graph, device, workers)

    def _choose_loader(self, model: NodeModel) -> None:
        if isinstance(self.loader, Sampled) and not model.can_sample:
            raise NoSuchCombination(
                f"The model {self.config['model']['name']} cannot take loader=sampled: "
                f"{model.needs_whole_graph}. Use loader=full, or a model such as hetgtan."
            )
        self.data.loader, self.data.hops = self.loader, model.hops

    def _outcomes(self, folder: RunFolder, seeds: list[int]) -> Generator[_Outcome, None, None]:
        train = partial(self._train_seed, folder)
        with reusing_memory(self.data.graph.extent):
            if self.workers > 1 and seeds:
                yield from side_by_side(train, seeds, self.workers)
            else:
                for position, seed in enumerate(seeds, 1):
                    yield train(seed, SeedProgress(seed, position, len(seeds), self.shows_progress))

    @quiet_libraries()
    def _train_seed(self, folder: RunFolder, seed: int, watcher: Callback) -> _Outcome:
        self.data.reseed(seed)
        seed_everything(seed, verbose=False)
        model = self.model.build(self.data.graph.schema)
        keeper = KeepBest(self.model, seed, self.patience, folder.checkpoint(seed))
        resumable = Resumable(folder.state(seed), self.data.checksum)
        callbacks = [keeper, resumable, watcher, *self.callbacks]
        Roster.of(self.data.visible_graph, model.knows_nodes).save(folder.roster(seed))
        with self.tracker.track(folder.seed(seed), seed, self.config) as loggers:
            trainer = Trainer(
                logger=loggers, callbacks=callbacks, **FIXED_TRAINER_SETTINGS, **self.trainer
            )
            with _passing_on_interrupts(trainer):
                seconds, epochs = resumable.fit(trainer, model, self.data), trainer.current_epoch
                assert keeper.best is not None
                best = keeper.best.model()
                batches: Any = trainer.predict(best, datamodule=self.data)
            estimates = torch.cat(batches)
            val = self._scores(best, estimates, Split.VAL)
            test = self._scores(best, estimates, Split.TEST) if self.scores_test else {}
            self.tracker.summarise(
                {"epochs": epochs, "best_epoch": keeper.best.epoch}
                | {f"best_val_{name}": value for name, value in val.items()}
                | {f"test_{name}": value for name, value in test.items()}
            )
        parameters = sum(parameter.numel() for parameter in best.parameters())
        scores = SeedResult(
            seed, epochs, keeper.best.epoch, val, test, seconds, parameters, best.relation_weights()
        )
        return scores, estimates.numpy(), self.data.graph.split.numpy()

    @quiet_libraries()
    def _recall_seed(self, folder: RunFolder, scores: SeedResult) -> _Outcome:
        self.data.reseed(scores.seed)
        best = Checkpoint.load(folder.checkpoint(scores.seed)).model()
        trainer = Trainer(logger=False, **FIXED_TRAINER_SETTINGS, **self.trainer)
        with _passing_on_interrupts(trainer):
            batches: Any = trainer.predict(best, datamodule=self.data)
        return scores, torch.cat(batches).numpy(), self.data.graph.split.numpy()

    def _scores(self, model: NodeModel, estimates: Tensor, part: Split) -> dict[str, float]:
        """The only place where test labels are read."""
        graph = self.data.graph
        nodes = graph.nodes(part)
        return model.task.scores(estimates[nodes], graph.labels[nodes]) if len(nodes) else {}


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
