"""Where learning curves and scores go."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger

from hetlab.data.cache import digest
from hetlab.settings import training_settings


class CsvTracker:
    """Writes each seed's curves to metrics.csv in its folder. Nothing leaves the machine."""

    @contextmanager
    def track(self, folder: Path, seed: int, config: dict[str, Any]) -> Iterator[list[Logger]]:
        """The loggers of one seed."""
        yield [CSVLogger(folder, name="", version="")]

    def summarise(self, summary: dict[str, float]) -> None:
        """Record the final figures of the seed being tracked."""

    def log_study(
        self,
        folder: Path,
        name: str,
        tables: dict[str, list[list[Any]]],
        images: dict[str, Path],
        findings: list[str],
    ) -> None:
        """Record a study's report, which is in `folder`. A table's first row is its header."""


class WandbTracker(CsvTracker):
    """Also makes a W&B run of each seed. The seeds of one configuration form a group."""

    def __init__(
        self,
        project: str = "hetlab",
        entity: str | None = None,
        mode: Literal["online", "offline"] = "online",
    ) -> None:
        self.project, self.entity = project, entity
        self.mode: Any = os.environ.get("WANDB_MODE", mode) if mode == "online" else mode

    @contextmanager
    def track(self, folder: Path, seed: int, config: dict[str, Any]) -> Iterator[list[Logger]]:
        model, dataset = config["model"], config["dataset"]
        group = f"{model['name']}-{dataset['name']}-{digest(training_settings(config))[:8]}"
        tags = {
            "model": model["name"],
            "dataset": dataset["name"],
            "aggregator": model.get("aggregator"),
            "depth": model.get("layers"),
        }
        self._run = self._start(
            dir=folder,
            name=f"{group}-seed{seed}",
            group=group,
            job_type="train",
            tags=[f"{key}:{value}"[:64] for key, value in tags.items() if value is not None],
            config=config | {"seed": seed},
        )
        # Leaving the block finishes the run; Lightning would reuse an open one for the next seed.
        with self._run, super().track(folder, seed, config) as loggers:
            yield [*loggers, WandbLogger(experiment=self._run, save_dir=folder)]

    def summarise(self, summary: dict[str, float]) -> None:
        self._run.summary.update(summary)

    def log_study(
        self,
        folder: Path,
        name: str,
        tables: dict[str, list[list[Any]]],
        images: dict[str, Path],
        findings: list[str],
    ) -> None:
        import wandb

        labels = {"name": f"{name}-report", "group": name, "tags": [f"study:{name}"[:64]]}
        with self._start(dir=folder, job_type="report", notes=" ".join(findings), **labels) as run:
            run.log(
                {key: wandb.Table(rows[0], rows[1:]) for key, rows in tables.items()}
                | {key: wandb.Image(str(path)) for key, path in images.items()}
            )

    def _start(self, **run: Any) -> Any:
        import wandb

        settings = wandb.Settings(silent=True, console="off", init_timeout=30)
        wandb.setup(settings)
        run |= {"project": self.project, "entity": self.entity, "settings": settings}
        if self.mode == "online" and not wandb.login(prompt=False, verify=False):
            self._go_offline("You are not logged in to W&B")
        try:
            return wandb.init(mode=self.mode, reinit="create_new", **run)
        except (wandb.errors.CommError, wandb.errors.AuthenticationError) as error:
            self._go_offline(f"W&B did not accept the run ({error})")
            return wandb.init(mode=self.mode, reinit="create_new", **run)

    def _go_offline(self, reason: str) -> None:
        self.mode = "offline"
        print(
            f"{reason}, so runs are logged offline. Upload them with `wandb sync`.", file=sys.stderr
        )
