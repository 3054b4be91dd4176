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
from pytorch_lightning.loggers import Logger
from torch import Tensor

from hetlab.data.loaders import Full, Sampled
from hetlab.data.module import GraphData
from hetlab.data.storage import save_graph
from hetlab.errors import HetlabError, NoSuchCombination
from hetlab.files import atomic_path
from hetlab.graph import Split
from hetlab.models.base import NodeModel
from hetlab.models.tasks import TASKS
from hetlab.ops.dense import changing_shapes
from hetlab.ops.memory import reusing_memory
from hetlab.training.checkpoint import Checkpoint, ModelSpec
from hetlab.training.cluster import Place, from_first
from hetlab.training.ddp import SampledDDP, terms
from hetlab.training.folder import RunFolder
from hetlab.training.footprint import check_memory
from hetlab.training.predictions import MeanOverSeeds, prediction_columns, write_csv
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

_Outcome = tuple[SeedResult, np.ndarray, np.ndarray, np.ndarray]
"""A seed's scores, estimates, split and favour: tensors would travel by shared memory."""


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
    place: Place | None = None
    """Among several processes. The first calls `train`, and the others `assist`."""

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
        if self.place:
            seeds = [each.seed for each in earlier], missing
            from_first((terms(self.config, self.data.graph), *seeds))

        names = (self.config[section]["name"] for section in ("model", "dataset"))
        result = Result(next(names), next(names), self.data.checksum, len(earlier) + len(missing))
        graph, mean, favours = self.data.graph, MeanOverSeeds(), []
        with closing(self._outcomes(folder, missing)) as outcomes:
            recalled = map(partial(self._recall_seed, folder), earlier)
            for scores, estimates, split, favour in chain(recalled, outcomes):
                insort(result.runs, scores, key=lambda each: each.seed)
                mean.add(estimates, split)
                favours.append(torch.from_numpy(favour))
                if len(result.runs) < len(earlier):
                    continue
                task = TASKS[graph.schema.task](graph.schema).favouring(*favours)
                columns = prediction_columns(graph, mean.estimates(), mean.splits, task)
                write_csv(columns, folder.predictions)
                result.save(folder.result)
                folder.remove_state(scores.seed)
                if on_seed and scores.seed in missing:
                    on_seed(scores)
        return result

    def assist(self, on_start: Callable[[], None]) -> None:
        """Take this process's share of each step of the first one's `train`, and write nothing."""
        orders: Any = from_first(None)
        agreed, earlier, missing = orders
        on_start()
        for key, own in terms(self.config, self.data.graph).items():
            if own != agreed.get(key):
                raise HetlabError(f"Its {key} differs from the first process's.")
        self._check(1)
        with quiet_libraries(), reusing_memory(self.data.graph.extent):
            for seed in earlier:
                self._recalled(seed, None)
            for seed in missing:
                self._fit(self._new_model(seed), seed, None, [], [])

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
            instead = "one process" if self.place else "loader=full"
            raise NoSuchCombination(
                f"The model {self.config['model']['name']} cannot take loader=sampled: "
                f"{model.needs_whole_graph}. Use {instead}, or a model such as hetgtan."
            )
        clipped = self.trainer.get("gradient_clip_val")
        if clipped and isinstance(self.loader, Sampled) and model.knows_nodes:
            raise NoSuchCombination(
                "trainer.gradient_clip_val cannot clip the sparse gradients that loader=sampled "
                "gives this model's vectors for single nodes. Leave it out, or use loader=full."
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
        model = self._new_model(seed)
        Roster.of(self.data.visible_graph, model.knows_nodes).save(folder.roster(seed))
        with self.tracker.track(folder.seed(seed), seed, self.config) as loggers:
            best, best_epoch, epochs, seconds, estimates = self._fit(
                model, seed, folder, loggers, [watcher]
            )
            val = self._scores(best, estimates, Split.VAL)
            test = self._scores(best, estimates, Split.TEST) if self.scores_test else {}
            self.tracker.summarise(
                {"epochs": epochs, "best_epoch": best_epoch}
                | {f"best_val_{name}": value for name, value in val.items()}
                | {f"test_{name}": value for name, value in test.items()}
            )
        parameters = sum(each.numel() for each in best.parameters() if each.requires_grad)
        scores = SeedResult(
            seed, epochs, best_epoch, val, test, seconds, parameters, best.relation_weights()
        )
        return self._outcome(scores, estimates, best)

    def _outcome(self, scores: SeedResult, estimates: Tensor, model: NodeModel) -> _Outcome:
        return scores, estimates.numpy(), self.data.graph.split.numpy(), model.task.favour.numpy()

    def _new_model(self, seed: int) -> NodeModel:
        self.data.reseed(seed)
        seed_everything(seed, verbose=False)
        return self.model.build(self.data.graph.schema)

    def _fit(
        self,
        model: NodeModel,
        seed: int,
        folder: RunFolder | None,
        loggers: list[Logger],
        watchers: list[Callback],
    ) -> tuple[NodeModel, int, int, float, Tensor]:
        """The best model and its epoch, the epochs and seconds of training, and the estimates."""
        kept, state = (folder.checkpoint(seed), folder.state(seed)) if folder else (None, None)
        keeper = KeepBest(self.model, seed, self.patience, kept)
        resumable = Resumable(state, self.data.checksum)
        trainer = self._trainer(seed, loggers, [keeper, resumable, *watchers, *self.callbacks])
        with _passing_on_interrupts(trainer), changing_shapes(isinstance(self.loader, Sampled)):
            seconds, epochs = resumable.fit(trainer, model, self.data), trainer.current_epoch
        assert keeper.best is not None
        best = keeper.best.model()
        return best, keeper.best.epoch, epochs, seconds, self._estimates(trainer, best)

    @quiet_libraries()
    def _recall_seed(self, folder: RunFolder, scores: SeedResult) -> _Outcome:
        return self._outcome(scores, *self._recalled(scores.seed, folder))

    def _recalled(self, seed: int, folder: RunFolder | None) -> tuple[Tensor, NodeModel]:
        self.data.reseed(seed)
        kept = from_first(Checkpoint.load(folder.checkpoint(seed)) if folder else None)
        assert kept is not None
        model = kept.model()
        return self._estimates(self._trainer(seed, [], []), model), model

    def _trainer(self, seed: int, loggers: list[Logger], callbacks: list[Callback]) -> Trainer:
        settings = FIXED_TRAINER_SETTINGS | self.trainer
        if self.place:
            settings["strategy"] = SampledDDP(self.place, seed)
        return Trainer(logger=loggers or False, callbacks=callbacks, **settings)

    def _estimates(self, trainer: Trainer, model: NodeModel) -> Tensor:
        with _passing_on_interrupts(trainer), changing_shapes(isinstance(self.loader, Sampled)):
            batches: Any = trainer.predict(model, datamodule=self.data)
        estimates = torch.cat(batches)
        batches.clear()  # The trainer would keep them.
        return estimates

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
