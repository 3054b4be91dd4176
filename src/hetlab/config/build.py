"""The objects that a checked config names."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import Strategy
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from hetlab.config.checking import arguments_of, check_arguments
from hetlab.data.loaders import Full
from hetlab.data.module import GraphData
from hetlab.data.subset import Subset
from hetlab.errors import HetlabError, require
from hetlab.graph import Schema
from hetlab.models.base import NodeModel
from hetlab.settings import LOWER_IS_BETTER, OF_OPTIMIZER_TOO, USUAL_OPTIMIZER
from hetlab.targets import built, locate, nested_targets
from hetlab.tasks import Task
from hetlab.training import devices

Section = dict[str, Any]
_OF_LIGHTNING = ("interval", "frequency", "monitor")


def seeds(config: Section) -> range:
    return range(config["seed"], config["seed"] + config["runs"])


def data(settings: Section) -> GraphData:
    kind, arguments = locate(settings["_target_"], GraphData), arguments_of(settings)
    subset = {x.name: arguments.pop(x.name) for x in fields(Subset) if x.name in arguments}
    check_arguments("dataset", subset, Subset)
    check_arguments("dataset", arguments, kind)
    made = kind(**{key: built(f"dataset.{key}", value) for key, value in arguments.items()})
    made.subset = Subset(**subset)
    # Opening a run never calls what its folder names, so it could not build these again.
    made.in_memory |= any(nested_targets(arguments))
    return made


def loader(settings: Section) -> Full:
    kind = locate(settings["_target_"], Full)
    check_arguments("loader", arguments_of(settings), kind)
    return kind(**arguments_of(settings))


def model(config: Section, schema: Schema) -> NodeModel:
    kind = locate(config["model"]["_target_"], NodeModel)
    made = kind.from_settings(schema, arguments_of(config["model"]))
    made.choose_by(config["metric"])
    if config["optimizer"] not in ({}, USUAL_OPTIMIZER):
        made.optimizer_factory = partial(_optimizer, config["optimizer"])
    if config["scheduler"]:
        made.scheduler_factory = _SchedulerFactory(config["scheduler"], made.task)
    return made


def _optimizer(settings: Section, groups: list[Section]) -> Optimizer:
    """`lr` and `weight_decay` are still here only for a model without such settings."""
    settings = {key: value for key, value in settings.items() if value is not None}
    given = {key: settings[key] for key in OF_OPTIMIZER_TOO if key in settings}
    return _called("optimizer", settings, [group | given for group in groups])


@dataclass
class _SchedulerFactory:
    settings: Section
    task: Task
    called: bool = False
    """It never is by a model that makes a scheduler of its own."""

    def __call__(self, optimizer: Optimizer) -> Section:
        self.called = True
        own = {key: value for key, value in self.settings.items() if key not in _OF_LIGHTNING}
        config = {key: self.settings[key] for key in self.settings.keys() - own}
        scheduler = _called("scheduler", own, optimizer)
        if isinstance(scheduler, ReduceLROnPlateau):
            usual = f"val_{self.task.monitor}" if scheduler.mode == "max" else "val_loss"
            # Not strict, since the first validation may come later. Bookkeeping checks the name.
            config = {"monitor": usual, "strict": False} | config
            if (mode := self._mode(str(config["monitor"]))) not in (None, scheduler.mode):
                rule = f"{mode} for {config['monitor']}"
                require("mode" not in own, "scheduler.mode", rule, scheduler.mode)
                scheduler = _called("scheduler", own | {"mode": mode}, optimizer)
        return config | {"scheduler": scheduler}

    def _mode(self, monitor: str) -> str | None:
        """None for what the model logs by itself."""
        name = monitor.removeprefix("val_")
        if name in ("loss", "train_loss", *LOWER_IS_BETTER):
            return "min"
        return "max" if name in self.task.scorers else None


def _called(section: str, settings: Section, argument: Any) -> Any:
    require("_target_" in settings, section, "an option, or settings with a _target_", settings)
    make = built(
        section, {key: settings[key] for key in settings.keys() - {"name"}}, _partial_=True
    )
    try:
        return make(argument)
    except (TypeError, ValueError) as error:
        raise HetlabError(f"{section} cannot be built: {error}") from error


def trainer(
    config: Section,
    folder: Path | None,
    callbacks: Sequence[Callback],
    loggers: Sequence[Logger],
    strategy: Strategy | None,
    worker: int,
) -> Trainer:
    settings = {key: built(f"trainer.{key}", value) for key, value in config["trainer"].items()}
    named = {key: built(f"callbacks.{key}", x) for key, x in config["callbacks"].items() if x}
    for key, each in named.items():
        require(isinstance(each, Callback), f"callbacks.{key}", "a Callback's _target_", each)
    callbacks = [*callbacks, *named.values(), *_listed(settings.pop("callbacks", None))]
    usual: Section = {
        "logger": list(loggers) or False,
        "default_root_dir": folder,
        "enable_checkpointing": any(isinstance(each, Checkpoint) for each in callbacks),
        "enable_progress_bar": any(isinstance(each, ProgressBar) for each in callbacks),
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
    }
    settings["accelerator"] = devices.accelerator(settings["accelerator"])
    if strategy:
        settings["strategy"] = strategy
    else:  # One process is alone and the first, even as one of a Slurm job's tasks.
        settings["plugins"] = [LightningEnvironment(), *_listed(settings.get("plugins"))]
        if settings["accelerator"] == "cuda":
            cards = devices.cards(settings["devices"])
            settings["devices"] = [cards[worker % len(cards)]]
        elif isinstance(settings["devices"], list):
            raise HetlabError(
                f"trainer.devices={settings['devices']} names GPUs, and none is used."
            )
        rank_zero_only.rank = 0  # type: ignore[attr-defined]
    try:
        return Trainer(callbacks=callbacks, **usual | settings)
    except (MisconfigurationException, ValueError) as error:
        raise HetlabError(f"trainer: {error}") from error


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
