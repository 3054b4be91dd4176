"""A W&B run for each seed. Lightning's logger alone would reuse an open run, or prompt."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import WandbLogger

from hetlab.data.cache import digest
from hetlab.settings import training_settings

_OF_THE_LOGGER = ("log_model", "prefix", "checkpoint_name", "add_file_policy")
_SYNONYMS = {"save_dir": "dir", "version": "id"}
_IN_SETTINGS = {"name": "run_name", "group": "run_group", "job_type": "run_job_type"}
_IN_SETTINGS |= {"project": "project", "notes": "run_notes"}
_used_ids: set[str | None] = set()


@contextmanager
def seed_logger(
    settings: dict[str, Any], config: dict[str, Any], folder: Path, seed: int
) -> Iterator[WandbLogger]:
    """The seeds of one configuration form a group."""
    model, dataset = config["model"], config["dataset"]["name"]
    group = f"{model['name']}-{dataset}-{digest(training_settings(config))[:8]}"
    facts = {"model": model["name"], "dataset": dataset}
    facts |= {"aggregator": model.get("aggregator"), "depth": model.get("layers")}
    tags = [f"{key}:{value}" for key, value in facts.items() if value is not None]
    labels = {"name": f"{group}-seed{seed}", "group": group, "job_type": "train"}
    settings = {"config": config | {"seed": seed}} | settings
    with start_run(settings, folder, tags, labels, is_first=seed == config["seed"]) as run:
        own = {key: settings[key] for key in _OF_THE_LOGGER if key in settings}
        yield WandbLogger(experiment=run, save_dir=folder, **own)


def start_run(
    settings: dict[str, Any], folder: Path, tags: list[str], labels: dict[str, str], is_first: bool
) -> Any:
    """The `logger` settings beat W&B's own variables, which beat these `labels`. Tags add up.

    An id that was given, as by a sweep's agent, can serve only one run: the first.
    """
    import wandb

    own = wandb.setup().settings
    given = {_SYNONYMS.get(key, key): x for key, x in settings.items() if x is not None}
    run = {key: x for key, x in given.items() if key not in ("_target_", *_OF_THE_LOGGER)}
    if run.get("name") == "wandb":  # The option's name, and not one for the run.
        del run["name"]
    usual = {"project": "hetlab", **labels}
    run = {key: getattr(own, _IN_SETTINGS[key]) or x for key, x in usual.items()} | run
    run.setdefault("dir", os.environ.get("WANDB_DIR", folder))
    run["tags"] = [*(own.run_tags or ()), *run.get("tags", ()), *(tag[:64] for tag in tags)]
    run["settings"] = wandb.Settings(silent=True, console="off", init_timeout=30)
    mode: Any = "offline" if run.pop("offline", False) else run.pop("mode", "online")
    run.pop("mode", None)
    mode = (wandb.run.settings if wandb.run else own).mode if mode == "online" else mode
    if mode == "online" and not (wandb.run or _logged_in(own)):
        mode = _offline("You are not logged in to W&B")

    with ExitStack() as stack:
        wanted = run.get("id", own.run_id)
        if wanted and (not is_first or wanted in {*_used_ids, wandb.run and wandb.run.id}):
            run.pop("id", None)
            stack.enter_context(_changed(own, run_id=None, sweep_id=None, resume=None))
        _used_ids.add(wanted)
        try:
            return wandb.init(mode=mode, reinit="create_new", **run)
        except (wandb.errors.CommError, wandb.errors.AuthenticationError) as error:
            mode = _offline(f"W&B did not accept the run ({error})")
            return wandb.init(mode=mode, reinit="create_new", **run)


def _logged_in(settings: Any) -> bool:
    import wandb

    with _changed(settings, silent=True):
        return wandb.login(prompt=False, verify=False)


@contextmanager
def _changed(settings: Any, **values: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for name, value in values.items():
            stack.callback(setattr, settings, name, getattr(settings, name))
            setattr(settings, name, value)
        yield


@cache
def _offline(reason: str) -> Any:
    """A reason is given once."""
    print(f"{reason}, so runs are logged offline. Upload them with `wandb sync`.", file=sys.stderr)
    return "offline"
