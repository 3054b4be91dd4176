"""The loggers of one seed: its learning curves, and whatever `logger=` names."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger

from hetlab.targets import built, locate
from hetlab.training.cluster import is_first
from hetlab.training.result import SeedResult
from hetlab.training.wandb_runs import seed_logger


class Curves(CSVLogger):
    """metrics.csv, which the report reads. The settings are in the run's config.yaml."""

    def log_hyperparams(self, params: Any = None) -> None:
        pass


def named_loggers(section: dict[str, Any]) -> list[tuple[type, dict[str, Any]]]:
    """The section is one logger, or has a key for each of several."""
    several = [each for each in section.values() if isinstance(each, dict) and "_target_" in each]
    named = [section] if section.get("_target_") else several
    return [(locate(each["_target_"], Logger), each) for each in named]


@contextmanager
def seed_loggers(
    config: dict[str, Any], folder: Path, seed: int, given: Sequence[Logger]
) -> Iterator[list[Logger]]:
    if not is_first():
        yield []
        return
    loggers = list(given)
    with ExitStack() as stack:
        for kind, settings in named_loggers(config["logger"]):
            if kind is WandbLogger:
                loggers.append(stack.enter_context(seed_logger(settings, config, folder, seed)))
                continue
            takes = inspect.signature(kind).parameters
            place = {"save_dir": str(folder)} if "save_dir" in takes else {}
            own = {key: x for key, x in settings.items() if key != "name" or "name" in takes}
            loggers.append(built("logger", place | own))
        for logger in loggers:
            logger.log_hyperparams(config | {"seed": seed})
        keeps_curves = loggers or config["logger"].get("name") != "none"
        # The first is a model's `self.logger`.
        yield [*loggers, Curves(folder, name="", version="")] if keeps_curves else []


def log_summary(loggers: Sequence[Logger], result: SeedResult) -> None:
    summary: dict[str, float] = {"epochs": result.epochs, "best_epoch": result.best_epoch}
    summary |= {f"best_val_{name}": value for name, value in result.val.items()}
    summary |= {f"test_{name}": value for name, value in result.test.items()}
    for logger in loggers:
        if isinstance(logger, WandbLogger):
            logger.experiment.summary.update(summary)
        elif not isinstance(logger, Curves):
            logger.log_metrics(summary)


def wandb_settings(section: dict[str, Any]) -> dict[str, Any] | None:
    return next((each for kind, each in named_loggers(section) if kind is WandbLogger), None)
