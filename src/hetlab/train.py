"""From a config to a run's folder. The command, `hetlab.fit`, sweeps and searches all come here."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, seed_everything
from pytorch_lightning.loggers import Logger

from hetlab.config import build
from hetlab.config.checking import checked
from hetlab.data.loaders import Sampled
from hetlab.data.module import GraphData
from hetlab.graph import Split
from hetlab.host import quiet_lightning, restoring_randomness, torch_defaults
from hetlab.models.base import NodeModel
from hetlab.models.checkpoint import read_checkpoint
from hetlab.ops.dense import changing_shapes
from hetlab.ops.memory import reusing_memory
from hetlab.settings import in_folder
from hetlab.training import cluster, ddp
from hetlab.training.devices import cards, keeping_to
from hetlab.training.folder import RunFolder
from hetlab.training.footprint import check_memory
from hetlab.training.record import RunRecord, ScoreAtEnd, SeedOutcome, estimate_all
from hetlab.training.result import Result, SeedResult
from hetlab.training.resuming import Resumable, seeds_to_keep
from hetlab.training.seen import SeenNodes
from hetlab.training.selection import KeepBest
from hetlab.training.tracking import named_loggers, seed_loggers
from hetlab.training.workers import for_each_seed

Config = dict[str, Any]


@torch_defaults()
@restoring_randomness()
@quiet_lightning()
def train(
    config: Config,
    path: Path,
    data: GraphData | None = None,
    *,
    seeds: Iterable[int] | None = None,
    on_seed: Callable[[SeedResult], None] = lambda result: None,
    shows_progress: bool = True,
    workers: range | None = None,
    **extras: Any,
) -> Result:
    """Train every seed. After each, the folder holds a complete result of those so far.

    Args:
        config: Resolved settings, as `config.compose.compose` gives them.
        path: The run's folder.
        data: In place of `config["dataset"]`.
        seeds: In place of those that `seed` and `runs` give.
        workers: The numbers of this run's workers, which decide their cards, if other jobs
            have the rest.
        extras: The keywords of `fit_seed`.
    """
    recorded, folder = checked(config, cluster.is_distributed()), RunFolder(path)
    config = in_folder(recorded, path)
    data = data or build.data(config["dataset"])
    data.loader = ddp.shared(build.loader(config["loader"]))
    finished = seeds_to_keep(folder, recorded, data.checksum)
    seeds = build.seeds(config) if seeds is None else seeds
    missing = [seed for seed in seeds if seed not in {each.seed for each in finished}]
    workers = workers or range(config["workers"])
    # A mistake in the data or the settings shows before anything is written.
    device = build.trainer(config, None, [], [], ddp.strategy(0), workers[0]).strategy.root_device
    with keeping_to(device):
        _check(config, data, device, min(len(workers), len(missing)))

    record = RunRecord(folder, recorded, data, finished, missing)
    fit = partial(fit_seed, config, data, folder, **extras)
    shown = shows_progress and cluster.is_first()
    outcomes = for_each_seed(fit, missing, workers, shown)
    with closing(outcomes):
        for result in finished:
            record.add(_recall_seed(data, folder, result, device))
        for outcome in outcomes:
            record.add(outcome)
            on_seed(outcome.result)
    return record.result


@torch_defaults()
@quiet_lightning()
def fit_seed(
    config: Config,
    data: GraphData,
    folder: RunFolder,
    seed: int,
    watcher: Callback,
    worker: int,
    *,
    callbacks: Sequence[Callback] | Callable[[], Sequence[Callback]] = (),
    loggers: Sequence[Logger] = (),
    scores_test: bool = True,
) -> SeedOutcome:
    """Without `scores_test`, as in a search for settings, no test label is read."""
    data.reseed(seed)
    seed_everything(seed, verbose=False)
    model = build.model(config, data.schema)
    keep_best = KeepBest(folder.checkpoint(seed), seed, config["patience"])
    resumable = Resumable(folder.state(seed), data.checksum)
    score = ScoreAtEnd(keep_best, resumable, scores_test)
    given = callbacks() if callable(callbacks) else callbacks
    if cluster.is_first():
        SeenNodes.of(data.labelled_graph, model.knows_nodes).save(folder.seen_nodes(seed))
    with (
        seed_loggers(config, folder.seed(seed), seed, loggers) as loggers,
        reusing_memory(data.graph.extent),
        changing_shapes(isinstance(data.loader, Sampled)),
    ):
        callbacks = [keep_best, resumable, watcher, *given, score]
        trainer = build.trainer(
            config, folder.seed(seed), callbacks, loggers, ddp.strategy(seed), worker
        )
        with keeping_to(trainer.strategy.root_device):
            resumable.fit(trainer, model, data)
    return score.outcome


def _recall_seed(
    data: GraphData, folder: RunFolder, result: SeedResult, device: torch.device
) -> SeedOutcome:
    data.reseed(result.seed)
    stored = cluster.from_first(read_checkpoint, folder.checkpoint(result.seed))
    model = NodeModel.from_checkpoint(stored)
    with changing_shapes(isinstance(data.loader, Sampled)):
        return SeedOutcome.of(result, estimate_all(model, data, device), data, model)


def _check(config: Config, data: GraphData, device: torch.device, workers: int) -> None:
    ddp.check_agreement(config, data.labelled_graph)
    model = build.model(config, data.schema)
    data.loader.check(model)
    NodeModel.configure_optimizers(model)
    named_loggers(config["logger"])
    if config["check_memory"] and not isinstance(data.loader, Sampled):
        sharing = 1 if device.type == "cpu" else len(cards(config["trainer"]["devices"]))
        check_memory(model, data.labelled_graph, device, math.ceil(workers / sharing))
    data.val_dataloader(), data.batch(Split.TRAIN)
