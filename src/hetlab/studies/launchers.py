"""Handing jobs to one of Hydra's launchers. Its workers must see the same folders."""

import json
import shutil
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from hetlab.config.compose import own_hydra, spelled
from hetlab.files import atomic_path
from hetlab.studies.job import Job
from hetlab.studies.processes import Child, Outcome, Watcher


def run_launched(
    jobs: Sequence[Job], for_hydra: Sequence[str], folder: Path, watcher: Watcher
) -> None:
    """A launcher answers only once all jobs have ended, so each leaves its outcome in a file."""
    mailbox = Path(mkdtemp(prefix=".launch_", dir=folder.absolute()))
    launcher = _launcher(for_hydra, mailbox, partial(_work, jobs, mailbox))
    waiting, over, failed = dict(enumerate(jobs)), threading.Event(), list[int]()

    def collect() -> None:
        for number in [number for number in waiting if (mailbox / f"{number}.json").exists()]:
            outcome = Outcome(*json.loads((mailbox / f"{number}.json").read_bytes()))
            if outcome.status == "failed":
                failed.append(number)
            watcher.ended(waiting.pop(number), outcome)
        watcher.tick()

    def keep_collecting() -> None:
        while not over.wait(1):
            collect()

    for job in jobs:
        watcher.started(job)
    with ThreadPoolExecutor(1) as pool:
        collector = pool.submit(keep_collecting)
        try:
            for each in launcher.launch([[f"+job={number}"] for number in range(len(jobs))], 0):
                _ = each.return_value  # Raises what the worker raised.
            cause = "its worker does not share this folder"
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        finally:
            over.set()
        collector.result()
    collect()
    for job in waiting.values():
        reason = f"The launcher has no result for it ({cause}). Any logs are in {mailbox}."
        watcher.ended(job, Outcome("failed", reason))
    if not (waiting or failed):
        shutil.rmtree(mailbox, ignore_errors=True)


def _launcher(
    for_hydra: Sequence[str], folder: Path, task: Callable[[DictConfig], None]
) -> Launcher:
    own = [f"hydra.sweep.dir={spelled(folder)}", "hydra.sweep.subdir=."]
    with own_hydra():
        loader = GlobalHydra.instance().config_loader()
        config = loader.load_configuration("train", [*for_hydra, *own], RunMode.MULTIRUN)
    return Plugins.instance().instantiate_launcher(
        hydra_context=HydraContext(loader, Callbacks(config)), task_function=task, config=config
    )


def _work(jobs: Sequence[Job], mailbox: Path, config: DictConfig) -> None:
    jobs[config.job].worker = config.job
    outcome = Child(jobs[config.job].train).outcome()
    with atomic_path(mailbox / f"{config.job}.json") as scratch:
        scratch.write_text(json.dumps([outcome.status, outcome.reason]), "utf-8")
