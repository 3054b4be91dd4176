"""Training seeds side by side, each on one core. Small graphs gain little from more threads."""

import multiprocessing
import signal
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

import torch
from pytorch_lightning import Callback, Trainer

from hetlab.errors import HetlabError
from hetlab.training import processes
from hetlab.training.progress import SeedProgress

Outcome = TypeVar("Outcome")
FitSeed = Callable[[int, Callback, int], Outcome]
"""Takes the seed, a callback that watches it, and the worker's number."""


class _Worker(Callback):
    """A worker's state. It leaves Ctrl-C to its parent, and stops after the current epoch."""

    current: "_Worker"

    def __init__(self, fit: processes.Work, stop: Any, started: Any) -> None:
        self.fit, self.stop, self.started = fit, stop, started

    def start(self) -> None:
        _Worker.current = self
        torch.set_num_threads(1)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        with self.started.get_lock():
            self.number = self.started.value
            self.started.value += 1

    def check(self) -> None:
        parent = multiprocessing.parent_process()
        if self.stop.is_set() or not (parent and parent.is_alive()):
            raise KeyboardInterrupt

    def on_train_epoch_end(self, trainer: Trainer, model: Any) -> None:
        self.check()


def for_each_seed(
    fit: FitSeed[Outcome], seeds: Sequence[int], workers: range, shown: bool
) -> Generator[Outcome, None, None]:
    """The outcomes, in the order in which the seeds finish."""
    if len(workers) == 1 or not seeds:
        for position, seed in enumerate(seeds, 1):
            yield fit(seed, SeedProgress(seed, position, len(seeds), shown), workers[0])
        return
    context = processes.context()
    worker = _Worker(processes.Work(fit), context.Event(), context.Value("i", workers[0]))
    with ProcessPoolExecutor(min(len(workers), len(seeds)), context, worker.start) as pool:
        try:
            with processes.starting():
                futures = [pool.submit(_fit, seed) for seed in seeds]
            for future in as_completed(futures):
                yield future.result()
        except BrokenProcessPool as error:
            raise HetlabError("A worker was killed, likely for memory. Lower workers.") from error
        finally:
            worker.stop.set()


def _fit(seed: int) -> Any:
    worker = _Worker.current
    worker.check()
    return worker.fit.call(seed, worker, worker.number)
